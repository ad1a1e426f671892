"""How often results mislead, over many seeds of the logs that benchmarks/winners.py reports on."""

import numpy as np
import pytest

from benchmarks import logs, winners
from tests.hbalgo.statistics.logs import by_arm, codes

pytestmark = pytest.mark.slow


def runs(count):
    return map(np.random.default_rng, range(count))


def test_an_arm_that_only_members_are_offered_is_compared_among_members():
    for rng in runs(20):
        findings = logs.members_only(rng, 1500, arms=2)
        lounge = by_arm(findings)["1"]
        assert (findings.winner, findings.arms[0].arm) == ("0", "0")
        assert lounge.gap.interval[0] < 2 < lounge.gap.interval[1] and lounge.raw_mean > 12
        assert findings.lift.value == pytest.approx(0, abs=0.15)


def test_that_holds_where_all_arms_come_and_go():
    assert sum(logs.misranks_members_arm(rng, arms=10, stocked=0.5) for rng in runs(12)) <= 1


def test_no_gap_is_proven_where_too_many_arms_come_and_go(rng):
    findings = logs.members_only(rng, arms=40, stocked=0.5)
    assert {found.gap.withheld for found in findings.arms} == {None, "offers_vary"}
    assert findings.winner is None


def test_a_winner_is_named_among_arms_that_come_and_go_at_random():
    def winner(rng):
        offered = rng.permuted(np.tile(np.arange(8) < 4, (4000, 1)), axis=1)
        return logs.findings_of(rng, rng.normal(np.arange(8) == 5, 1, (4000, 8)), 1, offered=offered).winner

    assert [winner(rng) for rng in runs(10)].count("5") >= 9


@pytest.mark.parametrize("floor", [0, 0.01])
def test_a_winner_lapses_when_a_dropped_arm_may_have_improved(floor):
    found = [logs.dropped(rng, [1, 0.5], [1, 2], floor) for rng in runs(20)]
    assert sum(findings.winner is not None for findings in found) <= 1
    assert all(
        codes(findings) & {"unconfirmed", "gaps_reversed"} for findings in found if not findings.winner
    )


def test_a_winner_stands_while_recent_payoffs_confirm_it():
    assert sum(logs.old_winner_stands(rng, [1, 0], [1, 0], 0.1) for rng in runs(20)) >= 19


def test_a_jackpot_that_has_yet_to_come_seldom_makes_a_winner():
    world = winners.WITHOUT_A_WINNER["A jackpot of 50 on one of two arms"]._replace(decisions=500)
    named = [winners.first_winner(world, seed, winners.simple)[0] for seed in range(1, 200, 2)]
    assert np.isfinite(named).mean() <= 0.05


def test_means_and_lift_are_adjusted_for_a_moving_baseline():
    for rng in runs(20):
        findings, lift = logs.falling_baseline(rng)
        better, worse = findings.arms
        assert (better.arm, better.withheld) == ("0", "adjusted") and better.raw_mean < worse.raw_mean
        assert (better.mean, worse.mean) == pytest.approx((15.5, 14.5), abs=0.7)
        assert 0 < findings.lift.value < 2 * lift


def test_luck_among_many_seldom_chosen_arms_makes_no_leader():
    assert sum(map(logs.has_stray_leader, runs(20))) <= 2


def test_a_seldom_chosen_arm_that_is_clearly_best_leads(rng):
    payoffs = rng.normal(np.arange(30) == 7, 1, (6000, 30))
    assert logs.findings_of(rng, payoffs, logs.favouring(0, 30, 0.5)).leader == "7"


def test_a_good_run_does_not_hide_later_harm_from_a_guardrail():
    delays = [winners.delay_of_stop(winners.NOISES["Gaussian"], seed, 3000) for seed in range(30)]
    assert min(delays) > 0 and np.median(delays) <= 1200 and np.quantile(delays, 0.8) <= 1500


def test_a_guardrail_seldom_stops_a_policy_that_is_as_good():
    noise = winners.NOISES["Log-normal, σ = 1"]
    stops = [winners.first_stop(noise, seed, np.zeros(10_000), look_every=250) for seed in range(60)]
    assert np.isfinite(stops).mean() <= 0.05
