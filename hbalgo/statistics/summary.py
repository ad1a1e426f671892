"""What results are made from: a digest of an experiment's log, of bounded size."""

import zlib
from array import array
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from hbalgo.offer import Observation
from hbalgo.policy import Problem, Snapshot
from hbalgo.statistics.control import PAYOFF, Entry, GroupTotals
from hbalgo.statistics.digest import Digest, Rows
from hbalgo.statistics.exposure import Exposure, pack_ids, unpack_ids
from hbalgo.statistics.guardrails import Breach, Guardrail
from hbalgo.statistics.intervals import LEVEL
from hbalgo.statistics.metrics import Metrics
from hbalgo.statistics.moments import SMALLEST_PROBABILITY
from hbalgo.statistics.segments import Candidates, Category, pack_categories, unpack_categories
from hbalgo.statistics.timeline import Timeline
from hbalgo.statistics.units import BUCKETS, unit_hash

_FORMAT = 2
_WIDTH = len(Rows._fields)
_BLOCK = 2500


class Summary:
    """Follows the log like a policy: its state is a function of the ordered observations.

    Attributes:
        with_context: how many observations had a context.
        imported: how many were chosen by some other policy than the experiment's.
        later_slots: how many came after their decision's first slot, and not by uniform choice.
        first_slots, first_slot_total: the number and the summed payoffs of the first slots.
        unknown_offers: how many came from a log that did not say what else was offered.
        untimed: how many had no probability, and the time of the first that had none.
        all_uniform: every choice so far was uniform.
        groups: the policy's group and the control's, over the whole log.
    """

    # Raised when the same observations would lead to another state.
    revision: ClassVar[int] = 2

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.exposure = Exposure()
        self.metrics = Metrics()
        self.groups = GroupTotals()
        self.with_context = self.imported = self.later_slots = self.first_slots = self.unknown_offers = 0
        self.first_slot_total = 0.0
        self.all_uniform = True
        self.untimed, self._untimed_at = 0, 0.0
        self._armed_at = 0.0
        # The groups since then. None until the guardrails are armed anew.
        self._guarded: GroupTotals | None = None
        self._start_block(Digest())

    def update(
        self,
        observation: Observation,
        decided_at: float,
        *,
        imported: bool = False,
        unit: str | None = None,
        decision_id: str | None = None,
        control_share: float = 0.0,
        metrics: Mapping[str, float] | None = None,
        armed_at: float = 0.0,
    ) -> None:
        """An observation of the policy's group. Times are in seconds since the epoch.

        `control_share` was in force at the decision. Guardrails count the decisions from the latest
        `armed_at` on. Without a unit, `decision_id` ties a decision's slots together.
        """
        offer, arm, payoff, slot = observation.offer, observation.arm, observation.payoff, observation.slot
        ids, probability = offer.arms.ids, observation.probability
        uniform = probability is not None and abs(probability * (len(ids) - slot) - 1) <= 1e-3
        self.all_uniform &= uniform
        if slot:
            # Its probability is conditional on the slots before it, so only uniform choice tells its own.
            weight, gap_weight = 0.0, float(self.all_uniform * len(ids))
            self.later_slots += not uniform
        else:
            weight = 0.0 if probability is None else 1 / max(probability, SMALLEST_PROBABILITY)
            gap_weight = weight or 1.0
            self.first_slots += 1
            self.first_slot_total += payoff
        self.exposure.add(ids, weight > 0)
        self.with_context += bool(offer.context)
        self.imported += imported
        self.unknown_offers += len(ids) == 1 and probability != 1
        reported = self.metrics.add(metrics, arm) if metrics else ()
        if control_share:
            values = [(PAYOFF, payoff), *reported]
            self._compare(Entry(True, control_share, slot, unit, decision_id, values), decided_at, armed_at)

        if probability is None and (not self.untimed or decided_at == self._untimed_at):
            # A log without times is given one time. Its order is then all that tells of the baseline.
            self._untimed_at = decided_at
            decided_at += self.untimed * 1e-6
            self.untimed += 1
        group = self._groups_of_arms.setdefault(arm, len(self._groups_of_arms) + 1)
        bucket = -1 if unit is None else unit_hash(unit) % BUCKETS
        mask = self._candidates.mask(offer.context) if offer.context else 0
        checksum = _features_checksum(observation)
        self._rows.fromlist([payoff, weight, len(ids), checksum, decided_at, gap_weight, bucket, mask, group])
        if len(self._rows) >= _BLOCK * _WIDTH:
            self._start_block(self.digest())
            self.metrics.keep(self._groups_of_arms)

    def update_control(
        self,
        payoff: float,
        decided_at: float,
        *,
        control_share: float,
        slot: int = 0,
        unit: str | None = None,
        decision_id: str | None = None,
        metrics: Mapping[str, float] | None = None,
        armed_at: float = 0.0,
    ) -> None:
        """A payoff of the control's group, with the arguments of `update`."""
        values = [(PAYOFF, payoff), *self.metrics.add(metrics or {}, None)]
        self._compare(Entry(False, control_share, slot, unit, decision_id, values), decided_at, armed_at)

    def breached(self, guardrails: Sequence[Guardrail], armed_at: float = 0.0) -> Breach | None:
        """The first that is shown to be breached since `armed_at`. All looks at all share one error rate."""
        if not guardrails or armed_at > self._armed_at:
            return None
        contrast, risk = (self._guarded or self.groups).reading(), (1 - LEVEL) / len(guardrails)
        for guardrail in guardrails:
            of_payoff = guardrail.metric == "payoff"
            column = PAYOFF if of_payoff else self.metrics.columns.get(guardrail.metric)
            goal = guardrail.goal or (self.problem.goal if of_payoff else "maximize")
            if column and (breach := guardrail.breach(contrast.versus(column, goal, risk))):
                return breach
        return None

    def digest(self) -> Digest:
        """Of every observation of the policy's group so far."""
        return self._digest.with_rows(list(self._groups_of_arms), self._candidates.new, self._waiting_rows())

    def timeline(self) -> tuple[list[str], Timeline]:
        """The arms and the timeline alone, which is quicker."""
        return list(self._groups_of_arms), self._digest.timeline.with_payoffs(
            *self._waiting_rows().compared()
        )

    def snapshot(self) -> Snapshot:
        arrays: dict[str, NDArray[Any]] = {
            "new_arms": pack_ids(list(self._groups_of_arms)[len(self._digest.arms) :]),
            "new_categories": pack_categories(self._candidates.new),
            "waiting_rows": np.array(self._rows).reshape(-1, _WIDTH),
            "counts": np.array([self.with_context, self.imported, self.later_slots, self.first_slots]),
            "first_slot_total": np.array(self.first_slot_total),
            "unknown_offers": np.array(self.unknown_offers),
            "untimed": np.array(self.untimed),
            "untimed_at": np.array(self._untimed_at, np.float64),
            "all_uniform": np.array(self.all_uniform),
            "armed_at": np.array(self._armed_at, np.float64),
            **self._digest.arrays(),
            **self.exposure.arrays(),
            **self.metrics.arrays(),
            **self.groups.arrays("groups"),
            **(self._guarded.arrays("guarded") if self._guarded else {}),
        }
        return Snapshot(_FORMAT, {name: stored.copy() for name, stored in arrays.items()})

    def restore(self, snapshot: Snapshot) -> None:
        given = self._from_format_1(snapshot) if snapshot.format == 1 else snapshot.arrays_in_format(_FORMAT)
        arrays = {name: stored.copy() for name, stored in given.items()}
        new = unpack_ids(arrays["new_arms"]), unpack_categories(arrays["new_categories"])
        self._start_block(Digest.from_arrays(arrays), *new)
        self._rows.fromlist(arrays["waiting_rows"].ravel().tolist())
        self.with_context, self.imported, self.later_slots, self.first_slots = arrays["counts"].tolist()
        self.first_slot_total = arrays["first_slot_total"].item()
        self.unknown_offers = arrays["unknown_offers"].item()
        self.untimed, self._untimed_at = arrays["untimed"].item(), arrays["untimed_at"].item()
        self.all_uniform, self._armed_at = arrays["all_uniform"].item(), arrays["armed_at"].item()
        self.exposure.restore(arrays)
        self.metrics.restore(arrays)
        self.groups.restore(arrays, "groups")
        self._guarded = GroupTotals() if "guarded_sums" in arrays else None
        if self._guarded:
            self._guarded.restore(arrays, "guarded")

    def _from_format_1(self, snapshot: Snapshot) -> Mapping[str, NDArray[Any]]:
        """It had no timeline, units or groups, which start empty. Its waiting rows named their arms."""
        arrays = {**Summary(self.problem).snapshot().arrays, **snapshot.arrays}
        known, waiting = unpack_ids(arrays["arms"]), unpack_ids(arrays["waiting_arms"])
        groups = {arm: group for group, arm in enumerate(dict.fromkeys(known + waiting), 1)}
        added = np.array([(0, -1, 0, groups[arm]) for arm in waiting], np.float64).reshape(-1, 4)
        return arrays | {
            "new_arms": pack_ids(list(groups)[len(known) :]),
            "waiting_rows": np.hstack([arrays["waiting_rows"], added]),
        }

    def _compare(self, entry: Entry, decided_at: float, armed_at: float) -> None:
        if armed_at > self._armed_at:
            self._armed_at, self._guarded = armed_at, GroupTotals()
        # At a share of 1 nothing is left to chance.
        if not 0 < entry.share < 1:
            return
        self.groups.add(entry)
        if self._guarded and decided_at >= self._armed_at:
            self._guarded.add(entry)

    def _start_block(
        self, digest: Digest, new_arms: Sequence[str] = (), new_categories: Sequence[Category] = ()
    ) -> None:
        self._digest, self._rows = digest, array("d")
        self._groups_of_arms = {arm: group for group, arm in enumerate([*digest.arms, *new_arms], 1)}
        self._candidates = Candidates(digest.segments, new_categories)

    def _waiting_rows(self) -> Rows:
        return Rows._make(np.array(self._rows).reshape(-1, _WIDTH).T)


def _features_checksum(observation: Observation) -> int:
    arms = observation.offer.arms
    if arms.vectors is not None and arms.has_vector[observation.index]:
        return zlib.crc32(arms.vectors[observation.index].tobytes())
    if arms.named is not None and (named := arms.named[observation.index]):
        return zlib.crc32(ascii(sorted(named.items())).encode())
    return 0
