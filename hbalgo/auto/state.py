"""Saving and loading of the parts of `auto`, whose state is all numbers and arrays."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[Any]]


def names(**attributes: str) -> Mapping[str, str]:
    return MappingProxyType(attributes)


class Saved:
    """A part with learned state.

    Attributes:
        stored: from each name in a snapshot to the attribute that it holds, which may be a part too. The
            names are the stored format: they stay when an attribute is renamed.
    """

    stored: ClassVar[Mapping[str, str]]

    def save(self, prefix: str = "") -> dict[str, NDArray[Any]]:
        arrays: dict[str, NDArray[Any]] = {}
        for name, attribute in self.stored.items():
            value = getattr(self, attribute)
            if isinstance(value, Saved):
                arrays |= value.save(f"{prefix}{name}.")
            else:
                arrays[prefix + name] = np.array(value, order="C")
        return arrays

    def load(self, arrays: Arrays, prefix: str = "") -> None:
        for name, attribute in self.stored.items():
            part = getattr(self, attribute)
            if isinstance(part, Saved):
                part.load(arrays, f"{prefix}{name}.")
            else:
                array = arrays[prefix + name]
                setattr(self, attribute, np.array(array, order="C") if array.ndim else array.item())
        self._derive()

    def _derive(self) -> None:
        """Work out whatever the part keeps that follows from what is stored."""
