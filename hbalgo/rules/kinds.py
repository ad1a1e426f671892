"""What a rule can say, and which rules cannot stand together."""

import json
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, Literal

import numpy as np

from hbalgo.errors import InvalidInput

Period = Literal["hour", "day", "week", "month"]
Kind = Literal["budget", "max_mean", "share", "per_decision", "per_unit"]

_SUBJECTS = {"arm"}, {"feature", "value"}
_BOUNDS = {"min_share"}, {"max_share"}, {"min_share", "max_share"}
_FIELDS: dict[Kind, list[set[str]]] = {
    "budget": [{"metric", "budget", "period"}],
    "max_mean": [{"metric", "max_mean"}],
    "share": [subject | bounds for subject in _SUBJECTS for bounds in _BOUNDS],
    "per_decision": [{"feature", "per_decision"}],
    "per_unit": [{"per_unit", "period"}],
}
_SECONDS = {"hour": 3600, "day": 86_400, "week": 7 * 86_400}
_FIRST_MONDAY = 4 * 86_400


@dataclass(frozen=True, kw_only=True)
class Rule:
    """The fields that are given say which kind it is. docs/rules.md describes them."""

    metric: str | None = None
    budget: float | None = None
    max_mean: float | None = None
    arm: str | None = None
    feature: str | None = None
    value: bool | float | str | None = None
    min_share: float | None = None
    max_share: float | None = None
    per_decision: int | None = None
    per_unit: int | None = None
    period: Period | None = None

    def __post_init__(self) -> None:
        if self.kind == "share" and self.least > self.most:
            raise InvalidInput("`min_share` is above `max_share`")
        if self.metric == "payoff":
            raise InvalidInput("`payoff` is no metric; report what is to be limited under `metrics`")

    @cached_property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    @cached_property
    def key(self) -> str:
        """Names what is counted for it. Another amount of a budget goes on with what has been spent."""
        return json.dumps({name: value for name, value in self.given.items() if name != "budget"})

    @cached_property
    def kind(self) -> Kind:
        for kind, forms in _FIELDS.items():
            if set(self.given) in forms:
                return kind
        raise InvalidInput(
            "must have `metric`, `budget` and `period`; `metric` and `max_mean`; `arm` (or `feature` and "
            "`value`) with `min_share` or `max_share`; `feature` and `per_decision`; "
            "or `per_unit` and `period`"
        )

    @property
    def least(self) -> float:
        return self.min_share or 0.0

    @property
    def most(self) -> float:
        return 1.0 if self.max_share is None else self.max_share

    def period_at(self, time: float) -> tuple[float, float]:
        """Its start and end, in seconds since the epoch. Periods follow UTC, and weeks start on Monday."""
        if length := _SECONDS.get(self.period or ""):
            start = time // 1 - (time // 1 - _FIRST_MONDAY) % length
            return start, start + length
        month = np.datetime64(int(time), "s").astype("datetime64[M]")
        start, end = np.array([month, month + 1]).astype("datetime64[s]").astype(float).tolist()
        return start, end


def check_together(rules: Sequence[Rule], arms: Collection[str] = ()) -> None:
    """Raises `InvalidInput` if they contradict each other. `arms` are those that are offered together."""
    for (first, one), (second, other) in combinations(enumerate(rules), 2):
        if one.key == other.key:
            raise InvalidInput(f"rules: {first} and {second} limit the same thing; keep one of them")
        same = (one.arm, one.feature, one.value) == (other.arm, other.feature, other.value)
        if same and max(one.least, other.least) > min(one.most, other.most):
            raise InvalidInput(
                f"rules: the `min_share` of {first} or {second} is above the other's `max_share`"
            )
    shares = [[rule for rule in rules if rule.arm == arm] for arm in {rule.arm for rule in rules} & {*arms}]
    if len(shares) == len(arms) > 0 and sum(min(rule.most for rule in own) for own in shares) < 1 - 1e-9:
        raise InvalidInput("rules: each of the `arms` has a `max_share`, and they add up to less than 1")
    if sum(max(rule.least for rule in own) for own in shares) > 1 + 1e-9:
        raise InvalidInput(
            "rules: the `min_share`s of the `arms` add up to more than 1, which one choice cannot meet; "
            "for several slots, offer the arms with each select instead"
        )
