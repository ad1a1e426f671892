"""Copies of catalogues in a replica's memory, so that a select need not look its arms up."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from time import monotonic

from cachetools import TTLCache

from hbandit.engine.runtime.tasks import Tasks
from hbandit.store import catalogue
from hbandit.store.catalogue import CatalogueHead
from hbandit.store.database import Database

_REFRESH_SECONDS, _STALE_SECONDS = 0.4, 0.8
_UNUSED_SECONDS = 600
_MOST_BYTES = 256 * 2**20
# What Python needs for an entry, beside its JSON.
_ENTRY_BYTES = 170
_PAGE_ROWS = 2000


@dataclass
class _Mirror:
    """`checked_at` is when it last began a read that left it with the whole catalogue."""

    arms: dict[str, bytes] = field(default_factory=dict)
    head: CatalogueHead = field(default_factory=CatalogueHead)
    memory: int = 0
    checked_at: float = -math.inf
    expired_at: float = -math.inf
    # Infinite while it is being read.
    read_again_at: float = -math.inf

    def set(self, version: int, arm_id: str, arm: bytes | None) -> None:
        old = self.arms.get(arm_id)
        self.head = self.head.replacing(old, arm)._replace(version=version)
        self.memory += (_ENTRY_BYTES + len(arm) if arm else 0) - (_ENTRY_BYTES + len(old) if old else 0)
        if arm is None:
            self.arms.pop(arm_id, None)
        else:
            self.arms[arm_id] = arm

    def clear(self) -> None:
        self.arms, self.head, self.memory, self.checked_at = {}, CatalogueHead(), 0, -math.inf


class Mirrors:
    """Each has all that this replica acknowledged and all that is a second old, or it is not used."""

    def __init__(self, database: Database, tasks: Tasks) -> None:
        self._database = database
        self._tasks = tasks
        self._mirrors: TTLCache[int, _Mirror] = TTLCache(10_000, ttl=_UNUSED_SECONDS)

    def arms(self, experiment_id: int) -> Mapping[str, bytes] | None:
        """Each arm's JSON by id. None if the database has to be asked."""
        mirror, now = self._mirrors.get(experiment_id) or _Mirror(), monotonic()
        if now >= mirror.read_again_at:
            mirror.read_again_at = math.inf
            self._mirrors[experiment_id] = mirror
            self._tasks.start(self._follow(experiment_id, mirror))
        return mirror.arms if mirror.checked_at > max(now - _STALE_SECONDS, mirror.expired_at) else None

    def expire(self, experiment_id: int) -> None:
        if (mirror := self._mirrors.get(experiment_id)) is not None:
            mirror.expired_at = monotonic()

    async def _follow(self, experiment_id: int, mirror: _Mirror) -> None:
        pause = _REFRESH_SECONDS
        try:
            while True:
                started = monotonic()
                async with self._database.read(background=True) as transaction:
                    head = await catalogue.head(transaction, experiment_id)
                    changes = (
                        []
                        if head == mirror.head
                        else await catalogue.changes(
                            transaction, experiment_id, mirror.head.version, _PAGE_ROWS
                        )
                    )
                for change in changes:
                    mirror.set(*change)
                if mirror.head == head:
                    mirror.checked_at = started
                    return
                if not changes:
                    # The database has been restored, and no longer has what was copied.
                    mirror.clear()
                    return
                if sum(each.memory for each in self._mirrors.values()) > _MOST_BYTES:
                    mirror.clear()
                    pause = _UNUSED_SECONDS
                    return
        finally:
            mirror.read_again_at = monotonic() + pause
