"""Which arms of an offer a rule speaks of."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hbalgo.offer import ArmSet
from hbalgo.rules.kinds import Rule

Mask = NDArray[np.bool_]


class Values(NamedTuple):
    """Of one feature: each arm's values, and the places of each value's arms. A list of tags has several."""

    of_arms: list[tuple[Hashable, ...]]
    holders: dict[Hashable, list[int]]


def _found(arms: ArmSet) -> dict[Hashable, Any]:
    return {}


def values_of(arms: ArmSet, feature: str) -> Values:
    found = arms.derived(_found)
    if feature not in found:
        values = Values([_each(named.get(feature)) for named in arms.named or [{}] * len(arms)], {})
        for place, own in enumerate(values.of_arms):
            for value in own:
                values.holders.setdefault(value, []).append(place)
        found[feature] = values
    known: Values = found[feature]
    return known


def _each(value: Any) -> tuple[Hashable, ...]:
    if isinstance(value, tuple):
        return tuple({each: None for each in value if isinstance(each, str)})
    return () if value is None else (value,)


def members(rule: Rule, arms: ArmSet) -> Mask | None:
    """Those whose share it limits. None if none is offered."""
    found = arms.derived(_found)
    if (rule.key,) not in found:
        if rule.feature is None:
            places = [arms.index[rule.arm]] if rule.arm and rule.arm in arms.index else []
        else:
            feature, value = rule.feature, rule.value
            places = [
                place
                for place, named in enumerate(arms.named or ())
                if (own := named.get(feature)) == value or (type(own) is tuple and value in _each(own))
            ]
        mask = np.zeros(len(arms), np.bool_)
        mask[places] = True
        found[rule.key,] = mask if places else None
    known: Mask | None = found[rule.key,]
    return known
