"""Choosing the snapshot that a follower should go on from, and making a model of it."""

import logging
from collections.abc import Callable
from typing import Any, NamedTuple

from hbandit import metrics
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.learning.model import L, Model
from hbandit.engine.learning.shelf import Shelf
from hbandit.refusals import Unavailable
from hbandit.store import snapshots
from hbandit.store.database import Database, Transaction
from hbandit.store.experiments import Head
from hbandit.store.snapshots import Entry, Kind, ModelName, SnapshotRow

logger = logging.getLogger(__name__)

# Fewer rows are quicker to learn than a snapshot is to load.
_WORTH_SKIPPING = 100


class Start(NamedTuple):
    """A model to load: from a snapshot or, with none, one that has learned nothing."""

    name: ModelName
    snapshot: tuple[Entry, SnapshotRow] | None = None


class Loader:
    def __init__(self, experiment: Experiment, kind: Kind, serves: bool) -> None:
        self._experiment_id = experiment.id
        self._name = experiment.name
        self._kind = kind
        self._serves = serves
        self._unreadable: set[tuple[ModelName, int, int]] = set()

    async def better_start(
        self, transaction: Transaction, wanted: ModelName, head: Head, model: Model[Any] | None, target: int
    ) -> Start | None:
        """None if `model` had better go on as it is."""
        # A rebuild gives way to another policy at once, but never to another correction.
        if model is not None and not self._serves and model.name.policy != wanted.policy:
            model = None
        least = (
            0
            if model is None
            else model.reached[0] + (_WORTH_SKIPPING if model.reached[0] >= head.base else 1)
        )
        if least > target:
            return None
        stored = (await snapshots.entries(transaction, self._experiment_id))[self._experiment_id]
        within = [each for each in stored if each.kind == self._kind and least <= each.position <= target]
        shelf = Shelf(
            (each for each in within if _identity(each) not in self._unreadable), self._kind, wanted, head
        )
        if model is not None:
            entry = shelf.improving_on(model.name)
        else:
            entry = shelf.start if self._serves else shelf.improving_on(wanted)
        if entry is not None:
            return Start(
                shelf.name_of(entry), (entry, await snapshots.read(transaction, self._experiment_id, entry))
            )
        if model is None and head.base and within:
            raise Unavailable(
                "upgrade_needed",
                "retention has pruned the log, and this version cannot read its snapshots; upgrade it",
            )
        return Start(wanted) if model is None else None

    def load(self, start: Start, new_learner: Callable[[ModelName], L]) -> Model[L] | None:
        """None if the snapshot is damaged or cannot be read. It blocks."""
        if start.snapshot is None:
            return Model(start.name, new_learner(start.name))
        entry, row = start.snapshot
        if (snapshot := row.unpack()) is None:
            return None
        try:
            learner = new_learner(start.name)
            learner.restore(snapshot)
        except Exception as error:
            self._unreadable.add(_identity(entry))
            where = {"experiment": self._name, "position": entry.position, "cause": str(error)}
            logger.warning("a snapshot cannot be read; using the log", extra=where)
            return None
        return Model(start.name, learner, (row.position, row.log_checksum), entry.learned)

    async def discard_if_damaged(self, database: Database, failed: Start) -> None:
        """One that merely cannot be read may be a later version's, and stays."""
        if failed.snapshot is not None and _identity(entry := failed.snapshot[0]) not in self._unreadable:
            metrics.DAMAGED_SNAPSHOTS.inc()
            where = {"experiment": self._name, "position": entry.position}
            logger.warning("a snapshot is damaged; rebuilding it from the log", extra=where)
            async with database.write() as transaction:
                await snapshots.discard(transaction, self._experiment_id, entry)


def _identity(entry: Entry) -> tuple[ModelName, int, int]:
    return entry.model, entry.position, entry.format
