"""Each arm's cumulative loss estimate, when arms come and go.

An absent arm that gathered no losses would come back to take all the traffic. So it is charged whatever
the leader of each offer is charged, and returns as far behind as it left. A new arm starts level with
the leader of its first offer. With a fixed offer neither rule applies.
"""

from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from hbalgo.finite.arm_ids import MAX_REMEMBERED_ARMS, pack_ids, unpack_ids
from hbalgo.offer import ArmSet, Floats
from hbalgo.policy import Arrays

_UNKNOWN = -1


class CumulativeLosses:
    def __init__(self) -> None:
        self._places: dict[str, int] = {}
        # A column per arm, as it stood when last offered: its losses, the leaders' losses and the round.
        self._table = np.zeros((3, 1))
        self._leaders_losses = 0.0

    def _find(self, arms: ArmSet) -> NDArray[np.intp]:
        return np.fromiter(map(self._places.get, arms.ids, repeat(_UNKNOWN)), np.intp, len(arms))

    def _at(self, places: NDArray[np.intp]) -> Floats:
        losses: Floats = self._table[0, places] + (self._leaders_losses - self._table[1, places])
        new = places == _UNKNOWN
        if new.any():
            losses[new] = self._leaders_losses if new.all() else losses[~new].min()
        return losses

    def of(self, arms: ArmSet) -> Floats:
        """(K,) in the order of `arms`."""
        return self._at(self._find(arms))

    def add(self, arms: ArmSet, index: int, estimate: float, round_number: int) -> None:
        """Charge the arm at `index` of an offer."""
        places = self._find(arms)
        losses = self._at(places)
        least_before = losses.min()
        losses[index] += estimate
        self._leaders_losses += float(losses.min() - least_before)
        if places.min() == _UNKNOWN:
            self._admit(arms, places)
        self._table[0, places] = losses
        self._table[1, places] = self._leaders_losses
        self._table[2, places] = round_number
        if len(self._places) > max(MAX_REMEMBERED_ARMS, 2 * len(arms)):
            self._forget_older_half()

    def _admit(self, arms: ArmSet, places: NDArray[np.intp]) -> None:
        for index in arms.by_id[places[arms.by_id] == _UNKNOWN].tolist():
            places[index] = self._places[arms.ids[index]] = len(self._places)
        if len(self._places) > self._table.shape[1]:
            self._table = np.pad(self._table, ((0, 0), (0, len(self._places))))

    def _forget_older_half(self) -> None:
        ids = list(self._places)
        kept = np.argsort(self._table[2, : len(ids)], kind="stable")[len(ids) // 2 :]
        self._places = {ids[old]: new for new, old in enumerate(kept.tolist())}
        self._table = self._table[:, kept]

    def gaps_of_latest(self) -> Floats:
        """How far each arm of the latest offer is behind its leader."""
        rounds = self._table[2, : max(len(self._places), 1)]
        losses = self._at(np.flatnonzero(rounds == rounds.max()))
        gaps: Floats = losses - losses.min()
        return gaps

    def by_arm(self) -> dict[str, float]:
        return dict(zip(self._places, self._at(np.arange(len(self._places))).tolist(), strict=True))

    def arrays(self) -> Arrays:
        return {
            "arms": pack_ids(self._places),
            "losses": self._table[:, : max(len(self._places), 1)].copy(),
            "leaders_losses": np.array(self._leaders_losses),
        }

    def restore(self, arrays: Arrays) -> None:
        self._places = {arm_id: place for place, arm_id in enumerate(unpack_ids(arrays["arms"]))}
        self._table = arrays["losses"].copy()
        self._leaders_losses = float(arrays["leaders_losses"])
