"""Small logs, and what a summary makes of them."""

import numpy as np

from hbalgo import Observation, Offer, Problem
from hbalgo.statistics import Findings, Summary


def rounds(rng, count, means, chances=None, *, logged=True, noise=1.0):
    """Observations of the arms in `means`, chosen with the given chances or uniformly."""
    arms = list(means)
    offer, chances = Offer(arms), chances or [1 / len(arms)] * len(arms)
    return [
        Observation(
            offer, arms[index], rng.normal(means[arms[index]], noise), chances[index] if logged else None
        )
        for index in rng.choice(len(arms), count, p=chances)
    ]


def summarise(observations, goal="maximize", **keywords):
    summary = Summary(Problem(goal))
    for number, observation in enumerate(observations):
        summary.update(observation, float(number), **keywords)
    return summary


def read(summary, uses=True, **keywords):
    return Findings(summary, uses_context=uses, uses_features=uses, **keywords)


def by_arm(findings):
    return {found.arm: found for found in findings.arms}


def codes(findings):
    return {warning.code for warning in findings.warnings()}


def same_snapshot(one, other):
    first, second = one.snapshot().arrays, other.snapshot().arrays
    return first.keys() == second.keys() and all(np.array_equal(first[key], second[key]) for key in first)


def stored_bytes(summary):
    return sum(array.nbytes for array in summary.snapshot().arrays.values())
