"""Epochs of one arm, when feedback is late and the arm may leave the offer.

Payoffs collect in one open bucket per feature vector, and a full bucket closes as an epoch. With a fixed
offer and prompt feedback only one bucket is ever open, which is the papers' algorithm.
"""

from abc import abstractmethod
from collections import OrderedDict
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hbalgo.facts import Facts
from hbalgo.linear.optimism import MomentPolicy, MomentSettings
from hbalgo.offer import Floats
from hbalgo.policy import Arrays, LearningWarning, Problem

MAX_OPEN_BUCKETS = 1024
_FEWEST_TO_WARN = 50


@dataclass(slots=True)
class _Bucket:
    count: int = 0
    last_payoff: float = 0.0
    group_sums: list[float] = field(default_factory=list)


def _key(vector: Floats) -> bytes:
    # Adding zero turns −0.0 into 0.0.
    return (vector + 0.0).tobytes()


class EpochPolicy(MomentPolicy):
    """An epoch is `length` payoffs of one vector, split in order into `groups` equal groups."""

    def __init__(self, settings: MomentSettings, problem: Problem, length: int, groups: int) -> None:
        super().__init__(settings, problem)
        self._length, self._groups = length, groups
        # The least recently fed comes first.
        self._buckets: OrderedDict[bytes, _Bucket] = OrderedDict()
        self._discarded = 0

    @classmethod
    def suggest(cls, facts: Facts) -> dict[str, Any]:
        return {**super().suggest(facts), "moment_bound": facts.central_moment}

    @abstractmethod
    def _close_epoch(self, vector: Floats, group_means: Floats) -> None: ...

    def _best(self, vectors: Floats) -> NDArray[np.bool_]:
        """Ties go to the fullest open bucket, or plays would scatter and no epoch would close."""
        tied = super()._best(vectors)
        if self._buckets and np.count_nonzero(tied) > 1:
            buckets = [self._buckets.get(_key(vector)) for vector in vectors[tied]]
            counts = np.array([bucket.count if bucket else 0 for bucket in buckets])
            tied[np.flatnonzero(tied)] = counts == counts.max()
        return tied

    def _learn(self, vector: Floats, payoff: float) -> None:
        key, group_size = _key(vector), self._length // self._groups
        bucket = self._buckets.pop(key, None) or _Bucket()
        if bucket.count:
            self._moment.add_difference(payoff - bucket.last_payoff, self.settings.moment_order)
        if bucket.count < self._groups * group_size:
            if bucket.count % group_size == 0:
                bucket.group_sums.append(0.0)
            bucket.group_sums[-1] += payoff
        bucket.count += 1
        bucket.last_payoff = payoff
        if bucket.count == self._length:
            self._close_epoch(vector, np.array(bucket.group_sums) / group_size)
            return
        self._buckets[key] = bucket
        if len(self._buckets) > MAX_OPEN_BUCKETS:
            self._discarded += self._buckets.popitem(last=False)[1].count

    def _arrays(self) -> Arrays:
        buckets = self._buckets.values()
        return {
            **super()._arrays(),
            "bucket_vectors": np.frombuffer(b"".join(self._buckets)).reshape(-1, self._dimension),
            "bucket_counts": np.array([bucket.count for bucket in buckets], dtype=np.int64),
            "bucket_last_payoffs": np.array([bucket.last_payoff for bucket in buckets]),
            "bucket_groups": np.array([len(bucket.group_sums) for bucket in buckets], dtype=np.int64),
            "bucket_sums": np.array([total for bucket in buckets for total in bucket.group_sums]),
            "discarded": np.array(self._discarded),
        }

    def _restore(self, arrays: Arrays) -> None:
        super()._restore(arrays)
        self._discarded = int(arrays["discarded"])
        sums = iter(arrays["bucket_sums"].tolist())
        columns = (arrays[f"bucket_{name}"] for name in ("vectors", "counts", "last_payoffs", "groups"))
        self._buckets = OrderedDict(
            (_key(vector), _Bucket(int(count), float(last_payoff), list(islice(sums, groups))))
            for vector, count, last_payoff, groups in zip(*columns, strict=True)
        )

    def _state(self) -> dict[str, Any]:
        return {
            **super()._state(),
            "epochs": self._points,
            "epoch_length": self._length,
            "groups": self._groups,
            "open_buckets": len(self._buckets),
            "waiting_payoffs": sum(bucket.count for bucket in self._buckets.values()),
            "discarded_payoffs": self._discarded,
        }

    def _warnings(self) -> list[LearningWarning]:
        warnings = super()._warnings()
        lone = sum(bucket.count == 1 for bucket in self._buckets.values())
        if lone + self._discarded >= max(_FEWEST_TO_WARN, self._observations / 2):
            message = (
                f"The arms' feature vectors rarely repeat. {self.name} learns only from {self._length:,} "
                f"payoffs of the same vector, and has completed {self._points:,} such epochs in "
                f"{self._observations:,} observations. Use `tofu` or `auto` for arms that keep changing."
            )
            warnings.append(LearningWarning("arms_never_repeat", message))
        return warnings
