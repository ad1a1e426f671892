"""A desk's mandate, and the limits that it sets on one allocation."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from hbalgo.allocation.period import MAX_ARMS, Weights
from hbalgo.errors import InvalidInput
from hbalgo.offer import Floats
from hbalgo.settings import Settings, setting

MAX_GROUPS = 200
# How many arms `bounds` and `costs` may each name. They may be more than one allocation offers.
MAX_NAMED = 10 * MAX_ARMS
_ROUNDING = 1e-13


@dataclass(frozen=True, kw_only=True)
class PortfolioSettings(Settings):
    max_weight: float = setting("The most weight that one arm may have.", default=1.0, gt=0, le=1)
    cost: float = setting(
        "Paid on each unit of weight bought or sold; 0.001 is ten basis points.", default=0.0, ge=0, le=1
    )
    risk_aversion: float = setting(
        "γ in mean − γ/2 · variance, with payoffs as fractions.", default=1.0, ge=0, le=1e6
    )
    risk: Literal["variance", "cvar"] = setting(
        "What counts as risk. `cvar` is the mean of the worst 5% of periods.", default="variance"
    )
    max_turnover: float | None = setting(
        "The most weight bought plus sold in one allocation, unless the other limits need more.",
        default=None,
        ge=0,
        le=2,
    )
    bounds: Mapping[str, Sequence[float]] | None = setting(
        "Some arms' least and most weight, in place of 0 and `max_weight`.", default=None
    )
    costs: Mapping[str, float] | None = setting("Some arms' own `cost`.", default=None)
    groups: Sequence[Mapping[str, Any]] | None = setting(
        "Each has `arms`, and a `min` or `max` for the sum of their weights.", default=None
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for arm, pair in _by_arm(self.bounds, "bounds").items():
            if not isinstance(pair, Sequence) or len(pair) != 2:
                raise InvalidInput(f"bounds.{arm}: must be the least and the most weight, as in [0, 0.1]")
            _check_range(pair[0], pair[1], f"bounds.{arm}")
        for arm, cost in _by_arm(self.costs, "costs").items():
            _check_fraction(cost, f"costs.{arm}")
        if not isinstance(self.groups, list | tuple | None) or len(self.groups or ()) > MAX_GROUPS:
            raise InvalidInput(f"groups: must be a list of at most {MAX_GROUPS}")
        for place, group in enumerate(self.groups or ()):
            _check_group(group, f"groups[{place}]")

    def named_arms(self) -> set[str]:
        grouped = (arm for group in self.groups or () for arm in group["arms"])
        return {*(self.bounds or ()), *(self.costs or ()), *grouped}


class Limits(NamedTuple):
    """What one allocation must keep to. Each array has an entry for each arm, or else for each group.

    Attributes:
        members: a row for each group, with 1 for each of its arms.
        turnover: the most that may be traded among these arms, if the other limits allow.
    """

    held: Floats
    low: Floats
    high: Floats
    members: Floats
    group_low: Floats
    group_high: Floats
    turnover: float = math.inf


def limits_of(
    settings: PortfolioSettings, arms: Sequence[str], holdings: Weights, frozen: Collection[str]
) -> Limits:
    """A frozen arm's bounds are its holding, and its groups give way as far as that forces them to.

    Raises `InvalidInput` for limits that plainly cannot be met. Whether groups conflict takes the solver.
    """
    held = np.array([holdings.get(arm, 0) for arm in arms], np.float64)
    bounds, usual = settings.bounds or {}, (0, settings.max_weight)
    is_frozen = np.array([arm in frozen for arm in arms])
    low, high = np.where(is_frozen, held, np.array([bounds.get(arm, usual) for arm in arms]).T)
    _check_whole(settings, low, high, bool(frozen))

    groups, places = settings.groups or (), {arm: place for place, arm in enumerate(arms)}
    members = np.zeros((len(groups), len(arms)))
    for row, group in zip(members, groups, strict=True):
        row[[places[arm] for arm in group["arms"] if arm in places]] = 1
    least = np.maximum(members @ low, 1 - (1 - members) @ high)
    most = np.minimum(members @ high, 1 - (1 - members) @ low)
    group_low = np.array([group.get("min", 0) for group in groups], np.float64)
    group_high = np.array([group.get("max", 1) for group in groups], np.float64)
    if frozen:
        group_low, group_high = np.minimum(group_low, most), np.maximum(group_high, least)
    for place in np.flatnonzero((group_low > most + _ROUNDING) | (group_high < least - _ROUNDING)):
        raise InvalidInput(
            f"groups[{place}]: must have {group_low[place]:g} to {group_high[place]:g} of the weight, but "
            f"the offered arms and their bounds give it {least[place]:.6g} to {most[place]:.6g}"
        )

    sold = math.fsum(weight for arm, weight in holdings.items() if arm not in places)
    turnover = math.inf if settings.max_turnover is None else settings.max_turnover - sold
    return Limits(held, low, high, members, group_low, group_high, turnover)


def _check_whole(settings: PortfolioSettings, low: Floats, high: Floats, any_frozen: bool) -> None:
    field, given = ("frozen", "with these holdings frozen, ") if any_frozen else ("bounds", "")
    if (least := math.fsum(low)) > 1 + _ROUNDING:
        raise InvalidInput(f"{field}: {given}the least weights add up to {least:.12g}, which is more than 1")
    if (most := math.fsum(high)) >= 1 - _ROUNDING:
        return
    if settings.bounds or any_frozen:
        raise InvalidInput(
            f"{field}: {given}the greatest weights add up to only {most:.12g}, not 1; "
            "offer more arms or raise a bound"
        )
    raise InvalidInput(
        f"max_weight: {len(high)} arms at {settings.max_weight} each add up to only {most:.12g}, not 1; "
        "offer more arms or raise `max_weight`"
    )


def _by_arm(values: Mapping[str, Any] | None, field: str) -> Mapping[str, Any]:
    if values is None:
        return {}
    if not isinstance(values, Mapping) or len(values) > MAX_NAMED or not _are_ids(values):
        raise InvalidInput(f"{field}: must be an object with at most {MAX_NAMED:,} arm ids as its keys")
    return values


def _check_group(group: Mapping[str, Any], field: str) -> None:
    if not isinstance(group, Mapping) or group.keys() - {"min", "max"} != {"arms"}:
        raise InvalidInput(f"{field}: must have `arms`, perhaps `min` and `max`, and nothing else")
    arms = group["arms"]
    if not isinstance(arms, list | tuple) or not 1 <= len(arms) <= MAX_ARMS or not _are_ids(arms):
        raise InvalidInput(f"{field}.arms: must be a list of 1 to {MAX_ARMS:,} arm ids")
    if len(set(arms)) < len(arms):
        raise InvalidInput(f"{field}.arms: an arm is repeated")
    _check_range(group.get("min", 0), group.get("max", 1), field)


def _are_ids(arms: Collection[object]) -> bool:
    return all(isinstance(arm, str) for arm in arms)


def _check_range(low: float, high: float, field: str) -> None:
    _check_fraction(low, field)
    _check_fraction(high, field)
    if low > high:
        raise InvalidInput(f"{field}: the least weight, {low:g}, is above the most, {high:g}")


def _check_fraction(value: object, field: str) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InvalidInput(f"{field}: must be a fraction from 0 to 1, not {value!r}")
