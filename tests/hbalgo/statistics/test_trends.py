"""Each bar of a trend holds exactly the observations that were decided in it."""

import numpy as np
import pytest

from hbalgo import Observation, Offer, Problem
from hbalgo.statistics import Summary
from hbalgo.statistics.report.trends import trend

DAY, NOW = 86_400, 1.8e9


def digest_of(times, arms, payoffs):
    summary, offer = Summary(Problem()), Offer(sorted(set(arms)))
    for at, arm, payoff in zip(times.tolist(), arms, payoffs.tolist(), strict=True):
        summary.update(Observation(offer, arm, payoff, 1 / len(offer.arms)), at)
    return summary.digest()


@pytest.mark.parametrize("days", [0.02, 1.02, 12, 99, 3000])
@pytest.mark.parametrize("shuffled", [False, True])
def test_bars_are_exact_for_any_span_and_any_order_of_arrival(rng, days, shuffled):
    times = NOW - days * DAY * rng.random(6000) ** 3
    times = times if shuffled else np.sort(times)
    arms, payoffs = rng.choice(["a", "b", "c"], len(times)), rng.pareto(1, len(times))
    digest = digest_of(times, arms.tolist(), payoffs)
    assert trend(digest).observations.sum() == len(times)
    for seconds in [None, *(span for span in (3600, DAY, 7 * DAY, 30 * DAY) if span < days * DAY)]:
        found = trend(digest, seconds)
        assert 10 <= len(found.observations) <= 100
        assert list(found.observations) == list(np.histogram(times, found.edges)[0])
        assert list(found.by_arm["b"]) == list(np.histogram(times[arms == "b"], found.edges)[0])
        sums = np.histogram(times, found.edges, weights=payoffs)[0]
        assert found.means * found.observations == pytest.approx(sums)


def test_many_arms_keep_the_calendar_small_and_its_totals_whole(rng):
    times = NOW + np.arange(6000) * 10
    arms = [f"rare-{rng.integers(300)}" if rng.random() < 0.7 else "usual" for _ in times]
    digest = digest_of(times, arms, np.ones(len(times)))
    assert np.unique(digest.calendar.cells[:, 0], return_counts=True)[1].max() == 13
    found = trend(digest)
    assert (found.observations.sum(), len(found.by_arm)) == (6000, 8)
    assert found.by_arm["usual"].sum() == arms.count("usual")


def test_a_log_of_a_few_minutes_is_shown_in_order():
    payoffs = np.arange(3000.0)
    found = trend(digest_of(NOW + payoffs / 100, ["old"] * 1000 + ["new"] * 2000, payoffs))
    assert (found.step, found.edges[-1], list(found.by_arm)) == (None, 3000, ["old", "new"])
    assert found.means == pytest.approx((found.edges[:-1] + found.edges[1:] - 1) / 2)
    assert list(found.by_arm["old"]) == list(np.diff(found.edges.clip(max=1000)))


@pytest.mark.parametrize("times", [[-1e18, 0, 1e18], [0.0], [0, 600]])
def test_any_times_have_bars(times):
    found = trend(digest_of(np.array(times), ["a"] * len(times), np.ones(len(times))))
    assert found.observations.sum() == len(times)
