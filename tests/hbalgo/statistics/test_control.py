"""The policy's group against the control's: verdicts, metrics and guardrails."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hbalgo import Observation, Offer, Problem
from hbalgo.statistics import Guardrail, Summary, breached
from hbalgo.statistics.accumulate.groups import UNITS
from hbalgo.statistics.accumulate.metrics import MAX_METRICS
from tests.hbalgo.statistics.logs import codes, read, same_snapshot, stored_bytes

OFFER = Offer(["a", "b"])
PAYOFF = [Guardrail("payoff")]


def add(summary, in_control, payoff, decided_at=0.0, *, arm="a", slot=0, **keywords):
    if in_control:
        summary.update_control(payoff, decided_at, slot=slot, **keywords)
    else:
        summary.update(Observation(OFFER, arm, payoff, 0.5, slot), decided_at, **keywords)


def play(rng, summary, count, policy, control, share=0.2, **keywords):
    """Returns the payoffs of the policy's group and of the control's."""
    in_control = rng.random(count) < share
    payoffs = rng.normal(np.where(in_control, control, policy))
    for row in zip(in_control.tolist(), payoffs.tolist(), strict=True):
        add(summary, *row, control_share=share, **keywords)
    return payoffs[~in_control], payoffs[in_control]


@pytest.fixture
def summary():
    return Summary(Problem())


@pytest.mark.parametrize(("goal", "verdict"), [("maximize", "better"), ("minimize", "worse")])
def test_the_difference_is_that_of_the_groups_means(rng, goal, verdict):
    summary = Summary(Problem(goal))
    policy, control = play(rng, summary, 3000, 11, 10)
    findings = read(summary)
    versus = findings.versus_control
    assert versus.difference == pytest.approx(policy.mean() - control.mean())
    assert versus.relative == pytest.approx(policy.mean() / control.mean() - 1)
    assert 0.7 < versus.interval[0] < 1 < versus.interval[1] < 1.3
    assert 0.07 < versus.relative_interval[0] < 0.1 < versus.relative_interval[1] < 0.13
    assert (versus.verdict, versus.per, findings.digest.size) == (verdict, "decision", len(policy))


def test_nothing_is_compared_without_a_draw_and_no_ratio_rests_on_zero(rng, summary):
    play(rng, summary, 100, 1, 0, share=0)
    play(rng, summary, 100, 1, 0, share=1)
    assert read(summary).versus_control is None
    play(rng, summary, 30, 1, 0)
    assert read(summary).versus_control.interval is None
    play(rng, summary, 1000, 1, 0)
    versus = read(summary).versus_control
    assert (versus.verdict, versus.relative_interval) == ("better", None)


def test_a_ramp_while_the_baseline_rises_is_no_gain(rng, summary):
    for share, baseline in [(1, -5), (0.9, 0), (0.5, 2), (0.1, 4)]:
        play(rng, summary, 2000, baseline, baseline, share)
    versus = read(summary).versus_control
    assert versus.verdict is None and abs(versus.difference) < 0.2


def test_units_are_compared_by_their_totals(rng, summary):
    """The policy pays the same for each visit, and drives half of the visits away."""
    in_control = (rng.random(1000) < 0.3).tolist()
    for visit in range(4):
        for unit, control in enumerate(in_control):
            if control or visit < 2:
                add(summary, control, 5.0, control_share=0.3, unit=str(unit))
    versus = read(summary).versus_control
    assert (versus.difference, versus.relative) == pytest.approx((-10, -0.5))
    assert (versus.verdict, versus.per) == ("worse", "unit")
    assert versus.interval[0] < -10 < versus.interval[1]


def test_returning_units_narrow_no_interval(rng, summary):
    units = list(enumerate(zip((rng.random(400) < 0.5).tolist(), rng.normal(size=400).tolist(), strict=True)))
    widths = []
    for visits in range(1, 11):
        for unit, (control, level) in units:
            add(summary, control, level, control_share=0.5, unit=str(unit))
        widths.append(np.ptp(read(summary).versus_control.interval) / visits)
    assert widths == pytest.approx([widths[0]] * 10)


def test_the_slots_of_a_decision_add_up_in_any_order(rng):
    whole, parts = Summary(Problem()), Summary(Problem())
    decisions = list(enumerate(zip((rng.random(900) < 0.5).tolist(), rng.normal(size=900), strict=True)))
    for number, (control, payoff) in decisions:
        add(whole, control, 3 * payoff, control_share=0.5, decision_id=str(number))
    for slot in (2, 0, 1):
        for number, (control, payoff) in decisions:
            add(parts, control, payoff, slot=slot, control_share=0.5, decision_id=str(number))
    assert read(parts).versus_control.interval == pytest.approx(read(whole).versus_control.interval)


@pytest.mark.slow
@pytest.mark.parametrize(("watched", "most_bytes"), [((), 500_000), (["payoff"], 1_200_000)])
def test_any_number_of_units_fits_in_bounded_space(rng, summary, watched, most_bytes):
    in_control = (rng.random(100_000) < 0.5).tolist()
    for unit, control in enumerate(in_control):
        add(summary, control, 1.0 if control else 1.2, control_share=0.5, unit=str(unit), watched=watched)
    versus = read(summary).versus_control
    assert 0.15 < versus.interval[0] < 0.2 < versus.interval[1] < 0.25
    assert stored_bytes(summary) < most_bytes


def test_metrics_are_zero_where_a_choice_has_none(summary):
    for number in range(1200):
        control, arm = number % 3 == 0, "ab"[number % 2]
        metrics = {"errors": 1} if not control and arm == "a" else None
        add(summary, control, 1.0, arm=arm, control_share=1 / 3, metrics=metrics, decision_id=str(number))
    (found,) = read(summary).metrics({"errors": "minimize"})
    assert {each.arm: each.mean for each in found.arms} == {"a": 1, "b": 0}
    assert (found.versus_control.difference, found.versus_control.verdict) == (pytest.approx(0.5), "worse")
    assert breached(summary, [*PAYOFF, Guardrail("errors"), Guardrail("unheard_of")]) is None
    assert breached(summary, [Guardrail("errors", 0.5, "minimize")]) is None
    breach = breached(summary, [*PAYOFF, Guardrail("errors", 0.1, "minimize")])
    assert breach.metric == "errors" and "higher" in breach.message


def test_names_of_metrics_are_bounded(summary):
    for number in range(100):
        add(summary, False, 1.0, metrics={f"m{number}": 1})
    assert (len(read(summary).metrics({})), codes(read(summary))) == (MAX_METRICS, {"many_metrics"})


def test_guardrails_that_are_armed_anew_count_only_later_decisions(rng, summary):
    play(rng, summary, 2000, 0, 1)
    assert breached(summary, PAYOFF).metric == "payoff"
    assert breached(summary, PAYOFF, armed_at=5) is None
    play(rng, summary, 500, 0, 1, decided_at=4, armed_at=5)
    play(rng, summary, 500, 0, 0, decided_at=6, armed_at=5)
    assert breached(summary, PAYOFF, armed_at=5) is None
    assert read(summary).versus_control.verdict == "worse"
    play(rng, summary, 1000, 0, 1, decided_at=7, armed_at=5)
    assert breached(summary, PAYOFF, armed_at=5) is not None


def test_a_group_that_falls_short_of_its_share_is_found_until_that_ends(rng, summary):
    for control in (rng.random(1000) < 0.05).tolist():
        add(summary, control, 0.0, control_share=0.2)
    assert read(summary).contrast.short_group == "control"
    play(rng, summary, 1000, 0, 0)
    assert read(summary).contrast.short_group is None


@pytest.mark.parametrize("stop", [0, 700, 2900])
def test_neither_a_restore_nor_a_look_changes_what_follows(stop):
    def run(interrupt_at):
        rng, summary = np.random.default_rng(2), Summary(Problem())
        for number in range(3500):
            if number == interrupt_at:
                read(summary)
                breached(summary, PAYOFF, armed_at=number // 1000)
                snapshot, summary = summary.snapshot(), Summary(Problem())
                summary.restore(snapshot)
            add(
                summary,
                rng.random() < 0.1,
                rng.normal(),
                number + 50 * rng.normal(),
                arm="ab"[number % 2],
                control_share=0.1,
                unit=str(rng.integers(500)) if number % 7 else None,
                metrics={f"m{rng.integers(3)}": rng.normal()},
                armed_at=number // 1000,
            )
        return summary

    assert same_snapshot(run(stop), run(None))


ROWS = st.tuples(
    st.booleans(),
    st.floats(-1e30, 1e30),
    st.floats(0, 1),
    st.sampled_from([None, "one", "many"]),
    st.integers(1, 60),
)


@settings(max_examples=60)
@given(st.lists(ROWS, max_size=12))
def test_any_payoffs_give_a_finite_comparison(rows):
    summary = Summary(Problem())
    for control, payoff, share, unit, times in rows:
        for number in range(times):
            add(summary, control, payoff, control_share=share, unit=str(number) if unit == "many" else unit)
    breached(summary, PAYOFF)
    if versus := read(summary).versus_control:
        numbers = [versus.difference, versus.relative or 0, *(versus.interval or ())]
        assert np.isfinite([*numbers, *(versus.relative_interval or ())]).all()


def test_a_breach_writes_large_numbers_out(summary):
    for number in range(2000):
        add(summary, number % 2, 25_432_100.0 * (number % 2), control_share=0.5, decision_id=str(number))
    message = breached(summary, [Guardrail("payoff", 1e7)]).message
    assert re.search(r"by about 25,400,000 and at least 2\d,\d00,000. The tolerance is 10,000,000.$", message)


@pytest.mark.parametrize(("watched_from", "listed"), [(0, True), (200, False)])
def test_other_names_do_not_crowd_out_a_guarded_metric(rng, summary, watched_from, listed):
    for number, control in enumerate((rng.random(1200) < 0.5).tolist()):
        metrics = {f"m{number}": 1} if number < 100 else {"margin": rng.normal(control)}
        watched = ["margin"] if number >= watched_from else []
        add(summary, control, 1.0, control_share=0.5, metrics=metrics, watched=watched)
    assert breached(summary, [Guardrail("margin")]).metric == "margin"
    assert ("margin" in {found.metric for found in read(summary).metrics({})}) == listed


def test_harm_to_returning_units_is_found_after_a_good_run(rng, summary):
    in_control, levels = (rng.random(500) < 0.3).tolist(), rng.normal(size=500).tolist()

    def visits(lead, count):
        for unit in rng.integers(500, size=count).tolist():
            payoff = levels[unit] + rng.normal(lead * (not in_control[unit]))
            add(summary, in_control[unit], payoff, control_share=0.3, unit=str(unit))
        return breached(summary, PAYOFF)

    assert visits(1, 8000) is None
    assert "per unit has lately been lower" in visits(-1, 1000).message
    assert read(summary).versus_control.verdict == "better"
    units = summary.groups.since_each_start(UNITS)[:, 0].sum(axis=(1, 2))
    assert units[0] == 500 and (np.diff(units) <= 0).all() and 0 < units[-1] < 100


def test_harm_is_found_soon_where_units_are_too_many_to_count(rng, summary, monkeypatch):
    monkeypatch.setattr("hbalgo.statistics.accumulate.units._REMEMBERED", 256)
    for unit, control in enumerate((rng.random(7000) < 0.2).tolist()):
        payoff = rng.normal(0 if control else 0.5 if unit < 6000 else -0.8)
        add(summary, control, payoff, control_share=0.2, unit=str(unit))
        assert unit != 6000 or breached(summary, PAYOFF) is None
    assert breached(summary, PAYOFF) is not None
