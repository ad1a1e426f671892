"""Policies that keep a separate record of each arm's own payoffs, and play unplayed arms first."""

from abc import abstractmethod
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Generic, TypeVar

import numpy as np

from hbalgo.finite.arm_ids import MAX_REMEMBERED_ARMS, pack_ids, unpack_ids
from hbalgo.offer import Floats, Observation, Offer
from hbalgo.policy import Arrays, Policy, Problem, Snapshot
from hbalgo.settings import Settings
from hbalgo.ties import shared_equally

# The papers keep every payoff. Past this many numbers for one arm, a record merges some.
MAX_POINTS = 8192


def no_points() -> Floats:
    return np.empty(0)


@dataclass
class ArmRecord:
    """Its fields are numbers and one-dimensional arrays, which a snapshot holds by their `stored` names."""

    count: int = field(default=0, metadata={"stored": "count"})
    last_payoff: float = field(default=0.0, metadata={"stored": "last_payoff"})

    def add(self, payoff: float) -> None:
        self.count += 1
        self.last_payoff = payoff


@dataclass
class Sample(ArmRecord):
    """Payoffs whose order does not matter, as weighted points."""

    values: Floats = field(default_factory=no_points, metadata={"stored": "values"})
    weights: Floats = field(default_factory=no_points, metadata={"stored": "weights"})

    def add(self, payoff: float) -> None:
        super().add(payoff)
        if len(self.values) == MAX_POINTS:
            self._merge_closest()
        self.values, self.weights = np.append(self.values, payoff), np.append(self.weights, 1.0)

    def _merge_closest(self) -> None:
        """Replace the tighter half of neighbouring pairs by their means. The tails stay whole."""
        order = self.values.argsort(kind="stable")
        values, weights = self.values[order].reshape(-1, 2), self.weights[order].reshape(-1, 2)
        totals = weights.sum(axis=1)
        variance_lost = weights.prod(axis=1) / totals * (values[:, 1] - values[:, 0]) ** 2
        merged, whole = np.split(variance_lost.argsort(kind="stable"), 2)
        self.values = np.append(values[whole], (np.vecdot(values, weights) / totals)[merged])
        self.weights = np.append(weights[whole], totals[merged])


S = TypeVar("S", bound=Settings)
R = TypeVar("R", bound=ArmRecord)


class RecordPolicy(Policy[S], Generic[S, R]):
    def __init__(self, settings: S, problem: Problem, record_type: type[R]) -> None:
        super().__init__(settings, problem)
        self._record_type = record_type
        # The least recently played comes first.
        self._records: OrderedDict[str, R] = OrderedDict()
        self._observations = 0

    @abstractmethod
    def _among_played(self, records: Sequence[R]) -> Floats:
        """The probabilities of arms that all have payoffs."""

    @abstractmethod
    def _learn(self, record: R, payoff: float) -> None:
        """Take a payoff of which more is better. It is already counted in `_observations`."""

    def probabilities(self, offer: Offer, rng: np.random.Generator) -> Floats:
        unplayed = [arm_id not in self._records for arm_id in offer.arms.ids]
        if any(unplayed):
            return shared_equally(np.array(unplayed))
        return self._among_played([self._records[arm_id] for arm_id in offer.arms.ids])

    def update(self, observation: Observation) -> None:
        self._observations += 1
        record = self._records.pop(observation.arm, None) or self._record_type()
        self._learn(record, self.problem.sign * float(observation.payoff))
        self._records[observation.arm] = record
        if len(self._records) > MAX_REMEMBERED_ARMS:
            self._records.popitem(last=False)

    def _arrays(self) -> Arrays:
        arrays = {"arms": pack_ids(self._records), "observations": np.array(self._observations)}
        for spec in fields(self._record_type):
            column = [getattr(record, spec.name) for record in self._records.values()]
            if spec.type is Floats:
                arrays[spec.metadata["stored"]] = np.concatenate([no_points(), *column])
                arrays[spec.metadata["stored"] + "_ends"] = np.cumsum(
                    [len(each) for each in column], dtype=np.int64
                )
            else:
                arrays[spec.metadata["stored"]] = np.array(column)
        return arrays

    def _restore(self, arrays: Arrays) -> None:
        self._observations = int(arrays["observations"])
        columns = [
            [
                part.copy()
                for part in np.split(
                    arrays[spec.metadata["stored"]], arrays[spec.metadata["stored"] + "_ends"]
                )[:-1]
            ]
            if spec.type is Floats
            else arrays[spec.metadata["stored"]].tolist()
            for spec in fields(self._record_type)
        ]
        records = map(self._record_type, *columns)
        self._records = OrderedDict(zip(unpack_ids(arrays["arms"]), records, strict=True))

    def snapshot(self) -> Snapshot:
        return Snapshot(1, self._arrays())

    def restore(self, snapshot: Snapshot) -> None:
        self._restore(snapshot.arrays_in_format(1))
