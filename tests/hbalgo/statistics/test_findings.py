"""The summary, and what is read from it, against exact values and known truths."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import intervals
from hbalgo import Arm, Observation, Offer, Problem, Snapshot, UnknownSnapshotFormat, choose, create_policy
from hbalgo.statistics import Findings, Summary
from hbalgo.statistics.accumulate.digest import MAX_ARMS
from tests.hbalgo.statistics.logs import by_arm, codes, read, same_snapshot, summarise


def findings_of(goal="maximize", **payoffs):
    offer = Offer(list(payoffs))
    rows = [
        Observation(offer, arm, float(each), 1 / len(payoffs)) for arm in payoffs for each in payoffs[arm]
    ]
    return read(summarise(rows, goal))


def test_an_empty_summary_shows_only_the_listed_arms():
    findings = Findings(Summary(Problem()), uses_context=True, uses_features=True, listed=["a", "b"])
    assert [(found.arm, found.observations, found.mean) for found in findings.arms] == [
        ("a", 0, None),
        ("b", 0, None),
    ]
    assert (findings.winner, findings.lift, findings.mean, findings.tail.index) == (None,) * 4
    assert (findings.warnings(), findings.suggested_parameters()) == ([], {})


def test_counts_and_means_are_exact_across_blocks(rng):
    a, b = 1e9 + rng.normal(size=6000), rng.pareto(1.2, 2000)
    found = by_arm(findings_of(a=a, b=b))
    assert (found["a"].observations, found["a"].share, found["b"].share) == (6000, 0.75, 0.25)
    assert found["a"].mean == pytest.approx(a.mean(), abs=1e-4)
    assert found["b"].mean == pytest.approx(b.mean(), rel=1e-12)


def test_the_robust_mean_is_the_winsorised_mean(rng):
    payoffs = np.sort(rng.pareto(1.2, 8000))
    cut = math.ceil(math.log(len(payoffs)))
    expected = payoffs.clip(payoffs[cut], payoffs[-cut - 1]).mean()
    assert findings_of(a=rng.permutation(payoffs)).arms[0].robust_mean == pytest.approx(expected, rel=0.01)


def test_a_large_offset_moves_an_interval_and_does_not_widen_it(rng):
    payoffs = rng.normal(size=3000)
    near, far = (findings_of(a=payoffs + offset).arms[0].interval for offset in (0, 1e9))
    assert np.array(far) - 1e9 == pytest.approx(near, abs=1e-4)


def test_one_outlier_wins_nothing_and_is_named(rng):
    findings = findings_of(steady=rng.normal(2, 1, 500), lucky=[*rng.normal(1, 1, 499), 1e30])
    assert by_arm(findings)["lucky"].robust_mean == pytest.approx(1, abs=0.15)
    assert findings.winner is None
    (message,) = (each.message for each in findings.warnings() if each.code == "dominant_payoff")
    assert "'lucky'" in message and "1e+30" in message


def test_an_arms_only_click_is_no_outlier():
    assert codes(findings_of(a=[1] + [0] * 299, b=[1] * 30 + [0] * 270)) == set()


@pytest.mark.parametrize(("goal", "winner", "lift"), [("maximize", "b", 0.25), ("minimize", "a", -0.25)])
def test_the_winner_and_the_lift_follow_the_goal(rng, goal, winner, lift):
    findings = findings_of(goal, a=rng.normal(1, 0.5, 1000), b=rng.normal(2, 0.5, 3000))
    assert findings.winner == findings.arms[0].arm == winner
    assert findings.lift.value == pytest.approx(lift, abs=0.03)
    assert findings.lift.interval[0] < lift < findings.lift.interval[1]
    assert codes(findings) == set()


def test_constant_arms_get_a_winner_but_no_interval_of_zero_width():
    findings = findings_of(a=[0.1] * 300, b=[0.7] * 300)
    assert findings.winner == "b"
    assert all(found.interval[0] < found.interval[1] for found in findings.arms)
    assert [found.mean for found in findings.arms] == [0.7, 0.1]


def test_an_untried_arm_blocks_a_winner_until_it_is_long_retired(rng):
    def rounds(arms, count):
        offer = Offer(arms)
        return [Observation(offer, "ab"[n % 2], rng.normal(n % 2 * 3), 0.5) for n in range(count)]

    early = rounds(["a", "b", "untried"], 200)
    assert read(summarise(early)).winner is None
    assert read(summarise(early + rounds(["a", "b"], 400))).winner == "b"


@pytest.mark.parametrize(
    ("draw", "reason"),
    [
        (lambda rng: rng.normal(size=19), "few_observations"),
        (lambda rng: [0] * 5000 + [30, 80, 12, 7, 55, 41], "rare_payoffs"),
        (lambda rng: [3] * 5000, "rare_payoffs"),
        (lambda rng: rng.standard_cauchy(5000), "heavy_tail"),
    ],
)
def test_no_interval_where_the_data_cannot_support_one(rng, draw, reason):
    (found,) = findings_of(a=draw(rng)).arms
    assert (found.interval, found.withheld) == (None, reason)


@pytest.mark.parametrize("index", [1.2, 1.5, 2.5])
def test_the_tail_index_of_pareto_payoffs(rng, index):
    findings = findings_of(a=rng.pareto(index, 20_000), b=5 + rng.pareto(index, 20_000))
    assert findings.tail.index == pytest.approx(index, rel=0.2)
    assert ("infinite_variance" in codes(findings)) == (index < 2)


def test_a_jackpot_is_a_bounded_tail(rng):
    findings = findings_of(a=rng.normal(1, 0.3, 5000), b=100 * (rng.random(5000) < 0.02))
    assert "infinite_variance" not in codes(findings)
    assert by_arm(findings)["b"].interval[0] < 2 < by_arm(findings)["b"].interval[1]


def test_suggested_parameters_suit_the_payoffs_and_the_policies(rng):
    payoffs = 1 + rng.pareto(1.8, 20_000)
    suggested = findings_of(a=payoffs, b=payoffs / 2).suggested_parameters()
    order = suggested["tofu"]["moment_order"]
    assert 1.2 < order < 1.8
    assert suggested["tofu"]["moment_bound"] == pytest.approx(1.5 * (payoffs**order).mean(), rel=0.02)
    central = (np.abs(payoffs - payoffs.mean()) ** order).mean()
    assert suggested["menu"]["moment_bound"] == pytest.approx(1.5 * central, rel=0.02)
    for name, parameters in suggested.items():
        assert create_policy(name, Problem(arms=["a", "b"]), **parameters).name == name


def simpsons_paradox(rng, *, probabilities=True, in_features=False, favour=0.85):
    """`better` pays 2 more everywhere, but `worse` is mostly shown to the rich, who pay 5 more."""
    for _ in range(6000):
        rich = bool(rng.random() < 0.5)
        chance = favour if rich else 1 - favour
        arm, probability = ("worse", chance) if rng.random() < chance else ("better", 1 - chance)
        offer = Offer(["better", "worse"], {"rich": rich})
        if in_features:
            offer = Offer([Arm(each, {"rich": rich}) for each in offer.arms.ids])
        payoff = rng.normal(5 * rich + 2 * (arm == "better"), 0.5)
        yield Observation(offer, arm, payoff, probability if probabilities else None)


@pytest.mark.parametrize("in_features", [False, True])
def test_confounded_means_are_weighted(rng, in_features):
    findings = read(summarise(simpsons_paradox(rng, in_features=in_features)))
    better, worse = by_arm(findings)["better"], by_arm(findings)["worse"]
    assert better.raw_mean < worse.raw_mean
    assert better.interval[0] < 4.5 < better.interval[1] and worse.interval[0] < 2.5 < worse.interval[1]
    assert better.robust_mean == pytest.approx(4.5, abs=0.3)
    assert (findings.weighted, findings.winner) == (True, "better")
    assert findings.lift.uniform_mean == pytest.approx(3.5, abs=0.2)


def test_confounded_means_without_probabilities_are_not_values(rng):
    findings = read(summarise(simpsons_paradox(rng, probabilities=False), imported=True), uses=False)
    assert {(found.mean, found.interval, found.withheld) for found in findings.arms} == {
        (None, None, "no_probabilities")
    }
    assert (findings.winner, findings.lift, codes(findings)) == (None, None, {"confounded"})


def test_weights_cannot_mend_an_arm_that_a_context_never_gets(rng):
    findings = read(summarise(simpsons_paradox(rng, favour=1.0)))
    assert findings.winner is None
    assert {(found.mean, found.withheld) for found in findings.arms} == {(None, "poor_overlap")}
    assert "confounded" in codes(findings)


def test_one_huge_weight_is_not_shown_as_an_arms_value(rng):
    rare = Observation(Offer(["better", "worse"], {"rich": True}), "better", -40, 1e-4)
    better = by_arm(read(summarise([*simpsons_paradox(rng), rare])))["better"]
    assert (better.mean, better.withheld) == (None, "poor_overlap")


def test_a_context_that_the_policy_ignores_confounds_nothing(rng):
    assert not read(summarise(simpsons_paradox(rng, favour=0.5)), uses=False).weighted


def test_size_is_bounded_and_a_late_popular_arm_is_kept(rng):
    def stored_after(count):
        for _ in range(count):
            arms = [f"item-{rng.integers(2**60)}", "late" if count > 10_000 else "early"]
            summary.update(Observation(Offer(arms), arms[rng.random() < 0.2], rng.normal(), 0.5), 0.0)
        return sum(array.nbytes for array in summary.snapshot().arrays.values())

    summary = Summary(Problem())
    assert stored_after(10_000) * 1.05 > stored_after(20_000)
    findings = read(summary)
    assert len(findings.arms) == MAX_ARMS and findings.digest.size == 30_000
    assert by_arm(findings)["late"].observations > 3500
    assert findings.winner is None and "many_arms" in codes(findings)


@pytest.mark.parametrize("stop", [0, 1, 2500, 3777])
def test_neither_a_restore_nor_a_reading_changes_what_follows(rng, stop):
    rows = list(simpsons_paradox(rng))
    interrupted = summarise(rows[:stop])
    read(interrupted)
    resumed = Summary(Problem())
    resumed.restore(interrupted.snapshot())
    for number, observation in enumerate(rows[stop:], stop):
        resumed.update(observation, float(number), imported=False)
    assert same_snapshot(resumed, summarise(rows))


def test_an_unknown_format_is_refused():
    with pytest.raises(UnknownSnapshotFormat):
        Summary(Problem()).restore(Snapshot(99, {}))


ROWS = st.tuples(
    st.sampled_from("abc"),
    st.floats(-1e30, 1e30),
    st.none() | st.floats(0, 1, exclude_min=True),
    st.integers(0, 1),
    st.integers(1, 60),
)


@settings(max_examples=80)
@given(st.lists(ROWS, max_size=30), st.booleans())
def test_any_payoffs_give_finite_findings(rows, with_context):
    offer = Offer(["a", "b", "c"], {"x": 1} if with_context else None)
    findings = read(summarise(Observation(offer, *row) for *row, times in rows for _ in range(times)))
    numbers = [findings.mean, findings.tail.index]
    numbers += [findings.lift.value, *(findings.lift.interval or ())] if findings.lift else []
    numbers += [value for each in findings.suggested_parameters().values() for value in each.values()]
    for found in findings.arms:
        numbers += [found.mean, found.robust_mean, *(found.interval or ())]
        numbers += [found.gap.value, *(found.gap.interval or ())] if found.gap else []
        assert found.interval is None or found.interval[0] <= found.mean <= found.interval[1]
    assert all(math.isfinite(number) for number in numbers if number is not None)
    assert all(warning.message for warning in findings.warnings())


@pytest.mark.parametrize("world", ["Pareto 1.5", "Revenue, 5% buy"])
def test_constant_peeking_misleads_a_t_test_and_not_the_results(world):
    noise, _ = intervals.WORLDS[world]
    ours, students = zip(
        *(intervals.run("uniform", noise, intervals.IDENTICAL, 3000, seed) for seed in range(12)), strict=True
    )
    assert sum(run.missed for run in ours) <= 1 < 6 <= sum(run.missed for run in students)
    assert not any(run.any_winner for run in ours)
    assert np.mean([run.withheld_at_end for run in ours]) < 0.5


def test_imported_probabilities_correct_a_context_that_the_log_left_out(rng):
    offer = Offer(["better", "worse"])
    rows = [replace(row, offer=offer) for row in simpsons_paradox(rng)]
    findings = read(summarise(rows, imported=True))
    assert (findings.weighted, findings.winner) == (True, "better")
    assert by_arm(findings)["worse"].mean == pytest.approx(2.5, abs=0.3)

    unconfounded = [replace(row, payoff=rng.normal()) for row in rows]
    assert not read(summarise(unconfounded, imported=True)).weighted


@pytest.mark.parametrize(("name", "parameters"), [("auto", {"min_probability": 0.1}), ("uniform", {})])
def test_the_effect_of_a_slot_makes_no_winner_and_no_lift(rng, name, parameters):
    # Taught a favourite, which then gets the best position although all arms are equal.
    policy, offer = create_policy(name, **parameters), Offer(list("abcde"))
    for arm in offer.arms.ids * 20:
        policy.update(Observation(offer, arm, rng.normal(3 * (arm == "a"))))
    findings = read(
        summarise(
            Observation(offer, choice.arm, rng.normal(3 - slot), choice.probability, slot)
            for _ in range(2000)
            for slot, choice in enumerate(choose(policy, offer, 3, rng))
        )
    )
    assert (findings.weighted, findings.winner) == (name == "auto", None)
    assert findings.lift.interval[0] < 0 < findings.lift.interval[1]
