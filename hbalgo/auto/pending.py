"""The observations that wait for the next refit. Adding to them is all that most updates do."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from hbalgo.auto.arrays import Integers, floats, integers
from hbalgo.auto.offers import RANK_LABEL, matches, packed_arm, packed_context, score_ranks
from hbalgo.auto.terms import LABELS, SLOT, Packed, Terms, joined, label, unpacked, vector_labels
from hbalgo.offer import ArmSet, Floats, Observation

# So many arms of every so-manieth offer show how their numbers spread.
_SAMPLED = 8
# The rows of terms that each observation has: the context, the chosen arm, and the sampled ones.
STRIDE = 2 + _SAMPLED
_NOTHING, _ONE = Packed(), np.ones(1).tobytes()


class Waiting(NamedTuple):
    """One observation. `rows` are as many of its `STRIDE` as it needs."""

    payoff: float
    time: float
    probability: float
    inherited: float
    key: int
    kind: int
    rows: list[Packed]


def packed_rows(observation: Observation, number: int, offered: Terms | None) -> list[Packed]:
    """The cost does not grow with the offer, unless it has scores."""
    offer, arms = observation.offer, observation.offer.arms
    rows = [offer.derived(packed_context), _NOTHING]
    if arms.named or offer.scores or arms.vectors is not None:
        places, ranks = [observation.index], offer.derived(score_ranks) if offer.scores else None
        # The chosen arms alone would give a number the spread of the favourite's.
        turn, rest = divmod(number, _SAMPLED)
        if not (turn and rest):
            size = min(len(arms), _SAMPLED)
            places += arms.by_id[(np.arange(size) * len(arms) // size + turn + rest) % len(arms)].tolist()
        rows[1:] = [_described(arms, each, ranks) for each in places]
    if observation.slot:
        rows[1] = _join(rows[1], label("choice", "slot", SLOT, observation.slot), _ONE)
    if offer.pins.get(observation.slot) == observation.arm:
        # Whom the caller pins an arm for is no merit of the arm's.
        rows[1] = _join(rows[1], label("choice", "pinned", SLOT, observation.arm), _ONE)
    if offered:
        rows[1] = _join(rows[1], offered.labels.tobytes(), offered.values.tobytes())
    return rows


def _described(arms: ArmSet, index: int, ranks: Floats | None) -> Packed:
    row = packed_arm(arms.ids[index], arms.named[index]) if arms.named else _NOTHING
    if arms.vectors is not None and arms.has_vector[index]:
        row = _join(row, vector_labels(arms.vectors.shape[1]).tobytes(), arms.vectors[index].tobytes())
    return row if ranks is None else _join(row, RANK_LABEL, ranks[index].tobytes())


def _join(row: Packed, labels: bytes, values: bytes) -> Packed:
    return Packed(row.labels + labels, row.values + values)


@dataclass
class Pending:
    """n waiting observations as arrays.

    Attributes:
        numbers, arms: (n, 4) and (n, 2) the first fields of `Waiting`.
        rows, labels, values: the terms, in n × `STRIDE` rows.
    """

    numbers: Floats = floats(0, 4)
    arms: Integers = integers(0, 2)
    rows: Integers = integers(0)
    labels: Integers = integers(0, LABELS)
    values: Floats = floats(0)

    @classmethod
    def of(cls, waiting: list[Waiting]) -> Self:
        filled = {
            STRIDE * index + place: row
            for index, each in enumerate(waiting)
            for place, row in enumerate(each.rows)
            if row.values
        }
        rows, labels, values = unpacked(list(filled.values())).in_order()
        numbers = np.array([each[:4] for each in waiting], np.float64).reshape(-1, 4)
        arms = np.array([each[4:6] for each in waiting], np.int64).reshape(-1, 2)
        return cls(numbers, arms, np.array(list(filled), np.int64)[rows], labels, values)

    def waiting(self) -> list[Waiting]:
        ends = self.rows.searchsorted(np.arange(STRIDE * len(self.arms) + 1)).tolist()
        rows = [Packed(self.labels[a:b].tobytes(), self.values[a:b].tobytes()) for a, b in pairwise(ends)]
        return [
            Waiting._make([*numbers, *arm, rows[STRIDE * index : STRIDE * (index + 1)]])
            for index, (numbers, arm) in enumerate(
                zip(self.numbers.tolist(), self.arms.tolist(), strict=True)
            )
        ]

    def terms(self) -> tuple[Terms, Terms, Terms]:
        """By observation: the chosen arms' with their matches, the contexts', and the sampled arms'."""
        terms, are_contexts = Terms(self.rows, self.labels, self.values), self.rows % STRIDE == 0
        contexts, arms = terms.where(are_contexts), terms.where(~are_contexts)
        contexts = contexts._replace(rows=contexts.rows // STRIDE)
        ids = np.zeros(STRIDE * len(self.arms), np.int64)
        ids[1::STRIDE] = self.arms[:, 0]
        arms = joined([arms, *matches(arms, ids, contexts, STRIDE)])
        chosen, arms = arms.rows % STRIDE == 1, arms._replace(rows=arms.rows // STRIDE)
        return arms.where(chosen), contexts, arms.where(~chosen)
