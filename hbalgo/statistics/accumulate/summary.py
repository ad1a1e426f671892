"""What results are made from: a digest of an experiment's log, of bounded size."""

import zlib
from array import array
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from hbalgo.finite.arm_ids import pack_ids, unpack_ids
from hbalgo.offer import Observation
from hbalgo.policy import Problem, Snapshot
from hbalgo.statistics.accumulate.digest import Digest, Rows
from hbalgo.statistics.accumulate.exposure import Exposure
from hbalgo.statistics.accumulate.formats import FORMAT, in_current_format, pack_json, unpack_json
from hbalgo.statistics.accumulate.groups import PAYOFF, Entry, GroupTotals
from hbalgo.statistics.accumulate.metrics import Metrics
from hbalgo.statistics.accumulate.segments import Candidates, Category, pack_categories, unpack_categories
from hbalgo.statistics.accumulate.units import BUCKETS, unit_hash
from hbalgo.statistics.moments import SMALLEST_PROBABILITY

_WIDTH = len(Rows._fields)
_BLOCK = 2500


@dataclass
class Tally:
    """Of the policy's observations.

    Attributes:
        total: the sum of their payoffs.
        with_context: how many had a context.
        imported: how many were chosen by some other policy than the experiment's.
        later_slots: how many were pinned, had scores or came after their decision's first slot, once
            not every choice was uniform.
        first_slots, first_slot_total: the number and the summed payoffs of the first slots without a pin.
        unknown_offers: how many came from a log that did not say what else was offered.
        untimed, untimed_at: how many had no probability, and the time of the first that had none.
        all_uniform: every choice so far was uniform.
    """

    total: float = 0.0
    with_context: int = 0
    imported: int = 0
    later_slots: int = 0
    first_slots: int = 0
    first_slot_total: float = 0.0
    unknown_offers: int = 0
    untimed: int = 0
    untimed_at: float = 0.0
    all_uniform: bool = True


class Summary:
    """Follows the log like a policy: its state is a function of the ordered observations."""

    # Raised when the same observations would lead to another state.
    revision: ClassVar[int] = 4

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.tally = Tally()
        self.exposure = Exposure()
        self.metrics = Metrics()
        self.groups = GroupTotals()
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
        watched: Collection[str] = ("payoff",),
    ) -> None:
        """An observation of the policy's group. Times are in seconds since the epoch.

        `control_share` was in force at the decision. Guardrails count the decisions from the latest
        `armed_at` on, and may judge what is `watched`. Without a unit, `decision_id` ties slots together.
        """
        offer, arm, payoff, slot = observation.offer, observation.arm, observation.payoff, observation.slot
        ids, probability, tally = offer.arms.ids, observation.probability, self.tally
        draws, is_pinned = slot, slot in offer.pins
        if offer.pins or offer.excluded:
            ids = _open_arms(observation)
            draws -= sum(pinned < slot for pinned in offer.pins)
        uniform = not is_pinned and bool(abs((probability or 0) * (len(ids) - draws) - 1) <= 1e-3)
        tally.all_uniform &= uniform
        tally.later_slots += not tally.all_uniform and bool(draws or is_pinned or offer.scores)
        if draws or is_pinned:
            # Its probability is conditional on the slots before it, so only uniform choice tells its own.
            weight, gap_weight = 0.0, float(tally.all_uniform * len(ids))
        else:
            weight = 0.0 if probability is None else 1 / max(probability, SMALLEST_PROBABILITY)
            gap_weight = weight or 1.0
            tally.first_slots += 1
            tally.first_slot_total += payoff
        known = bool(len(ids) > 1 or probability == 1)
        tally.total += payoff
        tally.with_context += bool(offer.context)
        tally.imported += imported
        tally.unknown_offers += not known
        if earlier := self.exposure.add(ids, weighted=weight > 0, known=known):
            self._start_block(self.digest().with_layers(earlier))
        elif self.exposure.varying is None and self._digest.timeline.layers > 1:
            self._start_block(self.digest().with_layers(None))
        columns = self.metrics.watch(watched)
        values = [(PAYOFF, payoff), *(self.metrics.add(metrics, arm) if metrics else ())]
        if control_share:
            entry = Entry(True, control_share, slot, unit, decision_id, values)
            self._compare(entry, decided_at, armed_at, columns)

        if probability is None and (not tally.untimed or decided_at == tally.untimed_at):
            # A log without times is given one time. Its order is then all that tells of the baseline.
            tally.untimed_at = float(decided_at)
            decided_at += tally.untimed * 1e-6
            tally.untimed += 1
        group = self._groups_of_arms.setdefault(arm, len(self._groups_of_arms) + 1)
        bucket = -1 if unit is None else unit_hash(unit) % BUCKETS
        mask = self._candidates.mask(offer.context) if offer.context else 0
        checksum, present = _features_checksum(observation), self.exposure.present
        self._rows.fromlist(
            [payoff, weight, len(ids), checksum, decided_at, gap_weight, bucket, mask, group, present]
        )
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
        watched: Collection[str] = ("payoff",),
    ) -> None:
        """A payoff of the control's group, with the arguments of `update`."""
        columns = self.metrics.watch(watched)
        values = [(PAYOFF, payoff), *self.metrics.add(metrics or {}, None)]
        entry = Entry(False, control_share, slot, unit, decision_id, values)
        self._compare(entry, decided_at, armed_at, columns)

    def digest(self) -> Digest:
        """Of every observation of the policy's group so far."""
        rows = Rows._make(np.array(self._rows).reshape(-1, _WIDTH).T)
        return self._digest.with_rows(list(self._groups_of_arms), self._candidates.new, rows)

    def snapshot(self) -> Snapshot:
        arrays = {
            "new_arms": pack_ids(list(self._groups_of_arms)[len(self._digest.arms) :]),
            "new_categories": pack_categories(self._candidates.new),
            "waiting_rows": np.array(self._rows).reshape(-1, _WIDTH),
            "tally": pack_json(vars(self.tally)),
            "metrics": pack_json(vars(self.metrics)),
            **self._digest.arrays(),
            **self.exposure.arrays(),
            **self.groups.arrays(),
        }
        return Snapshot(FORMAT, {name: stored.copy() for name, stored in arrays.items()})

    def restore(self, snapshot: Snapshot) -> None:
        arrays = {name: stored.copy() for name, stored in in_current_format(snapshot).items()}
        new = unpack_ids(arrays["new_arms"]), unpack_categories(arrays["new_categories"])
        self._start_block(Digest.from_arrays(arrays), *new)
        self._rows.fromlist(arrays["waiting_rows"].ravel().tolist())
        self.tally = Tally(**unpack_json(arrays["tally"]))
        self.metrics = Metrics(**unpack_json(arrays["metrics"]))
        self.exposure.restore(arrays)
        self.groups.restore(arrays)

    def _compare(self, entry: Entry, decided_at: float, armed_at: float, watched: Collection[int]) -> None:
        self.groups.arm(armed_at)
        # At a share of 1 nothing is left to chance.
        if 0 < entry.share < 1:
            self.groups.add(entry, decided_at, watched)

    def _start_block(
        self, digest: Digest, new_arms: Sequence[str] = (), new_categories: Sequence[Category] = ()
    ) -> None:
        self._digest, self._rows = digest, array("d")
        self._groups_of_arms = {arm: group for group, arm in enumerate([*digest.arms, *new_arms], 1)}
        self._candidates = Candidates(digest.segments, new_categories)


def _open_arms(observation: Observation) -> tuple[str, ...]:
    """Those that a draw could have chosen. Whoever pins or excludes an arm knows something of the unit."""
    offer = observation.offer
    closed = set(offer.pins.values())
    if observation.arm not in offer.excluded:
        closed |= offer.excluded
    return tuple(arm for arm in offer.arms.ids if arm not in closed) or offer.arms.ids


def _features_checksum(observation: Observation) -> int:
    arms = observation.offer.arms
    if arms.vectors is not None and arms.has_vector[observation.index]:
        return zlib.crc32(arms.vectors[observation.index].tobytes())
    if arms.named is not None and (named := arms.named[observation.index]):
        return zlib.crc32(ascii(sorted(named.items())).encode())
    return 0
