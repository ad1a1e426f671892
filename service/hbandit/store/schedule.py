"""What an experiment knows of its feedback's ways, and how far its choices have come due.

It is JSON in the experiment's head, so it changes under the same lock as the log and all replicas share it.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Self

import orjson

# Once there are more, the oldest is forgotten.
_MOST_OUTAGES = 100


@dataclass(frozen=True, slots=True)
class Habits:
    """How an experiment's callers report, as its newest feedback and choices show.

    Attributes:
        reports: how much feedback this rests on.
        delay: the seconds within which nearly all of each arm's feedback comes.
        high_cost: the 99th percentile of the payoffs, counted towards the bad side.
        silent_share: of the choices that are older than `delay`; None if there are too few.
        nearly_all: nearly every choice gets feedback; None if it is too early to tell.
        mostly: most arms report most choices.
        uneven: silence differs between arms or groups, and is commonest for `silent_arm`, which is None
            for the control's group.
    """

    reports: int
    delay: float
    high_cost: float
    reports_zeros: bool
    zero_is_worse: bool
    silent_share: float | None = None
    nearly_all: bool | None = None
    mostly: bool = True
    uneven: bool = False
    silent_arm: str | None = None
    uneven_contexts: bool = False


@dataclass(slots=True)
class Outage:
    """Decisions between two times whose feedback was lost. With `awaited` more reports, it was only late."""

    after: float
    before: float
    awaited: int


@dataclass(slots=True)
class Schedule:
    """Times that end in `_through` are those of decisions.

    Attributes:
        reports: how much timely feedback there has been, and `surveyed_reports` how much when the habits
            were found.
        surprises: grows with feedback that the habits did not foresee.
        resumed_at: when feedback last came after a pause.
        rests_until: the experiment is quiet and all is well, so nobody need look before then.
        answered_through: the newest decision that has had feedback.
        due_through: all choices up to here are due, and those up to `settled_through` have been learned.
        redo: the stretch of decisions that may have been settled under other rules than today's.
        arrived: the earliest time, and the last arrival, of decisions made elsewhere since the last sweep.
        expects_zeros: rewards come by Personalizer's protocol, in which silence is 0.
    """

    habits: Habits | None = None
    reports: int = 0
    surveyed_reports: int = 0
    surveyed_at: float = 0.0
    surprises: float = 0.0
    resumed_at: float = 0.0
    rests_until: float = 0.0
    answered_through: float = 0.0
    due_through: float = 0.0
    settled_through: float = 0.0
    redo: tuple[float, float] | None = None
    outages: list[Outage] = field(default_factory=list)
    arrived: tuple[float, float] | None = None
    expects_zeros: bool = False

    @classmethod
    def load(cls, stored: str | None) -> Self:
        self = cls(**orjson.loads(stored or "{}"))
        self.habits = self.habits and Habits(**self.habits)  # type: ignore[arg-type]
        self.redo = self.redo and (self.redo[0], self.redo[1])
        self.arrived = self.arrived and (self.arrived[0], self.arrived[1])
        self.outages = [Outage(**each) for each in self.outages]  # type: ignore[arg-type]
        return self

    def dump(self) -> str:
        del self.outages[:-_MOST_OUTAGES]
        return orjson.dumps(self).decode()

    @property
    def is_behind(self) -> bool:
        return self.redo is not None or self.settled_through < self.due_through

    def settle_again(self, after: float, through: float) -> None:
        earlier = self.redo or (after, through)
        self.redo = min(after, earlier[0]), max(through, earlier[1])

    def note_arrivals(self, times: Collection[float], now: float) -> None:
        """Of decisions that were made elsewhere. A sweep may have passed their times, or be passing them."""
        if passed := [time for time in times if time <= self.due_through]:
            self.settle_again(math.nextafter(min(passed), 0), max(passed))
        if ahead := [time for time in times if time > self.due_through]:
            self.arrived = min(*ahead, self.arrived[0] if self.arrived else math.inf), now

    def start_over(self, now: float) -> None:
        """For new rules."""
        self.surveyed_at = 0.0
        self.settle_again(0.0, now)

    def outage_at(self, decided_at: float) -> Outage | None:
        return next((each for each in self.outages if each.after < decided_at < each.before), None)
