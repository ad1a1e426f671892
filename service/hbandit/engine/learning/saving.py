"""Storing a snapshot, and removing those that it makes needless."""

from hbandit.engine.learning.shelf import Shelf
from hbandit.store import corrections, observations, snapshots
from hbandit.store.database import Transaction
from hbandit.store.experiments import Head
from hbandit.store.snapshots import Entry, ModelName, SnapshotRow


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
