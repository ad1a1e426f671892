"""What results are made from: a digest of an experiment's log, of bounded size."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hbalgo.offer import Floats, Observation
from hbalgo.policy import Problem, Snapshot
from hbalgo.statistics.digest import Digest
from hbalgo.statistics.exposure import Exposure, pack_ids, unpack_ids
from hbalgo.statistics.moments import SMALLEST_PROBABILITY

_FORMAT = 1
_BLOCK = 2500


class Summary:
    """Follows the log like a policy: its state is a function of the ordered observations.

    Attributes:
        with_context: how many observations had a context.
        imported: how many were chosen by some other policy than the experiment's.
        later_slots: how many came after their decision's first slot, and not by uniform choice.
        first_slots, first_slot_total: the number and the summed payoffs of the first slots.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.exposure = Exposure()
        self.with_context = self.imported = self.later_slots = self.first_slots = 0
        self.first_slot_total = 0.0
        self._digest = Digest()
        self._arms: list[str] = []
        self._rows: list[tuple[float, ...]] = []

    def update(self, observation: Observation, decided_at: float, *, imported: bool = False) -> None:
        """`decided_at` is in seconds since the epoch."""
        ids, probability = observation.offer.arms.ids, observation.probability
        # A later slot's probability is conditional on the slots before it.
        weight = 0 if probability is None or observation.slot else 1 / max(probability, SMALLEST_PROBABILITY)
        self.exposure.add(ids, weight > 0)
        self.with_context += bool(observation.offer.context)
        self.imported += imported
        if observation.slot:
            self.later_slots += abs((probability or 0) * (len(ids) - observation.slot) - 1) > 1e-3
        else:
            self.first_slots += 1
            self.first_slot_total += observation.payoff
        self._arms.append(observation.arm)
        self._rows.append((observation.payoff, weight, len(ids), _features_checksum(observation), decided_at))
        if len(self._arms) == _BLOCK:
            self._digest, self._arms, self._rows = self.digest(), [], []

    def digest(self) -> Digest:
        """Of every observation so far."""
        return self._digest.with_observations(self._arms, self._waiting_rows())

    def snapshot(self) -> Snapshot:
        own: dict[str, NDArray[Any]] = {
            "waiting_arms": pack_ids(self._arms),
            "waiting_rows": self._waiting_rows(),
            "counts": np.array([self.with_context, self.imported, self.later_slots, self.first_slots]),
            "first_slot_total": np.array(self.first_slot_total),
        }
        return Snapshot(_FORMAT, self._digest.arrays() | self.exposure.arrays() | own)

    def restore(self, snapshot: Snapshot) -> None:
        arrays = snapshot.arrays_in_format(_FORMAT)
        self._digest = Digest.from_arrays(arrays)
        self.exposure.restore(arrays)
        self._arms = unpack_ids(arrays["waiting_arms"])
        self._rows = list(map(tuple, arrays["waiting_rows"].tolist()))
        self.with_context, self.imported, self.later_slots, self.first_slots = arrays["counts"].tolist()
        self.first_slot_total = arrays["first_slot_total"].item()

    def _waiting_rows(self) -> Floats:
        return np.array(self._rows, np.float64).reshape(-1, 5)


def _features_checksum(observation: Observation) -> int:
    arms = observation.offer.arms
    if arms.vectors is not None and arms.has_vector[observation.index]:
        return zlib.crc32(arms.vectors[observation.index].tobytes())
    if arms.named is not None and (named := arms.named[observation.index]):
        return zlib.crc32(ascii(sorted(named.items())).encode())
    return 0
