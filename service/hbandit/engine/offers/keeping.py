"""Stores the arms of offers under keys, and remembers what is stored, so that most commits store nothing."""

import asyncio
from collections.abc import Sequence
from time import monotonic
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from hbandit.engine.experiments.arms import HEAVY_BYTES, MANY_ARMS
from hbandit.engine.offers.arms import KnownArm, Offered, offered
from hbandit.store import arm_sets
from hbandit.store.database import Transaction

# Retention leaves far longer than this before it removes arms that nobody has said are in use.
_REMEMBERED_SECONDS = 3600
_MOST_BYTES = 128 * 2**20
_ENTRY_BYTES = 200


class Kept:
    """What one writer, whose transactions follow one another, has stored for one experiment.

    Attributes:
        decisions: how many the writer has committed. If the database counts others, it has been restored or
            has failed over, and may have lost arms too.
    """

    def __init__(self, experiment_id: int) -> None:
        self._experiment_id = experiment_id
        self.decisions = self.memory = 0
        self._references: dict[bytes, bytes] = {}
        self._arms: dict[bytes, KnownArm] = {}
        # By id, the hash of the arm's JSON when it was last new.
        self._latest: dict[str, int] = {}
        self._keys: WeakKeyDictionary[Offered, bytes] = WeakKeyDictionary()
        self._wholes: WeakValueDictionary[bytes, Offered] = WeakValueDictionary()
        self._new_arms: dict[bytes, KnownArm] = {}
        self._new_keys: dict[Offered, bytes] = {}

    async def store(self, transaction: Transaction, offers: Sequence[Offered]) -> list[bytes]:
        """The key of each. Call `committed` once the transaction is."""
        keys: dict[Offered, Any] = {}
        new: dict[bytes, KnownArm] = {}
        for each in offers:
            # A set that comes again takes least room if it is stored whole.
            comes_again = each.stands or each in keys or each in self._keys
            keys[each] = None if comes_again or len(each.ids) > MANY_ARMS else self._listed(each, new)
        stored = await arm_sets.keep_arms(transaction, self._experiment_id, new) if new else {}
        wholes = {}
        for each, references in keys.items():
            if references and not all(references):
                references = list(map(stored.get, each.texts, references))
            if references and all(references):
                keys[each] = arm_sets.key_of(references)
            elif arm_sets.is_whole(key := self._keys.get(each, b"")):
                keys[each] = key
            else:
                is_long = each.json_bytes > HEAVY_BYTES
                keys[each], packed = await asyncio.to_thread(each.whole) if is_long else each.whole()
                wholes[self._experiment_id, keys[each]] = packed
        await arm_sets.keep(transaction, wholes)
        self._new_arms, self._new_keys = {stored[json]: new[json] for json in stored}, keys
        return list(map(keys.__getitem__, offers))

    def _listed(self, arms: Offered, new: dict[bytes, KnownArm]) -> list[bytes | None] | None:
        """The references that its arms have so far. Those that lack one are added to `new`.

        None if most of its ids had other features last time: such arms are not worth a row each.
        """
        references = list(map(self._references.get, arms.texts))
        if all(references):
            return references
        lacking = [arm for arm, reference in zip(arms.known, references, strict=True) if reference is None]
        hashes = {arm.id: hash(arm.json) for arm in lacking}
        changed = sum(self._latest.get(arm_id, own) != own for arm_id, own in hashes.items())
        self.memory += _ENTRY_BYTES * len(hashes.keys() - self._latest.keys())
        self._latest |= hashes
        if 2 * changed > len(references):
            return None
        new |= {arm.json: arm for arm in lacking}
        return references

    def committed(self, decisions: int) -> None:
        self.decisions += decisions
        self._arms |= self._new_arms
        self._references |= {arm.json: reference for reference, arm in self._new_arms.items()}
        self.memory += sum(_ENTRY_BYTES + arm.memory for arm in self._new_arms.values())
        for each, key in self._new_keys.items():
            self._keys[each] = key
            if arm_sets.is_whole(key):
                self._wholes[key] = each
        self._new_arms, self._new_keys = {}, {}

    def find(self, key: bytes) -> Offered | None:
        if arm_sets.is_whole(key):
            return self._wholes.get(key)
        known: list[Any] = list(map(self._arms.get, arm_sets.parts_of(key)))
        return offered([arm.json for arm in known], known) if all(known) else None


class Keeper:
    """What this replica has stored, by experiment and writer. It forgets all when that is old or large."""

    def __init__(self) -> None:
        self._kept: dict[int, dict[int, Kept]] = {}
        self._since = self._weighed_at = monotonic()

    def of(self, experiment_id: int, writer_id: int) -> Kept:
        self._tidy()
        writers = self._kept.setdefault(experiment_id, {})
        return writers.get(writer_id) or writers.setdefault(writer_id, Kept(experiment_id))

    def start_again(self, experiment_id: int, writer_id: int, decisions: int) -> None:
        kept = self._kept.setdefault(experiment_id, {})[writer_id] = Kept(experiment_id)
        kept.decisions = decisions

    def find(self, experiment_id: int, key: bytes) -> Offered | None:
        """The arms that a decision names, if they need not be read from the database."""
        self._tidy()
        for kept in self._kept.get(experiment_id, {}).values():
            if (found := kept.find(key)) is not None:
                return found
        return None

    def _tidy(self) -> None:
        if (now := monotonic()) > self._weighed_at + 1:
            self._weighed_at = now
            memory = sum(kept.memory for writers in self._kept.values() for kept in writers.values())
            if memory > _MOST_BYTES or now > self._since + _REMEMBERED_SECONDS:
                self._kept, self._since = {}, now
