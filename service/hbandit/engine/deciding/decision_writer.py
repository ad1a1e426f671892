"""Commits groups of decisions, and gives every request for one decision id the same answer."""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from weakref import WeakValueDictionary

from hbandit import metrics
from hbandit.contract.decisions import Selection
from hbandit.engine.deciding.drafts import Draft, Key, replay
from hbandit.engine.deciding.repeats import UsedUp
from hbandit.engine.deciding.units import Reused, take_turns
from hbandit.engine.offers.keeping import Keeper, Kept
from hbandit.engine.runtime.group_commit import GroupCommit
from hbandit.engine.runtime.tasks import Tasks
from hbandit.refusals import DatabaseUnavailable, Refusal
from hbandit.store import decisions
from hbandit.store.database import Database, Transaction
from hbandit.store.decisions import Decision

_HEAVY_GROUP = 8


class Outdated:
    """The experiment was changed or deleted after the draw. Nothing was stored: draw again."""


Written = Selection | Reused | UsedUp | Outdated | Refusal


class _Redo(Exception):
    """Rolls a group back, to be written again without the drafts whose stamps have moved."""

    def __init__(self, stamps: Mapping[int, int | None]) -> None:
        self.stamps = stamps


class DecisionWriter:
    """Large decisions are committed apart and a few at a time, so that small ones never wait for them.

    If the database is sharded, each experiment's are too, so that a commit needs one machine.
    """

    def __init__(self, database: Database, keeper: Keeper, tasks: Tasks, depth: int) -> None:
        self._database = database
        self._keeper = keeper
        self._tasks = tasks
        self.depth = depth
        self._writer_ids = {is_heavy: secrets.randbits(63) for is_heavy in (False, True)}
        # A lane lives for as long as a request waits on it.
        self._lanes: WeakValueDictionary[object, GroupCommit[Draft, Written]] = WeakValueDictionary()

    def _lane(self, is_heavy: bool, experiment_id: int | None) -> GroupCommit[Draft, Written]:
        if (lane := self._lanes.get((is_heavy, experiment_id))) is None:
            commit, most = partial(self._commit, self._writer_ids[is_heavy]), [_HEAVY_GROUP] * is_heavy
            lane = GroupCommit("select", commit, self._tasks, self.depth, *most)
            self._lanes[is_heavy, experiment_id] = lane
        return lane

    async def submit(self, drafts: Sequence[Draft]) -> Sequence[Written]:
        is_heavy = any(draft.is_heavy for draft in drafts)
        if not self._database.dialect.is_sharded:
            return await self._lane(is_heavy, None).submit(drafts)
        by_experiment = defaultdict(list)
        for draft in drafts:
            by_experiment[draft.key[0]].append(draft)
        results: dict[int, Iterator[Written]] = {}
        outage: list[Written] = []
        for experiment_id, own in by_experiment.items():
            # Otherwise each experiment in turn would wait out the same timeout.
            written = outage * len(own) or await self._lane(is_heavy, experiment_id).submit(own)
            if isinstance(written[0], DatabaseUnavailable):
                outage = [written[0]]
            results[experiment_id] = iter(written)
        return [next(results[draft.key[0]]) for draft in drafts]

    async def _commit(self, writer_id: int, drafts: list[Draft]) -> list[Written]:
        current = dict(enumerate(drafts))
        written: dict[int, Written] = {}
        while current and not written:
            try:
                written = dict(
                    zip(current, await self._write(writer_id, list(current.values())), strict=True)
                )
            except _Redo as redo:
                current = {
                    place: draft
                    for place, draft in current.items()
                    if redo.stamps[draft.key[0]] == draft.experiment.stamp
                }
        return [written.get(place) or Outdated() for place in range(len(drafts))]

    async def _write(self, writer_id: int, drafts: list[Draft]) -> list[Written]:
        async with self._database.write() as transaction:
            reused = await take_turns(transaction, drafts)
            new = [draft for place, draft in enumerate(drafts) if place not in reused]
            first = {draft.key: draft for draft in reversed(new)}
            kept = {key: self._keeper.of(key, writer_id) for key in {draft.key[0] for draft in drafts}}
            await _store_arms(transaction, kept, first.values())
            inserted = await decisions.insert(transaction, [draft.row for draft in first.values()])
            added = dict.fromkeys(kept, 0)
            for experiment_id, _ in inserted:
                added[experiment_id] += 1
            stamps, counted = await decisions.count(transaction, writer_id, added)
            if unsure := [key for key in kept if counted[key] != kept[key].decisions + added[key]]:
                for key in unsure:
                    self._keeper.start_again(key, writer_id, counted[key] - added[key])
                raise _Redo(stamps)
            lost_a_turn = any(draft.row["turn"] and draft.key not in inserted for draft in new)
            if lost_a_turn or any(stamps[draft.key[0]] != draft.experiment.stamp for draft in drafts):
                raise _Redo(stamps)
            won = {id(first[key]) for key in inserted}
            winners = await _read_winners(transaction, {draft.key for draft in new if id(draft) not in won})
        for key, each in kept.items():
            # A restore that undoes this commit is noticed only if it has added to the count.
            if added[key]:
                each.committed(added[key])
        metrics.DECISIONS.inc(len(inserted))
        return [
            reused.get(place)
            or (
                draft.answer
                if id(draft) in won
                else replay(winners[draft.key], draft.row["fingerprint"], draft.explains)
            )
            for place, draft in enumerate(drafts)
        ]


async def _store_arms(transaction: Transaction, kept: Mapping[int, Kept], drafts: Iterable[Draft]) -> None:
    by_experiment = defaultdict(list)
    for draft in drafts:
        by_experiment[draft.key[0]].append(draft)
    # In one order, so that two groups cannot deadlock.
    for experiment_id, own in sorted(by_experiment.items()):
        keys = await kept[experiment_id].store(transaction, [draft.arms for draft in own])
        for draft, key in zip(own, keys, strict=True):
            draft.row["arm_set"] = key


async def _read_winners(transaction: Transaction, keys: set[Key]) -> dict[Key, Decision]:
    """In a statement of its own: the insert's view of the database predates the winner's commit."""
    by_experiment = defaultdict(list)
    for experiment_id, decision_id in keys:
        by_experiment[experiment_id].append(decision_id)
    return {
        (experiment_id, decision_id): stored
        for experiment_id, ids in by_experiment.items()
        for decision_id, stored in (await decisions.by_ids(transaction, experiment_id, ids)).items()
    }
