"""Finds how an experiment's callers report. A finding changes only on clear evidence, as each change may
mean that the whole log is learned again. These functions block."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean, median

import numpy as np

from hbandit.engine.silence.evenness import across_arms, across_contexts, choices_of
from hbandit.store.schedule import Habits
from hbandit.store.traces import Arrival, Trace

# A delay is this much longer than the 99th percentile, so that nothing is due while feedback still pours in.
MARGIN = 1.25
FEWEST_CHOICES = 20
# Silence is common from this share on.
COMMON = 0.05
# Arms with fewer reports or choices than this are judged together.
_FEW = 5
# In nats: silence is uneven above the first, and even again below the second.
_UNEVEN, _EVEN = 10.0, 1.0
# Less will do in a short log: it is quickly learned again, and a policy soon leaves few choices to compare.
_SHORT, _UNEVEN_IF_SHORT = 1000, 4.25
_WELL_TRIED = 100


def of_feedback(arrivals: Sequence[Arrival], sign: float, before: Habits | None) -> Habits:
    """From timely feedback alone. What only choices can show stays as `before`."""
    gains = sign * np.array([each.payoff for each in arrivals])
    delays = _by_arm((each.arm, each.received_at - each.decided_at) for each in arrivals)
    zeros, good = int((gains == 0).sum()), int((gains > 0).sum())
    found = Habits(
        reports=len(arrivals),
        # The slowest arm's: pooled delays are the leader's, and would read a slow arm as silent.
        delay=max(_highest(each) * (MARGIN + 2 / len(each)) for each in delays),
        # Rounded, so that no unit's own payoff outlives its erasure here or in the silences.
        high_cost=float(f"{_highest(-gains):.3g}"),
        reports_zeros=_exceeds(zeros, len(gains), COMMON, before.reports_zeros if before else None),
        zero_is_worse=_exceeds(good, len(gains) - zeros, 0.5, before.zero_is_worse if before else None),
    )
    kept = ("silent_share", "nearly_all", "mostly", "uneven", "silent_arm", "uneven_contexts")
    return replace(found, **{name: getattr(before, name) for name in kept}) if before else found


def with_choices(habits: Habits, traces: Sequence[Trace]) -> Habits:
    """Adds what shows in decisions that are older than the delay, and in no outage."""
    choices = choices_of(traces)
    if len(choices) < FEWEST_CHOICES:
        return habits
    silent_share = fmean(choice.silent for choice in choices)
    shares = [fmean(each) for each in _by_arm((choice.arm, not choice.silent) for choice in choices)]
    habits = replace(
        habits,
        silent_share=silent_share,
        nearly_all=median(shares) >= (0.85 if habits.nearly_all else 0.9),
        mostly=_mostly(shares, silent_share, habits),
        uneven_contexts=habits.uneven_contexts or across_contexts(traces) > _UNEVEN,
    )
    found = across_arms(choices)
    if found.evidence > (_UNEVEN_IF_SHORT if len(choices) < _SHORT else _UNEVEN):
        return replace(habits, uneven=True, silent_arm=found.cell)
    # An arm that was dropped for its silence leaves too few choices to show it, and so is not cleared.
    is_tried = sum(choice.arm == habits.silent_arm for choice in choices) >= _WELL_TRIED
    if is_tried and silent_share >= COMMON and found.evidence < _EVEN:
        return replace(habits, uneven=False, silent_arm=None)
    return habits


def _mostly(shares: Sequence[float], silent_share: float, before: Habits) -> bool:
    lead = sum(1 if share > 0.5 else -1 for share in shares)
    # Of two backends, one may be dead.
    most = lead > 0 or (lead == 0 and max(shares) >= 0.9)
    if not before.uneven:
        return most
    # The policy has acted on the finding, so the other arms' shares now rest on few choices.
    return max(shares) > 0.5 if before.mostly else most and silent_share < 0.5


def _by_arm(values: Iterable[tuple[str | None, float]]) -> list[list[float]]:
    groups: defaultdict[str | None, list[float]] = defaultdict(list)
    for arm, value in values:
        groups[arm].append(value)
    rest = [value for group in groups.values() if len(group) < _FEW for value in group]
    return [group for group in groups.values() if len(group) >= _FEW] + ([rest] if rest else [])


def _highest(values: Sequence[float] | np.ndarray) -> float:
    return float(np.quantile(values, 0.99, method="higher"))


def _exceeds(hits: int, count: int, share: float, before: bool | None) -> bool:
    """Whether the hits are more than that share. Where it could be chance, the answer stays as `before`."""
    excess = hits - count * share
    is_clear = abs(excess) > 3 * math.sqrt(count * share * (1 - share))
    return excess > 0 if is_clear or before is None or count < FEWEST_CHOICES else before
