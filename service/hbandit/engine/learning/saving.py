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
from hbandit.store.snapshots import Entry, Kind, ModelName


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
                if not await may_store(transaction, experiment.id, taken):
                    continue
                # The arrays go first, so that feedback does not wait for them.
                is_new = await snapshots.add(transaction, experiment.id, taken.entry, row)
                await experiments.lock(transaction, experiment.id)
                if (current := await read_head(transaction, experiment)) is None:
                    continue
                # Under the lock, so that no correction can miss it.
                if is_new and await lacks_correction(transaction, experiment.id, current[1], taken.entry):
                    await snapshots.mark(transaction, experiment.id, taken.entry, outdated=True)
                await tidy_snapshots(
                    transaction, experiment.id, current[1], taken.entry, self._wanted(*current)
                )


async def may_store(transaction: Transaction, experiment_id: int, taken: Taken) -> bool:
    """Not if the log has been replaced since, as by a restore, or if it could bring an erased unit back."""
    entry = taken.entry
    last = await observations.briefly_between(
        transaction, experiment_id, entry.position - 1, entry.position, 1
    )
    progress = await experiments.progress(transaction, experiment_id)
    if progress is None or not last or last[0].checksum != taken.log_checksum:
        return False
    head = progress[1]
    if entry.model.corrected >= head.erased or not await lacks_correction(
        transaction, experiment_id, head, entry
    ):
        return True
    # While erasures keep coming, each rebuild lacks the latest, and must still replace what lacks more.
    return any(
        stored.outdated and stored.model.corrected < entry.model.corrected
        for stored in await _of_kind(transaction, experiment_id, entry.kind)
    )


async def lacks_correction(transaction: Transaction, experiment_id: int, head: Head, entry: Entry) -> bool:
    """Whether a correction that its model does not have may have changed what the snapshot covers."""
    corrected = entry.model.corrected
    if corrected >= head.corrected:
        # A number past the head's is that of a correction which a restore has undone.
        return corrected > head.corrected
    # Retention prunes the corrections below the base. The base's own number is all that is left of them.
    if any(
        stored.position <= head.base and stored.model.corrected > corrected
        for stored in await _of_kind(transaction, experiment_id, entry.kind)
    ):
        return True
    first = await corrections.first_changed(transaction, experiment_id, corrected)
    return first is not None and first <= entry.position


async def _of_kind(transaction: Transaction, experiment_id: int, kind: Kind) -> list[Entry]:
    entries = (await snapshots.entries(transaction, experiment_id))[experiment_id]
    return [entry for entry in entries if entry.kind == kind]


async def tidy_snapshots(
    transaction: Transaction, experiment_id: int, head: Head, added: Entry, wanted: ModelName
) -> None:
    """Under the experiment's lock."""
    entries = await _of_kind(transaction, experiment_id, added.kind)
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
