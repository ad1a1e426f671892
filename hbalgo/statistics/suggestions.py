"""All the bounds that the theorems of MENU, TOFU and HTINF need, as the payoffs so far suggest them."""

import math
from collections.abc import Mapping

import numpy as np

from hbalgo.assumptions import MAX_HORIZON
from hbalgo.offer import MAX_PAYOFF
from hbalgo.policy import Problem
from hbalgo.statistics.intervals import FEWEST_OBSERVATIONS
from hbalgo.statistics.sketch import Sample, pooled
from hbalgo.statistics.tails import Tail

# A sample's moment is usually below a heavy-tailed distribution's.
_MARGIN = 1.5
_SMALLEST_BOUND = 1e-30
_SHORTEST_HORIZON = 10_000
# The best payoff is at most so many times as far above the median as the 5th percentile is below it.
_SHORT_TAIL = 3


def suggest_bounds(
    samples: Mapping[str, Sample], tail: Tail, problem: Problem
) -> dict[str, dict[str, float]]:
    """By policy. Empty if the payoffs are too few, or seem to have no moment above the first."""
    arms = [arm for arm in samples.values() if arm.size >= FEWEST_OBSERVATIONS]
    order = min(math.floor(20 / max(tail.heaviness_plus(1), 0.5)) / 20, 2.0)
    if not arms or not tail.depth or order <= 1:
        return {}

    def moments(samples: list[Sample]) -> dict[str, float]:
        worst = max(sample.moment(order) for sample in samples)
        return {"moment_order": order, "moment_bound": _bound(worst, MAX_PAYOFF**2)}

    payoffs = pooled(list(samples.values()))
    horizon = min(max(10 ** math.ceil(math.log10(2 * payoffs.size)), _SHORTEST_HORIZON), MAX_HORIZON)
    linear = {"horizon": horizon, "theta_bound": _bound(_theta_length(samples, problem), MAX_PAYOFF)}
    suggested = {
        "menu": moments([arm.about(_mean(arm)) for arm in arms]) | linear,
        "tofu": moments(arms) | linear,
    }
    if problem.goal == "minimize":
        suggested["htinf"] = moments(arms)
    elif (ceiling := _ceiling(payoffs)) is not None:
        suggested["htinf"] = moments([arm.about(ceiling) for arm in arms]) | {"payoff_ceiling": ceiling}
    return suggested


def _mean(sample: Sample) -> float:
    return float(sample.values @ sample.counts) / sample.size


def _bound(measured: float, largest: float) -> float:
    return min(max(float(f"{_MARGIN * measured:.3g}"), _SMALLEST_BOUND), largest)


def _theta_length(samples: Mapping[str, Sample], problem: Problem) -> float:
    """Of the θ that fits the means of the arms given at creation. Other arms count as one-hot."""
    arms = problem.arms
    known = [arm for arm in arms or () if arm.id in samples and isinstance(arm.features, np.ndarray)]
    if not known:
        return math.hypot(*(_mean(sample) for sample in samples.values() if sample.size))
    weights = np.sqrt([samples[arm.id].size for arm in known])
    vectors, means = np.array([arm.features for arm in known]), [_mean(samples[arm.id]) for arm in known]
    return math.hypot(*np.linalg.lstsq(vectors * weights[:, None], weights * means)[0])


def _ceiling(payoffs: Sample) -> float | None:
    """None where the best payoffs stand far out, as revenue's do: all losses would be nearly the same."""
    low, median, best = payoffs.at_rank(payoffs.size / 20), payoffs.median(), float(payoffs.values[-1])
    return best if best - median <= _SHORT_TAIL * (median - low) else None
