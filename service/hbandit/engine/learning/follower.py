"""State that is a function of an experiment's log: a snapshot, then the log's tail."""

import asyncio
import logging
import math
from abc import ABC, abstractmethod
from enum import Enum, auto
from time import monotonic, perf_counter, thread_time
from typing import ClassVar, Generic, NamedTuple

from hbandit import metrics
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.learning.loading import Loader, Start
from hbandit.engine.learning.log import Gone, Page, Prepared, read_head, read_page
from hbandit.engine.learning.model import L, Model
from hbandit.engine.learning.saving import Saver
from hbandit.engine.runtime.pacer import Budget, Pacer
from hbandit.engine.runtime.tasks import Tasks
from hbandit.refusals import Unavailable
from hbandit.store.database import Database
from hbandit.store.experiments import Head
from hbandit.store.observations import ObservationRow
from hbandit.store.snapshots import Kind, ModelName

logger = logging.getLogger(__name__)

# A backlog this long, from an import or a long freeze, is learned while the old state goes on serving.
_LONG_BACKLOG = 20_000
PATIENCE_SECONDS = 10
_RETRY_FAULT_SECONDS = 600
_RUN_SECONDS, _RUN_ROWS = 0.0002, 100


class Surroundings(NamedTuple):
    """What a replica's followers share."""

    database: Database
    tasks: Tasks
    budget: Budget
    prepared: Prepared


class Fault(NamedTuple):
    """The learner of `model` raised at the observation `position`, so it stays just before that."""

    model: ModelName
    position: int
    at: float


class Phase(Enum):
    """Where a follower stands. A gap, a wrong checksum or a fault takes it back to `EMPTY`."""

    # It has no model.
    EMPTY = auto()
    # It has a model that has not yet been at the end of the log, and so must not serve.
    REPLAYING = auto()
    # It was at the end of the log at `checked_at`.
    FOLLOWING = auto()
    # It was, and now serves while it learns a long backlog.
    FAR_BEHIND = auto()
    # The experiment was deleted. This is final.
    GONE = auto()


class Follower(ABC, Generic[L]):
    """Applies only position + 1, checks the running checksum, and reloads on a gap or a mismatch.

    It reads the log with the corrections that its model is named for, however many come later.

    Attributes:
        model: exists once `catch_up` has returned. Touch its learner only through `pacer`.
        checked_at: when it last began a check that found it at the end of the log.
        was_costly: it has taken a snapshot early, because these observations are slow to replay.
    """

    kind: ClassVar[Kind]
    snapshot_interval: ClassVar[int]
    model: Model[L]

    def __init__(
        self,
        experiment: Experiment,
        surroundings: Surroundings,
        *,
        serves: bool = True,
        until: float = math.inf,
    ) -> None:
        """One that does not serve is in no hurry, starts only from a current snapshot, and may stop short."""
        self.experiment = experiment
        self.pacer = Pacer(None if serves else surroundings.budget)
        self.checked_at = -math.inf
        self.was_costly = False
        self.fault: Fault | None = None
        self._phase = Phase.EMPTY
        self._surroundings = surroundings
        self._serves = serves
        self._until = until
        self._broke_at: int | None = None
        self._loader = Loader(experiment, self.kind, serves)
        self._step: asyncio.Task[None] | None = None
        self._saver = Saver(surroundings.database, surroundings.tasks, self.wanted)

    @property
    def learner(self) -> L:
        return self.model.learner

    @property
    def loaded(self) -> bool:
        return self._phase not in (Phase.EMPTY, Phase.GONE)

    @property
    def gone(self) -> bool:
        return self._phase is Phase.GONE

    def retire(self) -> None:
        self._enter(Phase.GONE)

    def _enter(self, phase: Phase, checked_at: float = -math.inf) -> None:
        if not self.gone:
            self._phase, self.checked_at = phase, checked_at

    @property
    def position(self) -> int:
        """The last observation that it has passed."""
        return self.model.reached[0] if self.loaded else 0

    @classmethod
    @abstractmethod
    def wanted(cls, experiment: Experiment, head: Head) -> ModelName:
        """The model that the experiment should have now."""

    @abstractmethod
    def _new_learner(self, name: ModelName) -> L: ...

    @abstractmethod
    def _update(self, page: Page, row: ObservationRow) -> bool:
        """False if the row does not count as learned."""

    @abstractmethod
    def _target(self, head: Head) -> int:
        """The position to follow the log to."""

    def _next_is_slow(self) -> bool:
        """Whether the next row would hold up the event loop."""
        return False

    def notice(self, head: Head) -> None:
        """Called with each head that this replica reads or commits, while there is a model."""

    async def catch_up(self, since: float) -> None:
        """Wait until all that was committed at the monotonic time `since` is applied."""
        deadline, began_at = monotonic() + PATIENCE_SECONDS, self.position
        while not (self._has_checked(since) or self._phase is Phase.FAR_BEHIND):
            if await self._await_step(deadline):
                continue
            if not (self._may_serve_behind and self.position > began_at):
                raise Unavailable(
                    "loading", "the experiment is still being loaded from its log; retry shortly"
                )
            # The backlog has proved longer than `_is_long` foresaw.
            self._enter(Phase.FAR_BEHIND, self.checked_at)

    async def finish(self) -> None:
        """Follow the log to its end, however long that takes."""
        since = monotonic()
        while not self._has_checked(since):
            await self._await_step(math.inf)

    def _has_checked(self, since: float) -> bool:
        return self.loaded and self.checked_at >= since

    async def _await_step(self, deadline: float) -> bool:
        step = self.refresh()
        await asyncio.wait([step], timeout=None if deadline == math.inf else deadline - monotonic())
        if self.gone:
            raise Gone
        if step.done():
            step.result()
        return step.done()

    def refresh(self) -> asyncio.Task[None]:
        """Follow the log to its end in the background. Returns the step in progress."""
        if self._step is None:
            self._step = self._surroundings.tasks.start(self._take_step())
        return self._step

    async def apply(self, page: Page, corrected: int) -> None:
        """Learn those rows that continue the log as this follower knows it.

        `corrected` is the last correction that the page knows of.
        """

        def learn(start: int) -> None:
            is_next = self.loaded and self.model.reached[0] + 1 == page.rows[start].position
            if is_next and self.model.name.corrected <= corrected:
                self._learn(page, start)

        await self.pacer.map(learn, range(len(page.rows)), heavy=page.heavy, next_is_slow=self._next_is_slow)
        self._saver.start(self.experiment)

    def _learn(self, page: Page, start: int) -> None:
        """The row at `start`, and as many after it as take a moment: reading the CPU's clock is slow."""
        model, started, deadline = self.model, thread_time(), perf_counter() + _RUN_SECONDS
        before, interval = model.reached[0], self.snapshot_interval
        most = max(0, int(min(self._limit - before, interval - before % interval, _RUN_ROWS)))
        for at, row in enumerate(page.rows[start : start + most]):
            if row.position != model.reached[0] + 1:
                break
            if not ((at and page.is_fresh) or row.follows(model.reached[1])):
                self._enter(Phase.EMPTY)
                return
            try:
                model.learned += self._update(page, row)
            except Exception:
                # A state changed half-way must be neither served nor saved.
                self._enter(Phase.EMPTY)
                self.fault = Fault(model.name, row.position, monotonic())
                self.report_fault("update")
                return
            model.reached = row.position, row.checksum
            if row.arm_set in page.ready:
                model.cost.add_arm_set(row.arm_set, page.ready[row.arm_set].json_bytes)
            if perf_counter() > deadline or self._next_is_slow():
                break
        if (position := model.reached[0]) == before:
            return
        model.cost.rows += position - before
        model.cost.seconds += thread_time() - started
        # Mostly at fixed positions, so that replicas write the same snapshot and all but one are dropped.
        if position % interval == 0 or model.cost.is_high:
            self.was_costly |= model.cost.is_high
            self._take_snapshot(self._serves)

    def _take_snapshot(self, served: bool) -> None:
        try:
            self._saver.unsaved = self.model.take_snapshot(self.kind, served)
        except Exception:
            self.model.cost.seconds = 0
            self.report_fault("snapshot")

    def report_fault(self, step: str) -> None:
        """Call while handling what the learner raised."""
        metrics.POLICY_FAULTS.labels(step).inc()
        logger.exception(f"the {self.kind} failed", extra={"experiment": self.experiment.name, "step": step})

    @property
    def _limit(self) -> float:
        return self._until if self.fault is None else min(self._until, self.fault.position - 1)

    async def _take_step(self) -> None:
        try:
            finished = self.gone or await self._advance()
        finally:
            self._step = None
        # One that does not serve is stepped by whoever waits for it.
        if not finished and self._serves:
            self.refresh()

    async def _advance(self) -> bool:
        """Load a snapshot or apply one page. True if nothing is left to do."""
        # Taken before the read: feedback on this replica may move these while it runs.
        started, model = monotonic(), self.model if self.loaded else None
        position, checksum = model.reached if model else (0, 0)
        if self.fault is not None and started > self.fault.at + _RETRY_FAULT_SECONDS:
            self.fault = None
        page = None
        async with self._surroundings.database.read() as transaction:
            if (current := await read_head(transaction, self.experiment)) is None:
                self.retire()
                return True
            self.experiment, head = current
            target = int(min(self._target(head), self._limit))
            start = await self._loader.better_start(
                transaction, self.wanted(self.experiment, head), head, model, target
            )
            if model is not None and start is None and position < target:
                page = await read_page(
                    transaction,
                    self.experiment.id,
                    position,
                    target,
                    model.name.corrected,
                    prepared=self._surroundings.prepared,
                )

        if start is not None:
            await self._load(start)
            return False
        assert model is not None
        self.notice(head)
        if page is not None:
            if self._may_serve_behind and self._is_long(target - position):
                self._enter(Phase.FAR_BEHIND, self.checked_at)
            await self.apply(page, model.name.corrected)
            intact = self.loaded and self.position > position
        else:
            intact = position == target and (position < head.position or checksum == head.checksum)
        if self.gone or model is not self.model or (self.fault is not None and self.fault.at >= started):
            return False
        if not intact:
            self._start_again()
            return False
        if self.position < target:
            return False
        if self.loaded:
            self._enter(Phase.FOLLOWING, started)
        self._broke_at = None
        return True

    @property
    def _may_serve_behind(self) -> bool:
        return self._serves and self._phase in (Phase.FOLLOWING, Phase.FAR_BEHIND)

    def _is_long(self, backlog: int) -> bool:
        cost = self.model.cost
        return backlog > _LONG_BACKLOG or backlog * cost.seconds > PATIENCE_SECONDS * max(cost.rows, 10)

    def _start_again(self) -> None:
        position = self.model.reached[0]
        self._enter(Phase.EMPTY)
        where = {"experiment": self.experiment.name, "position": position}
        if self._broke_at == position:
            logger.error("the observation log is damaged", extra=where)
            raise Unavailable(
                "log_damaged",
                f"the log is damaged after observation {position}; restore the database from a backup",
            )
        self._broke_at = position
        logger.warning("the log differs from what was learned; reloading", extra=where)

    async def _load(self, start: Start) -> None:
        def load() -> bool:
            if (model := self._loader.load(start, self._new_learner)) is not None:
                self._install(model)
            return model is not None

        if not await self.pacer.in_thread(load):
            await self._loader.discard_if_damaged(self._surroundings.database, start)

    def _install(self, model: Model[L]) -> None:
        """Only through `pacer`."""
        if self.fault is not None and self.fault.model != model.name:
            self.fault = None
        self.model = model
        if self._phase is Phase.EMPTY:
            self._enter(Phase.REPLAYING)
