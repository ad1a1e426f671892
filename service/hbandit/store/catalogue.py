"""An experiment's catalogue: each arm's JSON by its id, and the order in which they changed."""

import zlib
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Executable, bindparam, func, select

from hbandit.store.database import Transaction
from hbandit.store.dialects import Dialect
from hbandit.store.tables import catalogue, catalogue_heads

_PAGE_BYTES = 2**20


class CatalogueHead(NamedTuple):
    """`checksum` adds up those of the arms, so a copy that has the same holds the same arms."""

    version: int = 0
    size: int = 0
    checksum: int = 0

    def replacing(self, old: bytes | None, new: bytes | None) -> "CatalogueHead":
        size = self.size + (new is not None) - (old is not None)
        return CatalogueHead(
            self.version + 1, size, self.checksum + zlib.crc32(new or b"") - zlib.crc32(old or b"")
        )


_OF_EXPERIMENT = catalogue.c.experiment_id == bindparam("experiment")
_ARMS = select(catalogue.c.arm_id, catalogue.c.arm).where(_OF_EXPERIMENT)
_HEAD = select(*(catalogue_heads.c[name] for name in CatalogueHead._fields)).where(
    catalogue_heads.c.experiment_id == bindparam("experiment")
)


async def head(transaction: Transaction, experiment_id: int) -> CatalogueHead:
    return CatalogueHead(*((await transaction.execute(_HEAD, {"experiment": experiment_id})).first() or ()))


async def by_ids(transaction: Transaction, experiment_id: int, ids: Collection[str]) -> dict[str, bytes]:
    found = await transaction.look_up(_ARMS, catalogue.c.arm_id, ids, experiment=experiment_id)
    return {arm_id: arm for arm_id, arm in found.all() if arm is not None}


async def change(
    transaction: Transaction, experiment_id: int, arms: Mapping[str, bytes | None]
) -> CatalogueHead:
    """Set each arm or, with None, remove it. Under the experiment's lock."""
    state, before = await head(transaction, experiment_id), await by_ids(transaction, experiment_id, arms)
    rows = []
    for arm_id, arm in arms.items():
        if arm != before.get(arm_id):
            state = state.replacing(before.get(arm_id), arm)
            rows.append({"arm_id": arm_id, "version": state.version, "arm": arm})
    if rows:
        await transaction.insert(catalogue, experiment_id, rows, "replace")
        await transaction.insert(catalogue_heads, experiment_id, [state._asdict()], "replace")
    return state


@cache
def _page(dialect: Dialect, order: str) -> Executable:
    """The next rows in that column's order, up to a number and a size. By id, no removed arms."""
    key, size = catalogue.c[order], dialect.size(catalogue.c.arm)
    wanted = [
        _OF_EXPERIMENT,
        key > bindparam("after"),
        *([catalogue.c.arm.is_not(None)] if order == "arm_id" else []),
    ]
    before = func.sum(size).over(order_by=key, rows=(None, 0)) - size
    sizes = (
        select(key.label("key"), before.label("before"))
        .where(*wanted)
        .order_by(key)
        .limit(bindparam("most"))
        .subquery()
    )
    last = select(func.max(sizes.c.key)).where(sizes.c.before < _PAGE_BYTES).scalar_subquery()
    return (
        select(catalogue.c.version, catalogue.c.arm_id, catalogue.c.arm)
        .where(*wanted, key <= last)
        .order_by(key)
    )


async def _rows(
    transaction: Transaction, experiment_id: int, order: str, after: int | str, most: int
) -> list[Any]:
    parameters = {"experiment": experiment_id, "after": after, "most": most}
    return list((await transaction.execute(_page(transaction.dialect, order), parameters)).all())


async def changes(
    transaction: Transaction, experiment_id: int, after: int, most: int
) -> list[tuple[int, str, bytes | None]]:
    """Some of the arms that changed after a version, oldest first: each one's version, id and JSON."""
    return await _rows(transaction, experiment_id, "version", after, most)


async def page(transaction: Transaction, experiment_id: int, after: str, most: int) -> dict[str, bytes]:
    """Some of the arms whose ids come after that one, in order. Empty only at the end."""
    return {arm_id: arm for _, arm_id, arm in await _rows(transaction, experiment_id, "arm_id", after, most)}
