"""A policy's parameters: frozen, validated, and apart from what it learns."""

import operator
from dataclasses import MISSING, dataclass, field, fields
from numbers import Integral, Real
from typing import Any, Literal, get_args, get_origin

from hbalgo.errors import InvalidInput

__all__ = ["Settings", "setting"]

_BOUNDS = {
    "gt": (operator.gt, "above"),
    "ge": (operator.ge, "at least"),
    "lt": (operator.lt, "below"),
    "le": (operator.le, "at most"),
}


def setting(description: str, *, default: Any = MISSING, **bounds: float) -> Any:
    """A field of `Settings`. The bounds are `gt`, `ge`, `lt` and `le`; a number needs one on each side."""
    return field(default=default, metadata={"description": description, **bounds})


def same_setting(owner: "type[Settings]", name: str, remark: str = "", **default: Any) -> Any:
    """A field with the bounds and description of `owner`'s, and its default unless another is given."""
    spec = owner.__dataclass_fields__[name]
    bounds = dict(spec.metadata)
    return setting(bounds.pop("description") + remark, **{"default": spec.default, **default, **bounds})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Base of every policy's settings. The service builds its schema from the fields' metadata."""

    def __post_init__(self) -> None:
        for spec in fields(self):
            value = getattr(self, spec.name)
            if value is None and spec.default is None:
                continue
            if get_origin(spec.type) is Literal:
                if value not in get_args(spec.type):
                    raise InvalidInput(f"{spec.name}: must be one of {', '.join(get_args(spec.type))}")
                continue
            # What is no number has no bounds, and is checked by its own class.
            if not _BOUNDS.keys() & spec.metadata.keys():
                continue
            whole = int in (spec.type, *get_args(spec.type))
            if not isinstance(value, Integral if whole else Real):
                raise InvalidInput(f"{spec.name}: must be a {'whole ' if whole else ''}number, not {value!r}")
            for key, (holds, words) in _BOUNDS.items():
                if key in spec.metadata and not holds(value, spec.metadata[key]):
                    raise InvalidInput(f"{spec.name}: must be {words} {spec.metadata[key]:g}, not {value}")
