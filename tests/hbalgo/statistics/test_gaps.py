"""Leaders, gaps and winners, where the baseline, the traffic, the offer or the arms' order moves."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from benchmarks import winners
from hbalgo import Observation, Offer, Problem, Snapshot
from hbalgo.finite.arm_ids import pack_ids
from hbalgo.statistics import Summary
from tests.hbalgo.statistics.logs import by_arm, codes, read, rounds, same_snapshot, stored_bytes, summarise


def traffic_moves_as_payoffs_fall(rng, gap, **keywords):
    return [
        *rounds(rng, 3010, {"old": 5, "new": 5 + gap}, [0.9, 0.1], **keywords),
        *rounds(rng, 3000, {"old": 0, "new": gap}, [0.1, 0.9], **keywords),
    ]


@pytest.mark.parametrize(("goal", "leader", "other"), [("maximize", "b", "a"), ("minimize", "a", "b")])
def test_a_gap_is_how_far_an_arm_is_behind(rng, goal, leader, other):
    findings = read(summarise(rounds(rng, 2000, {"a": 1e9, "b": 1e9 + 50}), goal))
    gaps = {found.arm: found.gap for found in findings.arms}
    assert (findings.leader, findings.winner, gaps[leader].value) == (leader, leader, 0)
    assert 49.7 < gaps[other].interval[0] < 50 < gaps[other].interval[1] < 50.3
    assert (codes(findings), findings.surplus) == (set(), None)


def test_there_is_a_leader_from_the_first_payoff():
    offer = Offer(["a", "b"])
    assert read(summarise([])).leader is None
    assert read(summarise([Observation(offer, "a", 1, 0.5)])).leader == "a"
    findings = read(summarise([Observation(offer, "a", 1, 0.5), Observation(offer, "b", 4, 0.5)]))
    assert (findings.leader, findings.winner) == ("b", None)
    assert (by_arm(findings)["a"].gap.value, by_arm(findings)["a"].gap.interval) == (pytest.approx(3), None)


@pytest.mark.parametrize("logged", [True, False])
@pytest.mark.parametrize(("gap", "winner"), [(0, None), (0.5, "new")])
def test_a_baseline_that_falls_as_traffic_moves_misleads_only_the_means(rng, logged, gap, winner):
    findings = read(summarise(traffic_moves_as_payoffs_fall(rng, gap, logged=logged), imported=True))
    assert by_arm(findings)["old"].raw_mean > by_arm(findings)["new"].raw_mean + 3
    assert (findings.winner, findings.surplus) == (winner, None)
    assert "baseline_moved" in codes(findings)
    low, high = next(found.gap.interval for found in findings.arms if found.arm != findings.leader)
    assert low < gap < high


@pytest.mark.parametrize("order", ["newest first", "by arm", "shuffled", "after a far later row"])
def test_the_order_of_a_log_does_not_matter_beside_its_times(rng, order):
    rows = list(enumerate(traffic_moves_as_payoffs_fall(rng, 0.5, logged=False)))
    rows = {
        "newest first": rows[::-1],
        "by arm": sorted(rows, key=lambda row: row[1].arm),
        "shuffled": [rows[index] for index in rng.permutation(len(rows))],
        "after a far later row": [(1e9, rows[0][1]), *rows],
    }[order]
    summary = Summary(Problem())
    for decided_at, observation in rows:
        summary.update(observation, decided_at, imported=True)
    findings = read(summary)
    assert (findings.winner, by_arm(findings)["old"].gap.value) == ("new", pytest.approx(0.5, abs=0.15))


@pytest.mark.parametrize("logged", [True, False])
def test_a_log_without_offers_or_times_may_be_sorted_by_arm(rng, logged):
    summary = Summary(Problem())
    for row in sorted(rounds(rng, 1000, {"a": 1, "b": 0}, logged=logged), key=lambda row: row.arm):
        summary.update(replace(row, offer=Offer([row.arm])), 0.0, imported=True)
    assert (read(summary).winner, read(summary).surplus) == ("a", None)


def test_arms_that_never_ran_together_have_no_winner(rng):
    rows = [
        row for arms in ([1, 0], [0, 1]) for row in rounds(rng, 1000, {"a": 0, "b": 3}, arms, logged=False)
    ]
    assert read(summarise(rows)).winner is None


def test_feedback_that_comes_sooner_for_purchases_leaves_the_gap_alone(rng):
    offer, summary = Offer(["a", "b"]), Summary(Problem())
    arms = rng.integers(2, size=9000)
    bought = rng.random(9000) < 0.1 + 0.1 * arms
    for number in np.argsort(np.arange(9000) + 3000 * ~bought).tolist():
        summary.update(Observation(offer, "ab"[arms[number]], float(bought[number]), 0.5), number)
    findings = read(summary)
    assert (findings.winner, by_arm(findings)["a"].gap.value) == ("b", pytest.approx(0.1, abs=0.02))


def test_an_arm_that_is_no_longer_offered_neither_leads_nor_wins(rng):
    rows = rounds(rng, 1500, {"a": 0, "b": 1, "best": 3})
    assert read(summarise(rows)).winner == "best"
    findings = read(summarise(rows + rounds(rng, 100, {"a": 0, "b": 1})))
    assert (findings.leader, findings.winner) == ("b", "b")
    assert by_arm(findings)["best"].gap.interval[1] < 0
    assert read(summarise(rows + rounds(rng, 100, {"best": 3}))).winner == "best"
    assert read(summarise(rows + rounds(rng, 100, {"b": 1}))).winner is None


def test_an_arm_that_the_experiment_withdrew_stops_winning_at_once(rng):
    summary = summarise(rounds(rng, 1500, {"a": 0, "b": 1, "best": 3}))
    summary.problem = Problem(arms=["a", "b", "best"])
    assert read(summary, listed=["a", "b"]).winner == "b"


def test_after_a_reversal_the_leader_follows_and_the_winner_waits(rng):
    rows = rounds(rng, 3000, {"a": 1, "b": 0}) + rounds(rng, 10_000, {"a": 0, "b": 1})
    early, late = read(summarise(rows[:3200])), read(summarise(rows))
    assert (early.leader, early.winner, codes(early)) == ("b", None, {"gaps_reversed"})
    assert by_arm(early)["a"].gap.value == pytest.approx(1, abs=0.4)
    assert (late.winner, codes(late)) == ("b", set())


def test_traffic_that_belies_its_probabilities_is_found_until_it_is_mended(rng):
    means = {"a": 0, "b": 0}
    wrong = [replace(row, probability=0.5) for row in rounds(rng, 1000, means, [0.7, 0.3])]
    assert read(summarise(wrong)).surplus == ("a", pytest.approx(1.4, abs=0.1))
    assert read(summarise(wrong + rounds(rng, 1000, means))).surplus is None
    assert read(summarise(rounds(rng, 3000, means, [0.9999, 0.0001]))).surplus is None


def test_a_units_decisions_do_not_count_as_independent(rng):
    offer, alone, clustered = Offer(["a", "b"]), Summary(Problem()), Summary(Problem())
    levels = rng.normal(size=200)
    for number in range(6000):
        observation = Observation(offer, "ab"[number % 2], levels[number % 200] + rng.normal(0, 0.1), 0.5)
        alone.update(observation, number)
        clustered.update(observation, number, unit=str(number % 200))

    def widths(summary):
        findings = read(summary)
        (behind,) = (found for found in findings.arms if found.arm != findings.leader)
        return np.ptp([behind.interval, behind.gap.interval], axis=1)

    assert (widths(clustered) / widths(alone) > 4).all()
    assert read(clustered).winner is None


def test_a_segment_in_which_an_arm_is_shunned_counts_against_its_proof(rng):
    """`b` is a little better for the rich, and far worse for the others, who almost never get it."""

    def visit(number):
        rich = rng.random() < 0.5
        chance = 0.5 if rich or number < 100 else 1e-4
        arm = "b" if rng.random() < chance else "a"
        mean = {"a": 5, "b": 5.3}[arm] if rich else {"a": 4, "b": -3}[arm]
        offer = Offer(["a", "b"], {"rich": bool(rich)})
        return Observation(offer, arm, rng.normal(mean), chance if arm == "b" else 1 - chance)

    findings = read(summarise(map(visit, range(3000))))
    assert (findings.leader, findings.winner) == ("a", None)


def test_each_large_segment_has_its_own_leader(rng):
    assert read(summarise([])).segments == []

    def visit(number):
        country = "DE" if rng.random() < 0.6 else "FR" if rng.random() < 0.8 else str(rng.integers(200))
        context = {"user": f"u{number}", "site": "shop", "country": country, "age": 30, "taste": [0.1, 0.2]}
        arm = "ab"[rng.integers(2)]
        return Observation(
            Offer(["a", "b"], context), arm, rng.normal((arm == "a") == (country == "DE")), 0.5
        )

    found = [
        (each.name, each.value, each.share, each.leader)
        for each in read(summarise(map(visit, range(6000)))).segments
    ]
    assert found == [
        ("country", "DE", pytest.approx(0.6, abs=0.03), "a"),
        ("country", "FR", pytest.approx(0.32, abs=0.03), "b"),
    ]


def test_the_timeline_stays_small_and_its_sums_whole(rng):
    summary = summarise(rounds(rng, 50_000, {"a": 0, "b": 0}))
    timeline = summary.digest().timeline
    assert len(timeline.spans) <= 128 + 16 and timeline.moments[:, 0, 0].sum() == 50_000
    assert stored_bytes(summary) < 60_000


def test_a_snapshot_of_format_1_keeps_its_arms_and_gaps_start_from_there(rng):
    old = summarise(rounds(rng, 2500, {"a": 0, "b": 1}))
    names = "arms moments uniform sketch features offered_arms offers"
    arrays = {name: old.snapshot().arrays[name] for name in names.split()}
    arrays |= {"offered": old.snapshot().arrays["offered"][:, :3], "counts": np.array([0, 0, 0, 2502])}
    arrays |= {"periods": np.array([[old.tally.total], [0]]), "first_slot_total": np.array(old.tally.total)}
    arrays |= {"waiting_arms": pack_ids(["b", "c"]), "waiting_rows": np.array([[1.0, 2, 2, 0, 2500]] * 2)}
    summary = Summary(Problem())
    summary.restore(Snapshot(1, arrays))
    before, after = by_arm(read(old)), by_arm(read(summary))
    assert (after["a"].mean, after["b"].observations) == (before["a"].mean, before["b"].observations + 1)
    assert (after["c"].mean, read(summary).leader, read(summary).winner) == (1, "b", None)
    for number, observation in enumerate(rounds(rng, 500, {"a": 0, "b": 1, "c": -1}), 2502):
        summary.update(observation, number)
    assert read(summary).winner == "b"


@pytest.mark.slow
def test_adaptive_traffic_under_a_moving_baseline_names_no_winner_of_equal_arms():
    world = winners.WITHOUT_A_WINNER["Clicks that go from 10% to 30%, two arms"]
    assert sum(winners.false_alarms(world, seed)[0] for seed in range(6)) <= 1


@pytest.mark.slow
def test_proving_names_the_right_winner():
    world = winners.WITH_A_WINNER["Gaussian, means 1, 1.2, 1.5"]._replace(decisions=4000)
    assert all(winners.first_winner(world, seed, partial(winners.auto, aim="prove"))[1] for seed in range(3))


@pytest.mark.parametrize("arms", [6, 40])
@pytest.mark.parametrize("stop", [1, 3, 2600])
def test_a_restore_changes_nothing_where_arms_come_and_go(rng, arms, stop):
    offers = [Offer([f"arm-{arm}" for arm in rng.choice(arms, 3, replace=False)]) for _ in range(2800)]
    rows = [Observation(offer, offer.arms.ids[0], rng.normal(), 1 / 3) for offer in offers]
    resumed = Summary(Problem())
    resumed.restore(summarise(rows[:stop]).snapshot())
    for number, observation in enumerate(rows[stop:], stop):
        resumed.update(observation, float(number))
    assert same_snapshot(resumed, summarise(rows))


def steered(rng, how):
    """Members spend 20 more and are steered to b, which is 2 behind a for everybody."""
    for _ in range(3000):
        member = rng.random() < 0.3
        offer, chances = Offer(["a", "b"]), [0.5, 0.5]
        if how == "scores":
            offer = Offer(["a", "b"], scores={"a": 0.5, "b": float(member)})
            chances = [0.002, 0.998] if member else [0.9, 0.1]
        elif member:
            offer, chances = Offer(["a", "b"], **how), [0, 1]
        arm = rng.choice(2, p=chances)
        yield Observation(offer, "ab"[arm], rng.normal(10 - 2 * arm + 20 * member), chances[arm])


@pytest.mark.parametrize("how", [{"pins": {0: "b"}}, {"excluded": ["a"]}, "scores"])
def test_an_arm_does_not_win_by_the_audience_that_is_steered_to_it(rng, how):
    findings = read(summarise(steered(rng, how)))
    assert findings.winner != "b"
    if how != "scores":
        assert (findings.winner, by_arm(findings)["b"].gap.value) == ("a", pytest.approx(2, abs=0.5))


def test_below_a_pinned_slot_the_next_one_decides(rng):
    offer, observations = Offer(["a", "b", "top"], pins={0: "top"}), []
    for each in rounds(rng, 1000, {"a": 3, "b": 1}, [0.8, 0.2]):
        observations += [Observation(offer, "top", 5.0, 1.0), replace(each, offer=offer, slot=1)]
    findings = read(summarise(observations))
    assert (findings.winner, by_arm(findings)["b"].gap.value) == ("a", pytest.approx(2, abs=0.3))


@pytest.mark.parametrize("worse", [115, 430])
def test_an_arm_that_breaks_does_not_move_the_means_of_the_others(rng, worse):
    before = rounds(rng, 800, {"a": 100, "b": 50, "c": 150}, [0.04, 0.92, 0.04], noise=10)
    broken = rounds(rng, 200, {"a": 100, "b": worse, "c": 150}, [0.04, 0.92, 0.04], noise=10)
    after = rounds(rng, 1000, {"a": 100, "b": worse, "c": 150}, [0.9, 0.06, 0.04], noise=10)
    arms = by_arm(read(summarise(before + broken + after, "minimize")))
    assert (arms["a"].mean, arms["c"].mean) == pytest.approx((100, 150), abs=6)


def test_the_lift_is_that_of_the_first_slot_although_the_second_is_drawn_evenly(rng):
    observations = []
    for first in rounds(rng, 1000, {"a": 10, "b": 6}, [0.9, 0.1]):
        observations += [first, Observation(first.offer, "b" if first.arm == "a" else "a", 1.0, 1.0, slot=1)]
    assert read(summarise(observations)).lift.value == pytest.approx(1.6, abs=0.3)


@pytest.mark.parametrize("move", [0, 3])
def test_the_lift_of_a_policy_that_learns_whom_each_arm_suits(rng, move):
    observations = []
    for time in range(3000):
        suited, astray = int(rng.integers(2)), max(0.005, 0.5 * 0.99**time)
        is_astray = rng.random() < astray
        payoff = rng.normal(14 - 4 * is_astray + move * (time > 1500))
        offer, chance = Offer(["a", "b"], {"x": suited}), astray if is_astray else 1 - astray
        observations.append(Observation(offer, "ab"[suited ^ is_astray], payoff, chance))
    assert read(summarise(observations)).lift.value == pytest.approx(1.9, abs=0.6)
