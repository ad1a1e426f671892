"""Nested dataclasses of numbers and arrays, as flat named arrays and back.

The fields' names are the stored format, so renaming one calls for a new format and a conversion.
"""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[Any]]
T = TypeVar("T")
_LARGE = 4096


def to_arrays(state: Any, prefix: str = "") -> dict[str, NDArray[Any]]:
    arrays: dict[str, NDArray[Any]] = {}
    for spec in fields(state):
        value = getattr(state, spec.name)
        if is_dataclass(value):
            arrays |= to_arrays(value, f"{prefix}{spec.name}.")
        elif np.size(value) > _LARGE and 3 * np.count_nonzero(value) < value.size:
            # Rows of ids and categories are nearly all zeros.
            places = np.flatnonzero(value)
            parts = {
                "shape": np.array(value.shape),
                "places": places.astype(np.int32),
                "values": value.take(places),
            }
            arrays |= {f"{prefix}{spec.name}.{name}": part for name, part in parts.items()}
        else:
            arrays[prefix + spec.name] = np.array(value, order="C")
    return arrays


def from_arrays(kind: type[T], arrays: Arrays, prefix: str = "") -> T:
    values: dict[str, Any] = {}
    for spec in fields(kind):  # type: ignore[arg-type]
        if isinstance(spec.type, type) and is_dataclass(spec.type):
            values[spec.name] = from_arrays(spec.type, arrays, f"{prefix}{spec.name}.")
        elif prefix + spec.name not in arrays:
            shape, places, filled = (
                arrays[f"{prefix}{spec.name}.{name}"] for name in ("shape", "places", "values")
            )
            values[spec.name] = np.zeros(shape, filled.dtype)
            values[spec.name].put(places, filled)
        else:
            array = np.array(arrays[prefix + spec.name], order="C")
            values[spec.name] = array if array.ndim else array.item()
    return kind(**values)
