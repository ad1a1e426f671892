"""Moment parameters for the policies whose theorems need them."""

import math

from hbalgo.facts import Goal
from hbalgo.statistics.intervals import FEWEST_OBSERVATIONS
from hbalgo.statistics.sketch import Sample
from hbalgo.statistics.tails import Tail

# A sample's moment is usually below a heavy-tailed distribution's.
_MARGIN = 1.5
_SMALLEST_BOUND = 1e-12


def suggest_parameters(
    arms: list[Sample], payoffs: Sample, tail: Tail, goal: Goal
) -> dict[str, dict[str, float]]:
    """By policy. Empty if the payoffs are too few, or seem to have no moment above the first."""
    arms = [arm for arm in arms if arm.size >= FEWEST_OBSERVATIONS]
    order = min(math.floor(20 / max(tail.heaviness_plus(1), 0.5)) / 20, 2.0)
    if not arms or not tail.depth or order <= 1:
        return {}

    def parameters(samples: list[Sample]) -> dict[str, float]:
        bound = max(_MARGIN * max(sample.moment(order) for sample in samples), _SMALLEST_BOUND)
        return {"moment_order": order, "moment_bound": float(f"{bound:.3g}")}

    suggested = {
        "menu": parameters([arm.about(float(arm.values @ arm.counts) / arm.size) for arm in arms]),
        "tofu": parameters(arms),
        "htinf": parameters(arms),
    }
    if goal == "maximize":
        # A high quantile, not the maximum: one outlier would make every loss nearly the same.
        ceiling = payoffs.at_rank(0.999 * payoffs.size)
        suggested["htinf"] = parameters([arm.about(ceiling) for arm in arms]) | {"payoff_ceiling": ceiling}
    return suggested
