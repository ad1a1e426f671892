"""A published policy's state, as rows to draw on one scale."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from hbalgo import Problem, finite, linear
from hbalgo.finite.tsallis import TsallisPolicy
from hbalgo.offer import Floats
from hbandit.web.dashboard.numbers import digits_apart
from hbandit.web.dashboard.scales import Scale

DRAWN_POLICIES = {
    *(policy.name for policy in linear.POLICIES),
    *(policy.name for policy in finite.POLICIES if issubclass(policy, TsallisPolicy)),
}
_ROWS = 12
_DRAWN_GROUPS = 40
_TRUNCATED = 6


class Row(NamedTuple):
    """An estimate, how far it may be off, and what each of MENU's groups makes of it."""

    label: str
    value: float
    radius: float = 0.0
    groups: Sequence[float] = ()


class Drawing(NamedTuple):
    """`rows` are the best of `total`, each of which is a `noun`. `truncated` is TOFU's, largest first."""

    noun: str
    rows: list[Row]
    total: int
    truncated: Sequence[tuple[str, float]] = ()
    truncated_count: int = 0

    @property
    def scale(self) -> Scale:
        ends = [row.value + side * row.radius for row in self.rows for side in (-1, 1)]
        return Scale.around(ends, 0.1)

    @property
    def digits(self) -> int:
        return min(digits_apart(row.value for row in self.rows), 5)


def drawing(problem: Problem, state: Mapping[str, Any]) -> Drawing | None:
    """None for a policy of another kind."""
    if "cumulative_losses" in state:
        losses = sorted(state["cumulative_losses"].items(), key=lambda each: each[1])
        return Drawing("arm", [Row(*each) for each in losses[:_ROWS]], len(losses)) if losses else None
    return _of_linear(problem, state) if "radius" in state else None


def _of_linear(problem: Problem, state: Mapping[str, Any]) -> Drawing:
    theta = np.array(state["theta"])
    noun, labels, vectors = _directions(problem, len(theta))
    sign = problem.sign
    best = np.argsort(-(vectors @ theta), kind="stable")[:_ROWS]
    shown = vectors[best]
    # Rounding can lose the ridge in V, but no direction is known better than V's last digit.
    spans, axes = np.linalg.eigh(state["gram"])
    radii = state["radius"] * np.sqrt((shown @ axes) ** 2 @ (1 / spans.clip(spans[-1] * 1e-16)))
    groups = np.array(state.get("group_estimates", [])).reshape(-1, len(theta))
    groups = groups[:: max(len(groups) // _DRAWN_GROUPS, 1)]
    rows = [
        Row(labels[place], sign * float(vector @ theta), radius, (sign * groups @ vector).tolist())
        for place, vector, radius in zip(best, shown, radii.tolist(), strict=True)
    ]
    truncated = [each for each in state.get("history", ()) if each["truncated"]]
    largest = sorted(truncated, key=lambda each: -abs(each["payoff"]))[:_TRUNCATED]
    arm_of = dict(zip(map(tuple, vectors.tolist()), labels, strict=True)) if noun == "arm" else {}
    named = [(arm_of.get(tuple(each["vector"]), ""), each["payoff"]) for each in largest]
    return Drawing(noun, rows, len(labels), named, len(truncated))


def _directions(problem: Problem, dimension: int) -> tuple[str, Sequence[str], Floats]:
    """The arms given at creation or, if there were none, the coordinates of θ."""
    arms = problem.arms
    if arms is not None and arms.vectors is not None:
        return "arm", list(compress(arms.ids, arms.has_vector)), arms.vectors[arms.has_vector]
    if arms is not None and problem.dimension is None:
        return "arm", arms.ids, np.eye(dimension)
    return "feature", [f"feature {place}" for place in range(dimension)], np.eye(dimension)
