"""Tells a stretch in which the sender was down from one in which there was nothing to report."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from hbandit.store.schedule import Outage
from hbandit.store.traces import Trace

# A run of silence is an outage if it would have had `_MISSED` answers at the rate of the `_NEXT` after it.
# At a steady rate that is one run in a million. An arm that has died leaves the rate low, and so counts.
_MISSED, _NEXT = 40, 8
# It was no outage, but a delay, if this share of the missed answers comes after all.
_REFILLED = 0.2


class Moment(NamedTuple):
    """The decisions of one commit, or all of a run of silence until `time`."""

    time: float
    decisions: int
    answered: int


def add_moments(moments: list[Moment], traces: Iterable[Trace]) -> list[Moment]:
    for time, group in groupby(traces, lambda trace: trace.decided_at):
        flags = [bool(trace.answered) for trace in group]
        continues = moments and not (moments[-1].answered or any(flags))
        moments.append(Moment(time, len(flags) + (moments.pop().decisions if continues else 0), sum(flags)))
    return moments


def caught_up(moments: Sequence[Moment], after: float, is_over: bool = False) -> tuple[float, list[Outage]]:
    """The time through which the sender is known to have caught up, and its outages since `after`.

    With `is_over`, no more decisions are expected, and a run that is still in doubt was no outage.
    """
    through, run, outages = after, 0, []
    for place, moment in enumerate(moments):
        if not moment.answered:
            run = moment.decisions
            continue
        missed = _missed(run, moments, place) if run >= _MISSED else 0.0
        if missed is None and not is_over:
            break
        if missed and missed >= _MISSED:
            outages.append(Outage(through, moment.time, round(_REFILLED * missed)))
        through, run = moment.time, 0
    return through, outages


def _missed(run: int, moments: Sequence[Moment], start: int) -> float | None:
    """How many answers the run would have had at the rate from `start` on; None if it is too early."""
    span = answers = 0
    for place in range(start, len(moments)):
        span, answers = span + moments[place].decisions, answers + moments[place].answered
        if answers >= _NEXT or span * _MISSED > run * _NEXT:
            return run * answers / span
    return None
