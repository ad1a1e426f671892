"""Logs in which plain means mislead, written by simple policies. Arms are numbered from 0."""

from functools import partial

import numpy as np

from hbalgo import Observation, Offer, Problem
from hbalgo.statistics import Findings, Summary


def findings_of(rng, payoffs, weights, *, offered=True, segments=None):
    """Each row of (n, arms) `payoffs` is one decision, drawn among the `offered` arms by their `weights`."""
    count, arms = payoffs.shape
    offered = np.broadcast_to(offered, payoffs.shape)
    chances = offered * np.asarray(weights, float)
    chances /= chances.sum(axis=1, keepdims=True)
    chosen = (chances.cumsum(axis=1) < rng.random((count, 1))).sum(axis=1).clip(max=arms - 1)
    kinds = np.column_stack([offered, np.zeros(count) if segments is None else segments]).astype(int)
    kinds, places = np.unique(kinds, axis=0, return_inverse=True)
    offers = [
        Offer([str(arm) for arm in np.flatnonzero(has)], None if segments is None else {"kind": str(segment)})
        for *has, segment in kinds
    ]
    summary, rows = Summary(Problem()), np.arange(count)
    columns = places.ravel(), chosen, payoffs[rows, chosen], chances[rows, chosen]
    for number, (place, arm, payoff, chance) in enumerate(
        zip(*(each.tolist() for each in columns), strict=True)
    ):
        summary.update(Observation(offers[place], str(arm), payoff, chance), number)
    return Findings(summary, uses_context=True, uses_features=True)


def favouring(favourites, arms, floor):
    """The weights of a greedy policy that spreads `floor` evenly."""
    return floor / arms + (1 - floor) * np.eye(arms)[favourites]


def members_only(rng, count=3000, arms=3, stocked=1.0):
    """Members pay 15 more, and only they are offered the last arm. It is 2 behind arm 0, and the others 1.

    Each arm but the first is on hand with the probability `stocked`.
    """
    member = rng.random(count) < 0.4
    offered = rng.random((count, arms)) < stocked
    offered[:, 0] = True
    offered[:, -1] &= member
    means = 15 * member[:, None] - np.array([0, *[1] * (arms - 2), 2])
    return findings_of(rng, rng.normal(means, 1), 1, offered=offered)


def dropped(rng, means, later_means, floor, *, clicks=False, before=3000, after=1500):
    """Uniform choice, and then arm 0 but for a `floor`, while the means are `later_means`."""
    late = np.arange(before + after)[:, None] >= before
    means = np.where(late, later_means, means)
    payoffs = 1.0 * (rng.random(means.shape) < means) if clicks else rng.normal(means)
    return findings_of(rng, payoffs, np.where(late, favouring(0, means.shape[1], floor), 1))


def falling_baseline(rng, count=3000, floor=0.1):
    """Arm 0 is 1 ahead. The baseline falls from 20 to 10 while traffic moves to it. Also the true lift."""
    time = np.linspace(0, 1, count)
    weights = favouring((time < 0.3).astype(int), 2, floor)
    payoffs = rng.normal((20 - 10 * time)[:, None] + [0.5, -0.5], 2)
    return findings_of(rng, payoffs, weights), float(weights[:, 0].mean() - 0.5)


def reversed_by_context(rng, count=6000, arms=30, floor=0.3):
    """Two segments rank the arms in opposite orders, so all are equal overall. Each favours its best."""
    segments = rng.integers(2, size=count)
    means = np.linspace(0, 3, arms)
    payoffs = rng.normal(np.array([means, means[::-1]])[segments])
    return findings_of(rng, payoffs, favouring((1 - segments) * (arms - 1), arms, floor), segments=segments)


def misranks_members_arm(rng, **offers):
    findings = members_only(rng, **offers)
    last = max(findings.arms, key=lambda found: int(found.arm))
    return last.arm in (findings.leader, findings.arms[0].arm)


def misleads_over_time(rng):
    findings, lift = falling_baseline(rng)
    return findings.arms[0].arm != "0" or not 0 < findings.lift.value < 2 * lift


def has_stray_leader(rng):
    findings = reversed_by_context(rng)
    leader = next(found for found in findings.arms if found.arm == findings.leader)
    return leader.share < 0.1 or any(found.gap.value < 0 for found in findings.arms)


def old_winner_stands(rng, *means_and_floor, **keywords):
    return dropped(rng, *means_and_floor, **keywords).winner == "0"


_FIRST, _STANDS = "It leads, or has the best `mean`", "The old winner stands"
_IMPROVES = {"means": [1, 0.5], "later_means": [1, 2]}
# What is counted, and whether one run shows it.
CASES = {
    "The worst of 3 arms is offered only to members": (_FIRST, misranks_members_arm),
    "The same with 10 arms, each on hand half the time": (
        _FIRST,
        partial(misranks_members_arm, arms=10, stocked=0.5),
    ),
    "A dropped arm goes from 0.5 to 2, against 1": (
        _STANDS,
        partial(old_winner_stands, **_IMPROVES, floor=0),
    ),
    "The same, with a floor of 1%": (_STANDS, partial(old_winner_stands, **_IMPROVES, floor=0.01)),
    "Its clicks go from 4% to 20%, against 10%, with a floor of 1%": (
        _STANDS,
        partial(old_winner_stands, means=[0.1, 0.04], later_means=[0.1, 0.2], floor=0.01, clicks=True),
    ),
    "It stays 1 behind, with a floor of 1%": (
        "The true winner has lapsed",
        lambda rng: not old_winner_stands(rng, [1, 0], [1, 0], 0.01),
    ),
    "The baseline falls by 10 as traffic moves to an arm that is 1 ahead": (
        "The means are in the wrong order, or `lift` is off by its own size",
        misleads_over_time,
    ),
    "Two segments rank 30 arms in opposite orders": (
        "The leader has under 10% of the traffic, or a gap is negative",
        has_stray_leader,
    ),
}
