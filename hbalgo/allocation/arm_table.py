"""Numbers about each arm and each pair of arms, in bounded memory, while arms come and go."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hbalgo.allocation.period import MAX_ARMS
from hbalgo.finite.arm_ids import pack_ids, unpack_ids
from hbalgo.offer import Floats
from hbalgo.policy import Arrays as Arrays

MAX_REMEMBERED = MAX_ARMS + 200

Places = NDArray[np.intp]


class ArmTable:
    """Arrays by their stored names, each with one axis or more over the arms. An unknown arm has zeros."""

    def __init__(self, name: str, **axes: int) -> None:
        self._name = name
        self.places: dict[str, int] = {}
        self._arrays = {key: np.zeros((0,) * count) for key, count in {**axes, "absence": 1}.items()}

    def __getitem__(self, key: str) -> Floats:
        return self._arrays[key]

    def __setitem__(self, key: str, values: Floats) -> None:
        self._arrays[key] = values

    def of(self, arms: Sequence[str]) -> dict[str, Floats]:
        """A copy of every array, for these arms in this order."""
        places = np.array([self.places.get(arm, -1) for arm in arms], np.intp)
        if places.min() >= 0:
            return {key: array[block(places, array.ndim)] for key, array in self._arrays.items()}
        (known,) = np.nonzero(places >= 0)
        copies = {key: np.zeros((len(arms),) * array.ndim) for key, array in self._arrays.items()}
        for key, copy in copies.items():
            copy[block(known, copy.ndim)] = self._arrays[key][block(places[known], copy.ndim)]
        return copies

    def admit(self, arms: Sequence[str]) -> Places:
        """The places of these arms. New ones may push out those that have been absent longest."""
        self["absence"] += 1
        self["absence"][[self.places[arm] for arm in arms if arm in self.places]] = 0
        if new := [arm for arm in arms if arm not in self.places]:
            ids = self.others((), MAX_REMEMBERED - len(new)) + new
            self._arrays = self.of(ids)
            self.places = {arm: place for place, arm in enumerate(ids)}
        return np.array([self.places[arm] for arm in arms], np.intp)

    def others(self, arms: Sequence[str], count: int) -> list[str]:
        """At most `count` known arms that are not among `arms`, the most recently admitted first."""
        known, excluded = list(self.places), set(arms)
        by_absence = (known[place] for place in np.argsort(self["absence"], kind="stable").tolist())
        return [arm for arm in by_absence if arm not in excluded][:count]

    def spread(self, places: Places, values: Floats) -> Floats:
        """`values` at `places`, and 0 for every other arm."""
        everywhere = np.zeros(len(self.places))
        everywhere[places] = values
        return everywhere

    def arrays(self) -> Arrays:
        stored = {f"{self._name}_{key}": array.copy() for key, array in self._arrays.items()}
        return {**stored, f"{self._name}_arms": pack_ids(self.places)}

    def restore(self, arrays: Arrays) -> None:
        self.places = {arm: place for place, arm in enumerate(unpack_ids(arrays[f"{self._name}_arms"]))}
        self._arrays = {key: np.array(arrays[f"{self._name}_{key}"], order="C") for key in self._arrays}


def block(places: Places, axes: int) -> tuple[Places, ...]:
    return (places,) if axes == 1 else (places[:, None], places)
