"""What an owner should know about the results, in words."""

import numpy as np

from hbalgo.statistics.accumulate.digest import MAX_ARMS
from hbalgo.statistics.accumulate.metrics import MAX_METRICS
from hbalgo.statistics.infer.standings import FEWEST_FOR_A_WINNER, Standings
from hbalgo.statistics.infer.values import Values
from hbalgo.statistics.sketch import Sample
from hbalgo.statistics.tails import Tail

MANY_ARMS = (
    f"Results list only the {MAX_ARMS:,} most observed arms, and name no winner among so many. "
    "An arm that joined the list late is counted from then on."
)
MANY_METRICS = (
    f"Feedback has reported over {MAX_METRICS} names of metrics. A later name is listed only if it had a "
    "goal or a guardrail by then. Guardrails work on any name."
)


def dominant_payoff(values: Values) -> str | None:
    distances = values.residuals.absolute()
    unusual = Sample(distances.values[distances.values > 0], distances.counts[distances.values > 0])
    # An arm's only click is like any other arm's, and no outlier.
    ordinary = 10 * unusual.median() if unusual.size >= 10 else 0
    found = {arm: _dominant(sample, ordinary) for arm, sample in values.samples.items()}
    if not (dominant := {arm: payoff for arm, payoff in found.items() if payoff is not None}):
        return None
    arm = max(dominant, key=lambda arm: abs(dominant[arm]))
    more = f" In all, {len(dominant)} arms have such a payoff." if len(dominant) > 1 else ""
    return (
        f"One payoff of {dominant[arm]:.6g} dominates the arm {arm!r}: it moves the mean more than all "
        f"the others together.{more} Check that it is real, and compare the robust mean."
    )


def infinite_variance(tail: Tail) -> str | None:
    if tail.heaviness_plus(-2) <= 0.5:
        return None
    return (
        f"The variance looks infinite: the tail index is about {tail.index:.2g}. Means settle "
        "slowly and a t-test would mislead, so intervals are wide on the heavy side, or withheld."
    )


def confounded(values: Values, on_offer: set[str]) -> str | None:
    lacking = [value for arm, value in values.of_arms.items() if value.mean is None and arm in on_offer]
    if not (causes := {value.withheld for value in lacking}):
        return None
    cause = (
        "they have no first-slot probability to correct that with. Import logs with `probability`"
        if "no_probabilities" in causes
        else "they were seldom tried outside the cases that suit them. `auto` with a higher "
        "`min_probability` mends that, at some cost in payoff"
    )
    return (
        "Arms may have been chosen by context, features or slot, so their raw means cannot be compared. "
        f"Some arms have no corrected mean either: {cause}."
    )


def baseline_moved(adjusted: bool) -> str:
    if not adjusted:
        return "Payoffs have moved over time, so an arm's `mean` and `interval` need not hold now."
    return (
        "Payoffs have moved over time. Each arm's `mean` is therefore made from the gaps, "
        "which compare arms at the same times. A `raw_mean` averages the times at which its arm happened to "
        "be chosen, and may rank arms wrongly."
    )


def gaps_reversed(standings: Standings) -> str | None:
    if not standings.reversed:
        return None
    return (
        "Recent gaps disagree with those of the whole log: the arms' order has changed, and "
        f"{standings.leader!r} leads now. Gaps are those since the change, and no winner is named until the "
        "whole log agrees. A new experiment would settle it sooner."
    )


def unconfirmed(standings: Standings) -> str | None:
    if standings.early:
        reason = (
            "it is too early to call it the winner: a few rare large payoffs could close a gap. It takes "
            f"about {FEWEST_FOR_A_WINNER} payoffs of the other arms together, or more after a jackpot"
        )
    elif standings.stale:
        reason = (
            f"recent decisions do not show that {standings.stale[0]!r} is still behind, so there is no "
            "winner. More traffic for that arm would settle it"
        )
    else:
        return None
    return f"Over the whole log {standings.leader!r} beats each other arm, but {reason}."


def _dominant(sample: Sample, ordinary: float) -> float | None:
    """The payoff that lies further from the median than all others together, and than `ordinary`."""
    distances = np.abs(sample.values - sample.median())
    furthest = int(distances.argmax())
    dominates = distances[furthest] > max(ordinary, distances @ sample.counts / 2)
    return float(sample.values[furthest]) if dominates and sample.size >= 10 else None
