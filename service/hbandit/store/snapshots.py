"""Snapshots: checksummed, insert-only, and two of each kind."""

import hashlib
import io
import struct
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from sqlalchemy import ColumnElement, delete, select

from hbalgo import Snapshot
from hbandit.store.database import Transaction
from hbandit.store.tables import snapshots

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


def _of(experiment_id: int, kind: Kind) -> ColumnElement[bool]:
    return (snapshots.c.experiment_id == experiment_id) & (snapshots.c.kind == kind)


def older_position(experiment_id: int, kind: Kind) -> ColumnElement[Any]:
    """The position of the second newest snapshot, or null."""
    newest_first = (
        select(snapshots.c.position).where(_of(experiment_id, kind)).order_by(snapshots.c.position.desc())
    )
    return newest_first.offset(1).limit(1).correlate(None).scalar_subquery()


async def newest(transaction: Transaction, experiment_id: int, kind: Kind, after: int) -> SnapshotRow | None:
    """The newest snapshot, if it is past the position `after`."""
    columns = (snapshots.c[name] for name in SnapshotRow._fields)
    statement = select(*columns).where(_of(experiment_id, kind), snapshots.c.position > after)
    row = (await transaction.execute(statement.order_by(snapshots.c.position.desc()).limit(1))).first()
    return None if row is None else SnapshotRow(*row)


async def add(transaction: Transaction, experiment_id: int, kind: Kind, row: SnapshotRow) -> None:
    statement = transaction.dialect.insert(snapshots).values(
        experiment_id=experiment_id, kind=kind, **row._asdict()
    )
    await transaction.execute(statement.on_conflict_do_nothing())
    outdated = snapshots.c.position < older_position(experiment_id, kind)
    await transaction.execute(delete(snapshots).where(_of(experiment_id, kind), outdated))


async def discard(transaction: Transaction, experiment_id: int, kind: Kind, position: int) -> None:
    await transaction.execute(
        delete(snapshots).where(_of(experiment_id, kind), snapshots.c.position == position)
    )
