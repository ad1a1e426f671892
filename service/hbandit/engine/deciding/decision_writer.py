"""Commits groups of decisions, and gives every request for one decision id the same answer."""

import secrets
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import orjson
from cachetools import TTLCache

from hbandit import metrics
from hbandit.contract.decisions import ChoiceView, Selection
from hbandit.engine.experiments.arms import HEAVY_BYTES, PreparedArms
from hbandit.engine.runtime.group_commit import GroupCommit
from hbandit.engine.runtime.tasks import Tasks
from hbandit.refusals import Conflict, Refusal
from hbandit.store import arm_sets, decisions
from hbandit.store.database import Database, Transaction
from hbandit.store.decisions import Decision

# An experiment's id and a decision id.
Key = tuple[int, str]

_HEAVY_GROUP = 8


class Draft(NamedTuple):
    """A decision that is drawn but not committed, with the stamp of the experiment it was drawn for."""

    key: Key
    stamp: int
    row: dict[str, Any]
    arms: PreparedArms
    answer: Selection

    @property
    def is_heavy(self) -> bool:
        texts = (self.row["context"], self.row["probabilities"], self.row["allocation"])
        return len(self.arms.stored) + sum(len(text or "") for text in texts) > HEAVY_BYTES // 4


class Outdated:
    """The experiment was changed or deleted after the draw. Nothing was stored: draw again."""


class _Redo(Exception):
    """Rolls a group back, to be written again without the drafts whose stamps have moved."""

    def __init__(self, stamps: Mapping[int, int | None]) -> None:
        self.stamps = stamps


def selection(
    decision_id: str, choices: Sequence[tuple[str, float]], probabilities: dict[str, float] | None
) -> Selection:
    views: list[ChoiceView] = [{"arm": arm, "probability": probability} for arm, probability in choices]
    arm, probability = choices[0]
    answer: Selection = {"decision_id": decision_id, "arm": arm, "probability": probability, "choices": views}
    if probabilities is not None:
        answer["probabilities"] = probabilities
    return answer


def replay(stored: Decision, fingerprint: int, explain: bool) -> Selection | Conflict:
    if stored.fingerprint != fingerprint:
        return Conflict(
            "decision_conflict",
            f"decision_id: {stored.decision_id!r} was used with other arms, context or count; use a new id",
        )
    probabilities = orjson.loads(stored.probabilities) if explain and stored.probabilities else None
    return selection(stored.decision_id, orjson.loads(stored.choices), probabilities)


class DecisionWriter:
    """Large decisions are committed apart and a few at a time, so that small ones never wait for them."""

    def __init__(self, database: Database, tasks: Tasks, depth: int) -> None:
        self._light = GroupCommit("select", _Lane(database).commit, tasks, depth)
        self._heavy = GroupCommit("select", _Lane(database).commit, tasks, depth, _HEAVY_GROUP)

    async def submit(self, drafts: Sequence[Draft]) -> Sequence[Selection | Outdated | Refusal]:
        return await (self._heavy if any(draft.is_heavy for draft in drafts) else self._light).submit(drafts)


class _Lane:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._writer_id = secrets.randbits(63)
        # The arm sets that this replica has lately stored, by experiment and digest.
        self._kept: TTLCache[tuple[int, bytes], bool] = TTLCache(10_000, ttl=120)
        # By experiment, the decisions that it has committed. If the database counts others, it has been
        # restored or has failed over, and may have lost arm sets too.
        self._counted: dict[int, int] = {}

    async def commit(self, drafts: list[Draft]) -> list[Selection | Outdated | Refusal]:
        try:
            return list(await self._write(drafts))
        except _Redo as redo:
            current = [redo.stamps[draft.key[0]] == draft.stamp for draft in drafts]
        rest = list(compress(drafts, current))
        results = iter(await self.commit(rest) if rest else ())
        return [next(results) if is_current else Outdated() for is_current in current]

    async def _write(self, drafts: list[Draft]) -> list[Selection | Refusal]:
        first = {draft.key: draft for draft in reversed(drafts)}
        sets = {(draft.key[0], draft.arms.digest): draft.arms.stored for draft in drafts}
        async with self._database.write() as transaction:
            unkept = {key: stored for key, stored in sets.items() if key not in self._kept}
            await arm_sets.keep(transaction, unkept)
            inserted = await decisions.insert(transaction, [first[key].row for key in sorted(first)])
            added = dict.fromkeys((experiment_id for experiment_id, _ in first), 0)
            for experiment_id, _ in inserted:
                added[experiment_id] += 1
            stamps, counted = await decisions.count(transaction, self._writer_id, added)
            if any(counted[key] != self._counted.get(key, 0) + added[key] for key in added):
                self._kept.clear()
                if len(unkept) < len(sets):
                    raise _Redo(stamps)
            if any(stamps[draft.key[0]] != draft.stamp for draft in drafts):
                raise _Redo(stamps)
            won = [draft.key in inserted and first[draft.key] is draft for draft in drafts]
            lost = {draft.key for draft, has_won in zip(drafts, won, strict=True) if not has_won}
            winners = await _read_winners(transaction, lost)
        self._counted |= counted
        for key in unkept:
            if added[key[0]]:
                self._kept[key] = True
        metrics.DECISIONS.inc(len(inserted))
        return [
            draft.answer
            if has_won
            else replay(winners[draft.key], draft.row["fingerprint"], "probabilities" in draft.answer)
            for draft, has_won in zip(drafts, won, strict=True)
        ]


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
