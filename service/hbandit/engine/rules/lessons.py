"""Reads recent choices with all that was reported for them, whether or not they are due yet."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import orjson

from hbalgo.rules.costs import Costs
from hbandit.engine.offers import particulars
from hbandit.engine.offers.arms import from_store
from hbandit.store import arm_sets, books, feedback, observations
from hbandit.store.database import Database
from hbandit.store.decisions import Decision
from hbandit.store.feedback import FeedbackRow
from hbandit.store.observations import Source

_PAGE = 1000
_MOST_BYTES = 32 * 2**20


class Lesson(NamedTuple):
    """Decisions, oldest first, with their stored arm sets, and their feedback by id and slot."""

    decisions: Sequence[Decision]
    sets: Mapping[bytes, bytes]
    parts: Mapping[tuple[str | None, int], Sequence[FeedbackRow]]

    def teach(self, costs: Costs) -> None:
        """It blocks."""
        arms_of = lru_cache(16)(lambda key: from_store(self.sets[key]).arms)
        for decision in self.decisions:
            # An erased decision, and one whose context is too large to read briefly, would mislead.
            if not decision.fingerprint or (decision.size and decision.context is None):
                continue
            offer = particulars.unpack(arms_of(decision.arm_set), decision.context)
            for slot, (arm, _) in enumerate(decision.chosen):
                parts, metrics = self.parts.get((decision.decision_id, slot), ()), Counter[str]()
                for part in parts:
                    metrics.update(orjson.loads(part.metrics or "{}"))
                costs.learn(offer, arm, sum(part.payoff for part in parts), metrics)

    def reports(self, metric: str) -> list[tuple[float, float, float]]:
        """Each amount, with its decision's time and its delay."""
        return [
            (
                orjson.loads(part.metrics or "{}").get(metric, 0.0),
                decision.decided_at,
                part.received_at - decision.decided_at,
            )
            for decision in self.decisions
            for slot in range(len(decision.chosen))
            for part in self.parts.get((decision.decision_id, slot), ())
        ]


async def read_lesson(
    database: Database, experiment_id: int, after: float, through: float, most: int
) -> Lesson:
    """The newest decisions of a stretch of time, with about `most` choices at most."""
    found: list[Decision] = []
    sets: dict[bytes, bytes] = {}
    parts: defaultdict[tuple[str | None, int], list[FeedbackRow]] = defaultdict(list)
    while most > 0 and sum(map(len, sets.values())) < _MOST_BYTES:
        async with database.read() as transaction:
            newest = await books.newest(transaction, experiment_id, after, through, min(most, _PAGE))
            if keys := [each.arm_set for each in newest if each.arm_set not in sets]:
                sets |= await arm_sets.first_sets(transaction, experiment_id, keys)
            page = []
            for decision in newest:
                if most <= 0 or decision.arm_set not in sets:
                    break
                page.append(decision)
                most -= len(decision.chosen)
            ids = [each.decision_id for each in page if each.answered]
            for part in await feedback.of_decisions(transaction, experiment_id, ids):
                parts[part.decision_id, part.slot].append(part)
            for row in await observations.of_decisions(transaction, experiment_id, ids) if ids else ():
                if row.source == Source.FEEDBACK and (row.decision_id, row.slot) not in parts:
                    lone = FeedbackRow("", row.slot, "", row.payoff, False, row.settled_at, row.metrics)
                    parts[row.decision_id, row.slot] = [lone]
        found += page
        if not page or len(page) == len(newest) < _PAGE:
            break
        through = math.nextafter(page[-1].decided_at, -math.inf)
    return Lesson(found[::-1], sets, parts)
