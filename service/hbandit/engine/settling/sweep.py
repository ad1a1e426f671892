"""One look at an experiment: find what has come due, and have it learned.

All is read without the lock. It is stored under the lock, unless the rules or another replica have moved on.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from hbandit.engine.learning.live import LiveModel
from hbandit.engine.learning.log import Gone, read_head
from hbandit.engine.learning.models import Models
from hbandit.engine.runtime.portion import Portion
from hbandit.engine.settling.ledger import Ledger
from hbandit.engine.settling.sizing import most_decisions, most_observations, whole_portion
from hbandit.engine.silence import pace
from hbandit.engine.silence.outages import Moment, add_moments, caught_up
from hbandit.engine.silence.survey import PAGE, overdue, survey
from hbandit.engine.silence.timing import Timing
from hbandit.store import decisions, experiments, traces
from hbandit.store.database import Database
from hbandit.store.decisions import GRACE_SECONDS
from hbandit.store.experiments import Head
from hbandit.store.schedule import Outage, Schedule
from hbandit.store.traces import Trace

# An experiment with fewer decisions a second than this, all of them answered, is left alone for a while.
_QUIET_RATE, _REST_SECONDS = 2, 5


class Sweep:
    """It works on its own copy of the schedule; `_stored` is what the database had when last seen."""

    def __init__(self, database: Database, models: Models, model: LiveModel, portion: Portion) -> None:
        self._database, self._models, self._model, self._portion = database, models, model, portion
        self._experiment = model.experiment
        self._schedule = self._stored = Schedule()
        self._now = 0.0
        self._first_page: tuple[float, list[Trace]] | None = None
        self._has_more = False

    async def run(self, calm_seconds: float) -> bool:
        """True if there may be more to do. `calm_seconds` is how long feedback has got through."""
        async with self._database.read() as transaction:
            if (current := await read_head(transaction, self._experiment)) is None:
                raise Gone
            self._now = now = await experiments.now(transaction)
        self._experiment, head = current
        if head.look_at is None or head.look_at > now:
            return False
        self._stored = Schedule.load(head.schedule)
        self._schedule = schedule = Schedule.load(head.schedule)
        if self._experiment.is_swept:
            if pace.wants_survey(schedule, now):
                await self._survey()
            timing = self._timing
            is_calm = calm_seconds >= min(GRACE_SECONDS, timing.due_seconds)
            if schedule.habits is not None and is_calm and not pace.is_resuming(schedule, timing, now):
                await self._find_due(now - timing.due_seconds)
        if not await self._settle_due():
            return True
        # What is due comes first, so that a long redo does not keep the policy from today's choices.
        if self._schedule.redo and self._schedule.settled_through == self._schedule.due_through:
            return not await self._settle_again(*self._schedule.redo) or self._is_behind
        return self._is_behind

    @property
    def _is_behind(self) -> bool:
        return self._has_more or self._schedule.is_behind

    @property
    def _timing(self) -> Timing:
        return Timing(self._experiment, self._schedule.habits, self._schedule.expects_zeros)

    async def _survey(self) -> None:
        schedule, before = self._schedule, self._timing
        found = await survey(self._database, self._experiment, schedule, self._now)
        schedule.habits = found.habits
        schedule.surveyed_at, schedule.surveyed_reports, schedule.surprises = self._now, schedule.reports, 0.0
        schedule.answered_through = max(schedule.answered_through, found.answered_through)
        after = self._timing
        if after.counts_otherwise_than(before) and schedule.due_through:
            schedule.settle_again(0.0, schedule.due_through)
        if after.on_arrival and not before.on_arrival:
            schedule.settle_again(schedule.settled_through, self._now)

    async def _find_due(self, until: float) -> None:
        """Move `due_through` on, to `until` at most."""
        schedule = self._schedule
        through = after = start = schedule.due_through
        moments: list[Moment] = []
        outages: list[Outage] = []
        while through == start < schedule.answered_through and (page := await self._page(after, until)):
            through, outages = caught_up(add_moments(moments, page), start)
            after, self._has_more = page[-1].decided_at, through > start and len(page) >= PAGE
        ended_by = self._now - self._experiment.feedback.window_seconds
        if through < ended_by and not self._has_more:
            is_in_doubt = any(moment.answered and moment.time > through for moment in moments)
            if is_in_doubt and await self._last_decided_at() <= ended_by:
                (through, outages), is_in_doubt = caught_up(moments, start, is_over=True), False
            # What no later feedback vouches for is due at its window's end, unless the sender has stopped.
            last = min(through, schedule.answered_through)
            if not (
                is_in_doubt
                or await overdue(self._database, self._experiment.id, schedule.habits, last, until)
            ):
                through = max(through, ended_by)
        schedule.due_through, schedule.outages = through, schedule.outages + outages

    async def _last_decided_at(self) -> float:
        async with self._database.read() as transaction:
            return await traces.last_decided_at(transaction, self._experiment.id) or 0.0

    async def _page(self, after: float, through: float) -> list[Trace]:
        """Finding what is due and settling it mostly need the same page, so the first is kept."""
        if self._first_page is not None and self._first_page[0] == after:
            return [trace for trace in self._first_page[1] if trace.decided_at <= through]
        async with self._database.read() as transaction:
            page = await traces.page(transaction, self._experiment.id, after, through, PAGE)
        self._first_page = self._first_page or (after, page)
        return page

    async def _settle_due(self) -> bool:
        schedule, after = self._schedule, self._schedule.settled_through
        page = await self._page(after, schedule.due_through) if after < schedule.due_through else []
        through = page[-1].decided_at if len(page) >= PAGE else schedule.due_through
        heard = [trace for trace in page if schedule.outage_at(trace.decided_at) is None]
        choices = sum(len(trace.arms) for trace in heard)
        silent = choices - sum(len(trace.answered) for trace in heard)
        pace.note_silence(schedule, silent, choices)
        wanted = _ids(trace for trace in page if not trace.answered <= trace.observed)
        if self._timing.counted_as is not None:
            wanted |= _ids(trace for trace in heard if len(trace.observed) < len(trace.arms))
        if after and not (wanted or silent) and 0 < len(page) < _QUIET_RATE * (through - after):
            schedule.rests_until = self._now + _REST_SECONDS
        ids = [trace.decision_id for trace in page if trace.decision_id in wanted]
        return await self._store(ids, settled_through=through)

    async def _settle_again(self, after: float, through: float) -> bool:
        self._first_page = None
        page = await self._page(after, through)
        rest = (page[-1].decided_at, through) if len(page) >= PAGE else None
        return await self._store([trace.decision_id for trace in page], anew=True, redo=rest)

    async def _store(self, ids: list[str], anew: bool = False, **progress: Any) -> bool:
        """Settle decisions, a portion in each transaction, and then store the `progress`. False if stale."""
        while True:
            with self._portion.next() as most_bytes:
                async with self._database.write(background=True) as transaction:
                    experiment, head = await self._model.lock(transaction)
                    if experiment.stamp != self._experiment.stamp or not self._merge(head):
                        return False
                    some = ids[: most_decisions(most_bytes)]
                    briefs = await decisions.by_ids(transaction, experiment.id, some, briefly=True)
                    left = [briefs[key] for key in some if key in briefs]
                    decided = await whole_portion(transaction, experiment.id, left, most_bytes)
                    ledger = await Ledger.open(transaction, experiment, decided, head)
                    ids[: len(some)] = [
                        each.decision_id
                        for each in left
                        if (decision := decided.get(each.decision_id)) is None
                        or not ledger.settle(decision, most_observations(each, most_bytes), anew)
                    ]
                    if not ids:
                        self._finish(head, progress)
                    appended = await ledger.store(transaction)
            await self._models.committed(self._model, head, appended)
            if not ids:
                return True

    def _merge(self, head: Head) -> bool:
        """Put its findings in the head, beside what feedback has noted meanwhile. False if they are stale."""
        own, seen, stored = self._schedule, self._stored, Schedule.load(head.schedule)
        if _progress(stored) != _progress(seen):
            return False
        own.reports, own.resumed_at = stored.reports, stored.resumed_at
        own.answered_through = max(own.answered_through, stored.answered_through)
        own.surprises = max(0.0, own.surprises + stored.surprises - seen.surprises)
        own.outages = stored.outages + own.outages[len(seen.outages) :]
        own.arrived = None
        # The pages that it has read may lack decisions that arrived meanwhile.
        if stored.arrived and stored.arrived != seen.arrived and stored.arrived[0] <= own.due_through:
            own.note_arrivals([stored.arrived[0], own.due_through], self._now)
        head.schedule = own.dump()
        self._stored = Schedule.load(head.schedule)
        return True

    def _finish(self, head: Head, progress: Mapping[str, Any]) -> None:
        self._schedule = schedule = replace(self._schedule, **progress)
        head.schedule = schedule.dump()
        self._stored = Schedule.load(head.schedule)
        if self._is_behind:
            head.look_at = self._now
        else:
            is_swept = self._experiment.is_swept
            head.look_at = pace.next_look(schedule, head, self._timing, self._now) if is_swept else None


def _progress(schedule: Schedule) -> object:
    return schedule.surveyed_at, schedule.due_through, schedule.settled_through, schedule.redo


def _ids(some: Iterable[Trace]) -> set[str]:
    return {trace.decision_id for trace in some}
