"""Storing a snapshot, and removing those that it makes needless."""

import asyncio
from collections.abc import Callable

from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.learning.log import read_head
from hbandit.engine.learning.model import Taken
from hbandit.engine.learning.shelf import Shelf
from hbandit.engine.runtime.tasks import Tasks
from hbandit.store import corrections, experiments, observations, snapshots
from hbandit.store.database import Database, Transaction
from hbandit.store.experiments import Head
from hbandit.store.snapshots import Entry, ModelName, SnapshotRow


class Saver:
    """Stores one snapshot at a time. If they come faster than that, only the newest waits in `unsaved`."""

    def __init__(
        self, database: Database, tasks: Tasks, wanted: Callable[[Experiment, Head], ModelName]
    ) -> None:
        self.unsaved: Taken | None = None
        self._database = database
        self._tasks = tasks
        self._wanted = wanted
        self._saving: asyncio.Task[None] | None = None

    def start(self, experiment: Experiment) -> None:
        if self.unsaved is not None and (self._saving is None or self._saving.done()):
            self._saving = self._tasks.start(self.save(experiment))

    async def save(self, experiment: Experiment) -> None:
        while self.unsaved is not None:
            taken, self.unsaved = self.unsaved, None
            row = await asyncio.to_thread(taken.packed)
            async with self._database.write(background=True) as transaction:
                # The arrays go first, so that feedback does not wait for them.
                if not await add_snapshot(transaction, experiment.id, taken.entry, row):
                    continue
                await experiments.lock(transaction, experiment.id)
                if (current := await read_head(transaction, experiment)) is not None:
                    await tidy_snapshots(
                        transaction, experiment.id, current[1], taken.entry, self._wanted(*current)
                    )


async def add_snapshot(transaction: Transaction, experiment_id: int, entry: Entry, row: SnapshotRow) -> bool:
    """False if the log has been replaced since, as by a restore. Follow it with `tidy_snapshots`."""
    last = await observations.briefly_between(transaction, experiment_id, row.position - 1, row.position, 1)
    if not last or last[0].checksum != row.log_checksum:
        return False
    await snapshots.add(transaction, experiment_id, entry, row)
    return True


async def tidy_snapshots(
    transaction: Transaction, experiment_id: int, head: Head, added: Entry, wanted: ModelName
) -> None:
    """Under the experiment's lock, so that no correction can miss the snapshot that was just added."""
    if added.model.corrected != head.corrected:
        first = await corrections.first_changed(transaction, experiment_id, added.model.corrected)
        # A number past the head's is that of a correction which a restore has undone.
        if added.model.corrected > head.corrected or (first is not None and first <= added.position):
            await snapshots.mark(transaction, experiment_id, added, outdated=True)
    entries = (await snapshots.entries(transaction, experiment_id))[experiment_id]
    for place, entry in enumerate(entries):
        if added.served and not entry.served and entry[:3] == added[:3]:
            await snapshots.mark(transaction, experiment_id, added, served=True)
            entries[place] = entry._replace(served=True)
    # A later version's snapshot is left to that version.
    ours = (
        entry for entry in entries if entry.model.policy != added.model.policy or entry.format <= added.format
    )
    shelf = Shelf(ours, added.kind, wanted, head)
    await snapshots.discard(transaction, experiment_id, *shelf.surplus())
