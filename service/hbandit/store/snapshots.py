"""Snapshots: checksummed, named by their model, and with arrays that are never replaced."""

import hashlib
import io
import struct
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from sqlalchemy import delete, select, update

from hbalgo import Snapshot
from hbandit.store.database import Transaction
from hbandit.store.tables import experiments, log_heads, snapshots

Kind = Literal["policy", "summary"]


class SnapshotRow(NamedTuple):
    """A snapshot, with the position and checksum of the last observation that it covers."""

    position: int
    log_checksum: int
    format: int
    arrays: bytes
    digest: bytes = b""

    @classmethod
    def pack(cls, snapshot: Snapshot, position: int, log_checksum: int) -> Self:
        archive = io.BytesIO()
        np.savez_compressed(archive, allow_pickle=False, **snapshot.arrays)
        row = cls(position, log_checksum, snapshot.format, archive.getvalue())
        return row._replace(digest=row._digest())

    def unpack(self) -> Snapshot | None:
        """None if the row is damaged."""
        if self.digest != self._digest():
            return None
        with np.load(io.BytesIO(self.arrays), allow_pickle=False) as archive:
            return Snapshot(self.format, dict(archive))

    def _digest(self) -> bytes:
        header = struct.pack("<qqq", self.position, self.log_checksum, self.format)
        return hashlib.sha256(header + self.arrays).digest()


class ModelName(NamedTuple):
    """What a model is a function of, beside the log.

    Attributes:
        policy: JSON, or empty for the policy that the experiment was created with.
        corrected: the number of the last correction that it includes.
    """

    policy: str
    revision: int
    corrected: int


class Entry(NamedTuple):
    """What is known of a snapshot without reading its arrays.

    Attributes:
        learned: how many of the observations up to `position` were learned.
        served: the model was answering requests, and not still being rebuilt.
        outdated: a later correction has changed an observation that it covers.
    """

    model: ModelName
    kind: Kind
    position: int
    format: int
    learned: int
    served: bool
    outdated: bool = False


_DESCRIBED = [*ModelName._fields, *Entry._fields[1:]]
_ENTRIES = select(snapshots.c.experiment_id, *(snapshots.c[name] for name in _DESCRIBED))


def _key(experiment_id: int, entry: Entry) -> dict[str, Any]:
    return {
        "experiment_id": experiment_id,
        "kind": entry.kind,
        "position": entry.position,
        **entry.model._asdict(),
    }


async def entries(transaction: Transaction, *experiment_ids: int) -> dict[int, list[Entry]]:
    """Each experiment's, of both kinds."""
    found: dict[int, list[Entry]] = {experiment_id: [] for experiment_id in experiment_ids}
    for row in await transaction.look_up(_ENTRIES, snapshots.c.experiment_id, found):
        found[row[0]].append(Entry(ModelName(*row[1:4]), *row[4:]))
    return found


async def read(transaction: Transaction, experiment_id: int, entry: Entry) -> SnapshotRow:
    query = select(*(snapshots.c[name] for name in SnapshotRow._fields)).filter_by(
        **_key(experiment_id, entry)
    )
    return SnapshotRow(*(await transaction.execute(query)).one())


async def add(transaction: Transaction, experiment_id: int, entry: Entry, row: SnapshotRow) -> bool:
    """False if it is there already. Its arrays are then not replaced."""
    values = (
        _key(experiment_id, entry)
        | row._asdict()
        | {"learned": entry.learned, "served": entry.served, "outdated": False}
    )
    statement = transaction.dialect.insert(snapshots).values(values).on_conflict_do_nothing()
    return bool((await transaction.execute(statement)).rowcount)


async def mark(transaction: Transaction, experiment_id: int, entry: Entry, **flags: bool) -> None:
    await transaction.execute(update(snapshots).filter_by(**_key(experiment_id, entry)).values(flags))


async def discard(transaction: Transaction, experiment_id: int, *unwanted: Entry) -> None:
    for entry in unwanted:
        await transaction.execute(delete(snapshots).filter_by(**_key(experiment_id, entry)))


async def experiments_outdated(transaction: Transaction, corrected_before: int) -> list[str]:
    """The names of those with an outdated snapshot that predates an erasure, or that nobody is replacing.

    The second kind have had no correction since the number `corrected_before`.
    """
    is_due = (snapshots.c.corrected < log_heads.c.erased) | log_heads.c.corrected.between(1, corrected_before)
    query = (
        select(experiments.c.name)
        .select_from(snapshots.join(log_heads, log_heads.c.experiment_id == snapshots.c.experiment_id))
        .join(experiments, log_heads.c.experiment_id == experiments.c.id)
        .where(snapshots.c.outdated, is_due)
    )
    return list((await transaction.execute(query.distinct())).scalars())


async def erasures(transaction: Transaction) -> set[tuple[Any, ...]]:
    """Each experiment's id and last erasure, followed by a snapshot that may still hold what was erased."""
    held = (
        (snapshots.c.experiment_id == log_heads.c.experiment_id)
        & snapshots.c.outdated
        & (snapshots.c.corrected < log_heads.c.erased)
    )
    query = (
        select(log_heads.c.experiment_id, log_heads.c.erased, snapshots.c.corrected, snapshots.c.position)
        .add_columns(snapshots.c.kind)
        .select_from(log_heads.outerjoin(snapshots, held))
        .where(log_heads.c.erased > 0)
    )
    return set(map(tuple, await transaction.execute(query)))
