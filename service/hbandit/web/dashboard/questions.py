"""The three questions that an owner has, each answered in a few words."""

from typing import Literal, NamedTuple

from hbalgo.statistics.intervals import Interval
from hbandit.contract.experiments import ExperimentView
from hbandit.contract.results import LiftView, ResultsView, VersusControlView, WarningView
from hbandit.engine.reports.overview import Overview
from hbandit.engine.reports.results import Reading
from hbandit.refusals import Refusal
from hbandit.web.dashboard.numbers import ago, between, beyond_rounding, change, counted, number, percent

Tone = Literal["good", "bad", "caution", "plain", "quiet"]

# The gravest first.
_WIRING_FAULTS: dict[str, tuple[str, Tone]] = {
    "no_feedback": ("No feedback", "bad"),
    "feedback_stopped": ("Feedback stopped", "bad"),
    "missing_feedback": ("Feedback is missing", "bad"),
    "policy_failed": ("Learning has stopped", "bad"),
    "silence_in_doubt": ("Silence is in doubt", "caution"),
    "uneven_feedback": ("Feedback is uneven", "caution"),
    "unattributed_feedback": ("Feedback goes astray", "caution"),
    "late_feedback": ("Feedback is late", "caution"),
    "traffic_mismatch": ("Traffic is off", "caution"),
    "control_mismatch": ("Groups are uneven", "caution"),
}
_IDLE_SECONDS = 86_400


class Answer(NamedTuple):
    """`brief` qualifies the figure in a list, and `detail` on the experiment's own page."""

    figure: str
    tone: Tone
    brief: str = ""
    detail: str = ""


class Answers(NamedTuple):
    wiring: Answer
    earning: Answer
    leader: Answer


def answers(overview: Overview) -> Answers:
    reading = overview.reading
    if isinstance(reading, Refusal):
        unknown = Answer("–", "quiet")
        return Answers(unread(reading), _switched_off(overview.experiment, set()) or unknown, unknown)
    codes = {warning.code for warning in reading.view.warnings}
    wiring = _wiring(overview, codes)
    if is_outdated(reading.view):
        unknown = Answer("Recounting", "quiet", "after a change", "The answer returns once that has ended.")
        return Answers(wiring, _switched_off(overview.experiment, codes) or unknown, unknown)
    if reading.view.allocation is not None:
        return Answers(wiring, _against_equal_weights(overview.experiment, reading.view), _largest(reading))
    return Answers(wiring, _earning(overview.experiment, reading.view, codes), _leader(reading.view))


def is_outdated(results: ResultsView) -> bool:
    """They still hold what was voided."""
    return results.leader is None and any(warning.code == "recounting" for warning in results.warnings)


def alarms(results: ResultsView) -> list[WarningView]:
    """Having no winner yet is the usual state of a healthy experiment. Outdated warnings may mislead."""
    if is_outdated(results):
        return [warning for warning in results.warnings if warning.code == "recounting"]
    return [warning for warning in results.warnings if warning.code != "undecided"]


def unread(refusal: Refusal) -> Answer:
    detail = f"{refusal.detail[:1].upper()}{refusal.detail[1:].rstrip('.')}."
    if refusal.code == "loading":
        return Answer("Loading", "quiet", detail=detail)
    return Answer("No results", "bad", "could not be read", detail)


def against_control(versus: VersusControlView) -> Answer:
    """The figure is the policy's group minus the control's, so less is better under `minimize`."""
    if versus.relative is not None and (versus.relative_interval or not versus.interval):
        size, ends = change(versus.relative), _percents(versus.relative_interval)
    else:
        difference = (
            0 if versus.relative is not None and change(versus.relative) == "0%" else versus.difference
        )
        size, ends = number(difference, signed=True), _numbers(versus.interval)
    tone: Tone = "good" if versus.verdict == "better" else "bad" if versus.verdict else "quiet"
    return Answer(size, tone, versus.verdict or "undecided", ends)


def against_uniform(lift: LiftView, goal: str) -> tuple[str, str]:
    """What was earned against uniform choice, and its interval. Each end has its own uniform mean."""
    sign = 1 if goal == "maximize" else -1
    gains = [sign * lift.value, *sorted(sign * end for end in lift.interval or ())]
    gains = [beyond_rounding(gain, lift.uniform_mean) for gain in gains]
    earned = lift.uniform_mean + gains[0]
    if earned < 0 or any(earned - gain <= earned / 100 for gain in gains):
        return number(gains[0], signed=True), _numbers(lift.interval and (gains[1], gains[2]))
    shares = [gain / (earned - gain) for gain in gains]
    return change(shares[0]), _percents(lift.interval and (shares[1], shares[2]))


def _wiring(overview: Overview, codes: set[str]) -> Answer:
    counts = overview.experiment.counts
    decided_at, fed_at = overview.last_decision_at, overview.last_feedback_at
    if not counts.decisions:
        if counts.observations:
            return Answer("Imports only", "quiet", "no decisions", "No decision has been asked for yet.")
        return Answer("Not yet", "quiet", "no decisions", "Waiting for the first decision.")
    times = {"decision": decided_at, "feedback": fed_at}
    signs = [f"last {what} {ago(overview.now - at)}" for what, at in times.items() if at is not None]
    brief = signs[-1] if signs else counted(counts.decisions, "decision")
    detail = f"{', '.join(signs) or brief}.".capitalize()
    if fault := next((fault for code, fault in _WIRING_FAULTS.items() if code in codes), None):
        return Answer(*fault, brief, detail)
    if decided_at is not None and overview.now - decided_at > _IDLE_SECONDS:
        return Answer("Idle", "quiet", signs[0], detail)
    if fed_at is None:
        return Answer("Waiting for feedback", "quiet", brief, detail)
    return Answer("Yes", "good", brief, detail)


def _earning(experiment: ExperimentView, results: ResultsView, codes: set[str]) -> Answer:
    control, versus = experiment.control, results.versus_control
    found = ""
    if versus is not None:
        size, tone, _, ends = against_control(versus)
        found = f"Payoff per {versus.per} against the control: {size} ({ends})."
    if off := _switched_off(experiment, codes, found):
        return off
    if versus is not None:
        if versus.verdict is None:
            return Answer("Too early to tell", tone, f"{size} so far", found)
        figure = f"{'Yes' if versus.verdict == 'better' else 'No'}, {size}"
        detail = f"Payoff per {versus.per} against the control ({ends})."
        return Answer(figure, tone, "against the control", detail)
    if control is not None and control.share:
        return Answer("Too early to tell", "quiet", detail="Both groups need a payoff first.")
    advice = "Give a share to a control to compare with what you had."
    if results.lift is None:
        return Answer("No control", "quiet", detail=advice)
    size, ends = against_uniform(results.lift, experiment.goal)
    detail = f"Against uniform choice: {size} ({ends}). {advice}"
    return Answer("No control", "quiet", f"{size} against uniform choice", detail)


def _switched_off(experiment: ExperimentView, codes: set[str], found: str = "") -> Answer | None:
    if experiment.control is None or experiment.control.share < 1:
        return None
    stopped = "guardrail" in codes
    cause = "by a guardrail" if stopped else "all get the control"
    return Answer(
        "Switched off", "bad" if stopped else "caution", cause, f"Everyone gets the control. {found}"
    )


def _leader(results: ResultsView) -> Answer:
    if results.leader is None:
        return Answer("None yet", "quiet", detail="The policy’s choices have no payoff yet.")
    if results.winner is not None:
        shown = f"The winner: shown to beat each other arm on offer, at {percent(results.interval_level)}."
        return Answer(results.winner, "good", "the winner", shown)
    return Answer(results.leader, "plain", "not proven", "It looks best now. That is not proven yet.")


def _against_equal_weights(experiment: ExperimentView, results: ResultsView) -> Answer:
    versus = results.allocation and results.allocation.versus_equal_weights
    if any(warning.code == "returns_fall_with_weight" for warning in results.warnings):
        return Answer(
            "Not known", "quiet", detail="Returns fall with weight, so there is no fair comparison."
        )
    if not versus:
        return Answer("Not known", "quiet", detail="Report each arm’s return, to compare with equal weights.")
    size = change(versus.difference)
    detail = f"Return per period against equal weights: {size} ({_percents(versus.interval)})."
    if versus.interval is None or versus.interval[0] <= 0 <= versus.interval[1]:
        return Answer("Too early to tell", "quiet", f"{size} per period so far", detail)
    if (versus.difference > 0) == (experiment.goal == "maximize"):
        return Answer(f"Yes, {size}", "good", "against equal weights", detail)
    return Answer(f"No, {size}", "bad", "against equal weights", detail)


def _largest(reading: Reading) -> Answer:
    if not reading.weights:
        return Answer("None yet", "quiet", detail="No period has been reported.")
    arm, weight = max(reading.weights.items(), key=lambda each: each[1])
    if len(reading.weights) > 1 and weight - min(reading.weights.values()) < 1e-6:
        return Answer(
            "None yet", "quiet", "equal weights", "The weights were equal in the last reported period."
        )
    share = f"{percent(weight)} of the weight"
    return Answer(arm, "plain", share, f"It had {share} in the last reported period.")


def _percents(interval: Interval | None) -> str:
    return " to ".join(map(change, interval)) if interval else "no interval yet"


def _numbers(interval: Interval | None) -> str:
    return between(interval, signed=True) if interval else "no interval yet"
