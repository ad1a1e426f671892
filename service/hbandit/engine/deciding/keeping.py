"""Stores the arms of a group of drafts, and gives each draft the key that names them."""

from collections import defaultdict
from collections.abc import Sequence
from time import monotonic

from hbandit.engine.deciding.drafts import Draft
from hbandit.engine.experiments.arms import PreparedArms, canonical, from_stored
from hbandit.store import arm_sets
from hbandit.store.database import Transaction

# Retention leaves far longer than this before it removes arms that nobody has said are in use.
_REMEMBERED_SECONDS = 3600
_MOST_REMEMBERED = 500_000

# By experiment and arm id: the digest of the arm as last offered, and its reference if that is stored.
_Arms = defaultdict[int, dict[str, tuple[bytes, bytes | None]]]


class Keeper:
    """Remembers what it has lately stored, so that most groups store nothing.

    Attributes:
        relied: the last call of `keep` left something out because it was remembered.
    """

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self.relied = False
        self._sets: set[tuple[int, bytes]] = set()
        self._arms: _Arms = defaultdict(dict)
        self._new_sets: set[tuple[int, bytes]] = set()
        self._new_arms: _Arms = defaultdict(dict)
        self._count, self._since = 0, monotonic()

    async def keep(self, transaction: Transaction, drafts: Sequence[Draft]) -> None:
        if self._count > _MOST_REMEMBERED or monotonic() > self._since + _REMEMBERED_SECONDS:
            self.forget()
        self.relied = bool(self._count)
        self._new_arms = defaultdict(dict)
        listed: defaultdict[int, list[Draft]] = defaultdict(list)
        whole: list[Draft] = []
        for draft in drafts:
            (listed[draft.key[0]] if self._is_from_a_catalogue(draft) else whole).append(draft)
        for experiment_id, own in sorted(listed.items()):
            whole += await self._keep_arms(transaction, experiment_id, own)
        sets = {}
        for draft in whole:
            draft.row["arm_set"] = draft.arms.digest
            if (key := (draft.key[0], draft.arms.digest)) not in self._sets:
                sets[key] = draft.arms
        await arm_sets.keep(transaction, {key: arms.whole().stored for key, arms in sets.items()})
        self._new_sets = set(sets)

    def committed(self) -> None:
        self._sets |= self._new_sets
        for experiment_id, arms in self._new_arms.items():
            self._count -= len(self._arms[experiment_id])
            self._arms[experiment_id] |= arms
            self._count += len(self._arms[experiment_id])
        self._count += len(self._new_sets)

    def _is_from_a_catalogue(self, draft: Draft) -> bool:
        """Not if most of its ids had other features last time: such arms are not worth a row each."""
        if draft.arms.arm_digests is None:
            return False
        known, arms = self._arms[draft.key[0]], zip(draft.arms.arms.ids, draft.arms.arm_digests, strict=True)
        changed = {
            arm_id: (digest, None)
            for arm_id, digest in arms
            if arm_id in known and known[arm_id][0] != digest
        }
        if 2 * len(changed) <= len(draft.arms.arms):
            return True
        known |= changed
        return False

    async def _keep_arms(
        self, transaction: Transaction, experiment_id: int, drafts: list[Draft]
    ) -> list[Draft]:
        """Returns the drafts that have to be stored whole after all."""
        known = self._arms[experiment_id]
        references = [_references(draft.arms, known) for draft in drafts]
        unknown: dict[bytes, bytes] = {}
        for draft, own in zip(drafts, references, strict=True):
            if None in own:
                arms = zip(from_stored(draft.arms.stored), draft.arms.arm_digests or (), own, strict=True)
                unknown |= {digest: canonical(arm) for arm, digest, reference in arms if reference is None}
        stored = await arm_sets.keep_arms(transaction, experiment_id, unknown) if unknown else {}
        refused = []
        for draft, own in zip(drafts, references, strict=True):
            if None in own:
                for place, (arm_id, digest) in enumerate(
                    zip(draft.arms.arms.ids, draft.arms.arm_digests or (), strict=True)
                ):
                    if own[place] is None:
                        own[place] = stored.get(digest)
                        self._new_arms[experiment_id][arm_id] = digest, own[place]
            if None in own:
                refused.append(draft)
            else:
                draft.row["arm_set"] = arm_sets.key_of(filter(None, own))
        return refused


def _references(arms: PreparedArms, known: dict[str, tuple[bytes, bytes | None]]) -> list[bytes | None]:
    found = zip(map(known.get, arms.arms.ids), arms.arm_digests or (), strict=True)
    return [entry[1] if entry is not None and entry[0] == digest else None for entry, digest in found]
