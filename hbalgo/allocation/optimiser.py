"""The best weights within a mandate's limits."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from hbalgo.allocation.mandate import Limits
from hbalgo.allocation.programme import Infeasible, Programme, Variables
from hbalgo.allocation.track import TAIL_SHARE
from hbalgo.errors import InvalidInput
from hbalgo.offer import Floats

# In the objective's own scale. A greater cost would stop no more trades, and would take the solver's digits.
_GREATEST_COST = 100.0
# The solver ends just inside the limits. A weight this near to a bound or to its holding is put there.
_SNAP = 1e-7
# By how much a limit may be passed after that, and before it.
_SNAPPED_SLACK, _SLACK = 1e-8, 5e-7
# The first try at CVaR takes this many times the periods of the tail.
_FIRST_TAILS = 3


class Objective(NamedTuple):
    """⟨w, gains⟩ − ½ wᵀ curvature w − ½ CVaR(losses · w)², where a CVaR below 0 counts as 0.

    Attributes:
        curvature: positive semidefinite.
        losses: a row for each past period.
    """

    gains: Floats
    curvature: Floats
    losses: Floats | None = None


def best_weights(objective: Objective, costs: Floats, limits: Limits) -> Floats:
    """Maximise the objective less each arm's cost times its trade. Raises `InvalidInput` as `attainable`."""
    limits = attainable(limits)
    for only in (limits.low, limits.high):
        if abs(math.fsum(only) - 1) < 1e-12:
            return only
    gains, curvature, losses = objective
    tail_scale = 0 if losses is None else np.mean(losses**2)
    scale = max(np.ptp(gains), curvature.diagonal().max(), tail_scale) or 1.0

    def programme() -> Programme:
        scaled = np.minimum(costs, _GREATEST_COST * scale) / scale
        made = _within(limits, (gains.max() - gains) / scale, scaled)
        made.add_curvature(curvature / scale, made.weights)
        return made

    if losses is None:
        return _tidied(programme().solve(), limits)
    # Few periods can be among the worst, so solve for the likely ones, and again if others turn out to be.
    losses, tail = losses / math.sqrt(scale), max(TAIL_SHARE * len(losses), 1)
    weights = limits.held if limits.held.any() else np.ones(len(gains))
    counted = np.zeros(len(losses), bool)
    while True:
        worst = np.argsort(-losses @ weights, kind="stable")
        if counted[worst[: math.ceil(tail)]].all():
            return _tidied(weights, limits)
        counted[worst[: math.ceil(_FIRST_TAILS * tail)]] = True
        weights = _with_cvar(programme(), losses[counted], tail).solve()


def attainable(limits: Limits) -> Limits:
    """With a limit on turnover that the others allow. Raises `InvalidInput` if the groups conflict."""
    if not len(limits.members) and limits.turnover == math.inf:
        return limits
    free, count = limits._replace(turnover=math.inf), len(limits.held)
    with suppress(Infeasible):
        nearest = _within(free, np.zeros(count), np.ones(count)).solve()
        if _excess(nearest, free) <= _SNAPPED_SLACK:
            least = float(np.abs(nearest - limits.held).sum())
            return limits._replace(turnover=max(limits.turnover, least + _SNAPPED_SLACK / 10))
    raise InvalidInput("groups: no weights over these arms meet all of the groups and bounds together")


def _within(limits: Limits, prices: Floats, costs: Floats) -> Programme:
    programme = Programme(prices)
    weights = programme.weights
    programme.at_most(limits.high, (1, weights))
    programme.at_most(-limits.low, (-1, weights))
    programme.at_most(limits.group_high, (limits.members, weights))
    programme.at_most(-limits.group_low, (-limits.members, weights))
    if costs.any() or limits.turnover < math.inf:
        # A trade without a price or a limit could be of any size, which the solver dislikes.
        traded: Variables = np.flatnonzero((costs > 0) | (limits.turnover < math.inf))
        trades = programme.add_variables(costs[traded])
        programme.at_most(limits.held[traded], (1, traded), (-1, trades))
        programme.at_most(-limits.held[traded], (-1, traded), (-1, trades))
        if limits.turnover < math.inf:
            programme.at_most([limits.turnover], (np.ones((1, len(trades))), trades))
    return programme


def _with_cvar(programme: Programme, losses: Floats, tail: float) -> Programme:
    """CVaR is the least of a threshold plus the tail's mean loss beyond it (Rockafellar and Uryasev)."""
    cvar, threshold = programme.add_variables([0]), programme.add_variables([0])
    zeros, ones = np.zeros(len(losses)), np.ones((len(losses), 1))
    beyond = programme.add_variables(zeros)
    programme.at_most(zeros, (losses, programme.weights), (-ones, threshold), (-1, beyond))
    programme.at_most(zeros, (-1, beyond))
    programme.at_most([0], (1, threshold), (ones.T / tail, beyond), (-1, cvar))
    programme.add_curvature(np.ones((1, 1)), cvar)
    return programme


def _tidied(solved: Floats, limits: Limits) -> Floats:
    """Without the trades and the remainder that come from the solver's tolerance alone."""
    for snap, slack in ((_SNAP, _SNAPPED_SLACK), (0, _SLACK)):
        weights = solved
        for rest in (limits.low, limits.high, limits.held):
            weights = np.where(np.abs(solved - rest) < snap, rest, weights)
        weights = np.clip(weights, limits.low, limits.high)
        if abs(missing := 1 - math.fsum(weights)) > 1e-13:
            room = limits.high - weights if missing > 0 else weights - limits.low
            # An arm that is traded anyway takes it, if one can.
            place = ((room >= abs(missing)) * (1 + (weights == solved)) + room / 2).argmax()
            weights[place] += math.copysign(min(abs(missing), room[place]), missing)
        if _excess(weights, limits) <= slack:
            return weights
    raise ArithmeticError("the solver found no weights within the mandate")


def _excess(weights: Floats, limits: Limits) -> float:
    """The most by which a limit is passed."""
    sums = limits.members @ weights
    whole = [abs(weights.sum() - 1), np.abs(weights - limits.held).sum() - limits.turnover]
    each = (limits.low - weights, weights - limits.high, limits.group_low - sums, sums - limits.group_high)
    return float(np.concatenate([whole, *each]).max())
