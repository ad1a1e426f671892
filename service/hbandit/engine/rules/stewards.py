"""Twice a second a replica adds what it has decided to the book, and takes its aims from it."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from time import monotonic
from weakref import WeakKeyDictionary

from hbalgo.rules import Book, Governor, Rule, Steward
from hbalgo.rules.accounts import Standing
from hbalgo.rules.governor import Tally
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.learning.live import LiveModel
from hbandit.engine.learning.log import Gone
from hbandit.engine.rules.lessons import read_lesson
from hbandit.engine.runtime.tasks import Tasks
from hbandit.engine.silence.timing import Timing
from hbandit.refusals import Refusal, unknown_experiment
from hbandit.store import books, experiments
from hbandit.store.database import Database
from hbandit.store.experiments import Head
from hbandit.store.schedule import Schedule

_EXCHANGE_SECONDS, _STALE_SECONDS = 0.5, 2
# Until it has made so many decisions, a replica looks again each time that they have grown by an eighth.
_YOUNG = 2000
# The costs are learned from so many choices a second at most, and from so many at once.
_LESSON_RATE, _LONGEST_LESSON = 100, 5000
_SCAN_SECONDS = 600


class Stewardship:
    """For one list of an experiment's rules."""

    def __init__(self, experiment: Experiment, database: Database, tasks: Tasks) -> None:
        self.experiment, self._database, self._tasks = experiment, database, tasks
        self._steward = Steward(experiment.rules, experiment.problem.dimension)
        self.governor = self._steward.governor
        self._priced = [rule for rule in experiment.rules if rule.metric is not None]
        self._has_budget = any(rule.budget is not None for rule in experiment.rules)
        self._book, self._head, self._now = Book(0), Head(), 0.0
        # With the monotonic times of their first and last decisions.
        self._unrecorded: list[tuple[list[Tally], float, float]] = []
        self._first_at = math.inf
        self._asked = self._asked_before = 0
        self._guided_at = self._asked_at = self._rested_at = -math.inf
        self._lock = asyncio.Lock()
        self._exchanging: asyncio.Task[None] | None = None
        self._studying: asyncio.Task[None] | None = None
        self._scanning: asyncio.Task[None] | None = None

    async def ready(self, decisions: int) -> Governor:
        """For so many that are about to be made."""
        # Only a budget is worth waiting for an exchange that is held up.
        may_go_on = self._lock.locked() and self.governor.guidance.aims and not self._has_budget
        if self._is_stale and not may_go_on:
            async with self._lock:
                if self._is_stale:
                    await self._exchange(patiently=self._asked < _YOUNG)
        return self.counting(decisions)

    def counting(self, decisions: int) -> Governor:
        """What it is told in the next seconds goes into the book."""
        self._asked, self._asked_at = self._asked + decisions, monotonic()
        self._first_at = min(self._first_at, self._asked_at)
        if self._exchanging is None or self._exchanging.done():
            self._exchanging = self._tasks.start(self._keep_exchanging())
        return self.governor

    @property
    def _is_stale(self) -> bool:
        has_grown = self._asked_before * 9 / 8 < self._asked < _YOUNG
        return bool(self._priced) and (has_grown or monotonic() > self._guided_at + _STALE_SECONDS)

    async def _keep_exchanging(self) -> None:
        with suppress(Gone):
            while self._unrecorded or monotonic() < self._asked_at + _STALE_SECONDS:
                await asyncio.sleep(_EXCHANGE_SECONDS)
                async with self._lock:
                    with suppress(Refusal):
                        await self._exchange(patiently=False)

    async def standings(self) -> list[tuple[Standing, float | None]]:
        """Of each rule, with its price."""
        async with self._lock:
            await self._exchange(patiently=not self.governor.guidance.aims)
            return [
                (
                    self._book[rule].standing(rule, self._now, self._silence_counts),
                    self._steward.price(self._book, rule),
                )
                for rule in self.governor.rules
            ]

    async def _exchange(self, patiently: bool) -> None:
        """If `patiently`, it waits for the costs to be learned."""
        started, asked, erased = monotonic(), self._asked, self._head.erased
        await self._meet_book()
        if self._priced:
            if self._head.erased != erased:
                self._steward.forget()
            uncounted = [rule for rule in self._priced if self._book[rule].uncounted_through]
            if uncounted and (self._scanning is None or self._scanning.done()):
                self._scanning = self._tasks.start(self._count_the_past(uncounted))
                await asyncio.wait([self._scanning], timeout=_STALE_SECONDS)
            for _ in range(2 if patiently else 1):
                if self._studying is None or self._studying.done():
                    self._studying = self._tasks.start(self._study())
                if patiently:
                    await asyncio.wait([self._studying], timeout=10)
            self._steward.guide(self._book, self._now, self._heard_at, silence_counts=self._silence_counts)
        self._guided_at, self._asked_before = monotonic() if patiently else started, asked

    async def _meet_book(self) -> None:
        experiment, tallies = self.experiment, self.governor.hand_over()
        if any(tally.count for tally in tallies):
            self._unrecorded.append((tallies, min(self._first_at, self._asked_at), self._asked_at))
        self._first_at = math.inf
        writes = bool(self._unrecorded)
        async with self._database.write() if writes else self._database.read() as transaction:
            if writes:
                await experiments.lock(transaction, experiment.id)
            if (progress := await experiments.progress(transaction, experiment.id)) is None:
                raise Gone
            book = await books.read(transaction, experiment.id, experiment.created_at)
            now = await experiments.now(transaction)
            offset = now - monotonic()
            for each, first, last in self._unrecorded or [(tallies, 0, 0)]:
                self._steward.record(book, each, first + offset, last + offset)
            if writes:
                await books.write(transaction, experiment.id, book)
        self._book, self._head, self._now, self._unrecorded = book, progress[1], now, []

    @property
    def _heard_at(self) -> float:
        return self._head.last_feedback_at or 0.0

    @property
    def _silence_counts(self) -> bool:
        return Timing(self.experiment, Schedule.load(self._head.schedule).habits).counted_as is not None

    async def _study(self) -> None:
        steward = self._steward
        if (stretch := steward.lesson(self._book, self._heard_at)) is None or stretch[0] >= stretch[1]:
            return
        costs, rested = steward.costs, monotonic() - self._rested_at
        most = (
            _LONGEST_LESSON
            if costs.learned < _LONGEST_LESSON
            else min(rested * _LESSON_RATE, _LONGEST_LESSON)
        )
        lesson = await read_lesson(self._database, self.experiment.id, *stretch, int(most))
        self._rested_at = monotonic()
        await asyncio.to_thread(lesson.teach, costs)
        if steward.costs is costs:
            steward.taught(stretch[1])

    async def _count_the_past(self, rules: list[Rule]) -> None:
        """For rules that were added later: how late costs come and then, slowly, what a period has spent."""
        ends = {rule: self._book[rule].uncounted_through or 0 for rule in rules}
        lesson = await read_lesson(self._database, self.experiment.id, 0, max(ends.values()), _LONGEST_LESSON)
        reports = {rule: await asyncio.to_thread(lesson.reports, rule.metric or "") for rule in rules}
        async with self._changing_book() as book:
            for rule in rules:
                for report in (
                    [] if book[rule].reports else [each for each in reports[rule] if each[0]][-1000:]
                ):
                    book[rule].hear(*report)
        for rule, through in ends.items():
            since, spent = rule.period_at(through)[0], 0.0
            if rule.budget is not None:
                async with self._database.read(_SCAN_SECONDS) as transaction:
                    spent = await books.spent(
                        transaction, self.experiment.id, rule.metric or "", since, through
                    )
            async with self._changing_book() as book:
                if book[rule].uncounted_through == through:
                    book[rule].uncounted_through = None
                    book.charge(rule, spent, since, None)

    @asynccontextmanager
    async def _changing_book(self) -> AsyncIterator[Book]:
        experiment = self.experiment
        async with self._database.write() as transaction:
            if await experiments.lock(transaction, experiment.id) is None:
                raise unknown_experiment(experiment.name)
            yield (book := await books.read(transaction, experiment.id, experiment.created_at))
            await books.write(transaction, experiment.id, book)
        self._book = book


class Stewards:
    def __init__(self, database: Database, tasks: Tasks) -> None:
        self._database, self._tasks = database, tasks
        self._kept: WeakKeyDictionary[LiveModel, Stewardship] = WeakKeyDictionary()

    def of(self, model: LiveModel, experiment: Experiment) -> Stewardship:
        kept = self._kept.get(model)
        if kept is None or (kept.experiment is not experiment and kept.experiment.rules != experiment.rules):
            kept = self._kept[model] = Stewardship(experiment, self._database, self._tasks)
        kept.experiment = experiment
        return kept
