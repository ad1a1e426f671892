"""State that is a function of an experiment's log: its newest snapshot, then the log's tail."""

import asyncio
import logging
import math
from abc import ABC, abstractmethod
from time import monotonic
from typing import ClassVar, Generic, Protocol, TypeVar

from hbalgo import Observation, Snapshot, UnknownSnapshotFormat
from hbandit import metrics
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.learning.log import Gone, Page, read_page
from hbandit.engine.runtime.pacer import Pacer
from hbandit.engine.runtime.tasks import Tasks
from hbandit.refusals import Unavailable
from hbandit.store import experiments, observations, snapshots
from hbandit.store.database import Database, Transaction
from hbandit.store.experiments import Head
from hbandit.store.observations import ObservationRow
from hbandit.store.snapshots import Kind, SnapshotRow

logger = logging.getLogger(__name__)

# A backlog this long, from an import or a long freeze, is learned while the old state goes on serving.
_LONG_BACKLOG = 20_000
_PATIENCE_SECONDS = 10


class Learner(Protocol):
    def snapshot(self) -> Snapshot: ...
    def restore(self, snapshot: Snapshot) -> None: ...


L = TypeVar("L", bound=Learner)


class Follower(ABC, Generic[L]):
    """Applies only position + 1, checks the running checksum, and reloads on a gap or a mismatch.

    Attributes:
        learner: exists once `catch_up` has returned. Touch it only through `pacer`.
        checked_at: when it last began a check that found it at the end of the log.
    """

    kind: ClassVar[Kind]
    snapshot_interval: ClassVar[int]
    learner: L

    def __init__(self, experiment: Experiment, database: Database, tasks: Tasks) -> None:
        self.experiment = experiment
        self.pacer = Pacer()
        self.checked_at = -math.inf
        self.loaded = False
        self.far_behind = False
        self.gone = False
        self._database = database
        self._tasks = tasks
        # Position and checksum, as one value because a thread may set it.
        self._reached = (0, 0)
        self._broke_at: int | None = None
        self._step: asyncio.Task[None] | None = None
        self._unsaved: tuple[Snapshot, int, int] | None = None
        self._saving: asyncio.Task[None] | None = None

    @property
    def position(self) -> int:
        """How many observations the learner has seen."""
        return self._reached[0]

    @abstractmethod
    def _new_learner(self) -> L: ...

    @abstractmethod
    def _update(self, observation: Observation, row: ObservationRow) -> None: ...

    @abstractmethod
    def _target(self, head: Head) -> int:
        """The position to follow the log to."""

    async def catch_up(self, since: float) -> None:
        """Wait until all that was committed at the monotonic time `since` is applied."""
        deadline = monotonic() + _PATIENCE_SECONDS
        while not (self.loaded and (self.checked_at >= since or self.far_behind)):
            step = self.refresh()
            await asyncio.wait([step], timeout=deadline - monotonic())
            if self.gone:
                raise Gone
            if not step.done():
                raise Unavailable(
                    "loading", "the experiment is still being loaded from its log; retry shortly"
                )
            step.result()

    async def reach(self, position: int) -> None:
        """Catch up and, for a while, wait also for a long backlog, through which an old state would serve."""
        deadline = monotonic() + _PATIENCE_SECONDS
        await self.catch_up(monotonic())
        while self.position < position and not self.gone and monotonic() < deadline:
            step = self.refresh()
            if (await asyncio.wait([step], timeout=deadline - monotonic()))[0]:
                step.result()

    def refresh(self) -> asyncio.Task[None]:
        """Follow the log to its end in the background. Returns the step in progress."""
        if self._step is None:
            self._step = self._tasks.start(self._take_step())
        return self._step

    async def apply(self, page: Page) -> None:
        """Learn those rows that continue the log as this follower knows it."""

        def learn(row: ObservationRow) -> None:
            if not self.loaded or row.position != self.position + 1:
                return
            if row.checksum_after(self._reached[1]) != row.checksum:
                self.loaded, self.checked_at = False, -math.inf
                return
            try:
                self._update(page.observation(row), row)
            except Exception:
                # A state changed half-way must be neither served nor saved.
                self.loaded, self.checked_at = False, -math.inf
                raise
            self._reached = row.position, row.checksum
            # At fixed positions, so that replicas write the same snapshot and all but one are dropped.
            if row.position % self.snapshot_interval == 0:
                self._unsaved = self.learner.snapshot(), row.position, row.checksum

        await self.pacer.map(learn, page.rows, heavy=page.heavy)
        if self._unsaved is not None and (self._saving is None or self._saving.done()):
            self._saving = self._tasks.start(self._save())

    async def _take_step(self) -> None:
        try:
            finished = await self._advance()
        finally:
            self._step = None
        if not finished:
            self.refresh()

    async def _advance(self) -> bool:
        """Load a snapshot or apply one page. True if nothing is left to do."""
        # Taken before the read: feedback on this replica may move both while it runs.
        started, loaded = monotonic(), self.loaded
        position, checksum = self._reached if loaded else (0, 0)
        snapshot, page = None, None
        async with self._database.read() as transaction:
            if (head := await self._read_head(transaction)) is None:
                self.gone = True
                return True
            target = self._target(head)
            if not loaded or target - position > 2 * self.snapshot_interval:
                snapshot = await snapshots.newest(transaction, self.experiment.id, self.kind, position)
            if loaded and snapshot is None and position < target:
                page = await read_page(transaction, self.experiment.id, position, target)

        if snapshot is not None or not loaded:
            await self._load(snapshot)
            return False
        if page is not None:
            self.far_behind |= target - position > _LONG_BACKLOG and self.checked_at > -math.inf
            await self.apply(page)
            intact = self.loaded and self.position > position
        else:
            intact = position == target and (position < head.position or checksum == head.checksum)
        if not intact:
            self._start_again()
            return False
        if self.position < target:
            return False
        self.checked_at, self.far_behind, self._broke_at = started, False, None
        return True

    async def _read_head(self, transaction: Transaction) -> Head | None:
        progress = await experiments.progress(transaction, self.experiment.id)
        if progress is None:
            return None
        stamp, head = progress
        if stamp != self.experiment.stamp:
            row = await experiments.by_id(transaction, self.experiment.id)
            assert row is not None
            self.experiment = Experiment(row)
        return head

    def _start_again(self) -> None:
        self.loaded, self.far_behind, self.checked_at = False, False, -math.inf
        where = {"experiment": self.experiment.name, "position": self.position}
        if self._broke_at == self.position:
            logger.error("the observation log is damaged", extra=where)
            raise Unavailable(
                "log_damaged",
                f"the log is damaged after observation {self.position}; restore the database from a backup",
            )
        self._broke_at = self.position
        logger.warning("the log differs from what was learned; reloading", extra=where)

    async def _load(self, row: SnapshotRow | None) -> None:
        def load() -> bool:
            learner = self._new_learner()
            if row is not None:
                if (snapshot := row.unpack()) is None:
                    return False
                learner.restore(snapshot)
            self.learner = learner
            self._reached = (0, 0) if row is None else (row.position, row.log_checksum)
            self.loaded = True
            return True

        try:
            intact = await self.pacer.in_thread(load)
        except UnknownSnapshotFormat as error:
            raise Unavailable("upgrade_needed", str(error)) from error
        if row is not None and not intact:
            metrics.DAMAGED_SNAPSHOTS.inc()
            where = {"experiment": self.experiment.name, "position": row.position}
            logger.warning("a snapshot is damaged; rebuilding it from the log", extra=where)
            async with self._database.write() as transaction:
                await snapshots.discard(transaction, self.experiment.id, self.kind, row.position)

    async def _save(self) -> None:
        while self._unsaved is not None:
            unsaved, self._unsaved = self._unsaved, None
            row = await asyncio.to_thread(SnapshotRow.pack, *unsaved)
            async with self._database.write() as transaction:
                # Not if the log has been replaced since, as by a restore.
                last = await observations.between(
                    transaction, self.experiment.id, row.position - 1, row.position, 1
                )
                if last and last[0].checksum == row.log_checksum:
                    await snapshots.add(transaction, self.experiment.id, self.kind, row)
