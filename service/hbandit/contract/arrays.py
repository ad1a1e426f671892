"""Arrays as JSON, for the published scorer. The client imports this too."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

SCORER_FORMAT = 1


def to_json(arrays: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
    return {
        name: {"dtype": each.dtype.str, "shape": each.shape, "data": b64encode(each.tobytes()).decode()}
        for name, each in arrays.items()
    }


def from_json(arrays: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    """`frombuffer` makes no objects, so a scorer cannot run code."""
    return {
        name: np.frombuffer(b64decode(each["data"]), each["dtype"]).reshape(each["shape"])
        for name, each in arrays.items()
    }
