"""Saving and loading of the parts of `auto`, whose state is all numbers and arrays."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[Any]]


class Saved:
    """A part whose learned state is the attributes named in `saved`, some of which may be parts too."""

    saved: ClassVar[tuple[str, ...]]

    def save(self, prefix: str = "") -> dict[str, NDArray[Any]]:
        arrays: dict[str, NDArray[Any]] = {}
        for name in self.saved:
            value = getattr(self, name)
            if isinstance(value, Saved):
                arrays |= value.save(f"{prefix}{name}.")
            else:
                arrays[prefix + name] = np.array(value)
        return arrays

    def load(self, arrays: Arrays, prefix: str = "") -> None:
        for name in self.saved:
            part = getattr(self, name)
            if isinstance(part, Saved):
                part.load(arrays, f"{prefix}{name}.")
            else:
                array = arrays[prefix + name]
                setattr(self, name, np.array(array, order="C") if array.ndim else array.item())


def padded(array: NDArray[Any], *shape: int) -> NDArray[Any]:
    """`array` in the corner of zeros of a shape that is no smaller."""
    if array.shape == shape:
        return array
    larger = np.zeros(shape, array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger
