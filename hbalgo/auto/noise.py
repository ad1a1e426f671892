"""Splitting each payoff into a body, which has little noise, and a tail.

The body is the prediction plus the residual clipped at a self-tuned level. Its best arm is nearer the best
median than the best mean. The tail is what was clipped off, within a fence that stops an absurd payoff. Every
level is a multiple of something measured, so no unit or origin matters.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import TINY, Integers, Mask, neighbourhoods, within
from hbalgo.auto.baseline import Tails
from hbalgo.auto.incidents import own_incidents
from hbalgo.auto.rows import Window
from hbalgo.auto.state import Saved, names
from hbalgo.offer import Floats


class Tally:
    """What is summed over the observations. Bodies are measured from the usual payoff."""

    COUNT, VARIED, CLIPPED, BODY, SIZE, TAIL, TAIL_SQUARE, TAIL_UPPER = range(8)


class Split(NamedTuple):
    """Of the window's n rows: bodies, tails and (n, 8) what they add to the sums; and the extremes' tails."""

    bodies: Floats
    tails: Floats
    tallies: Floats
    extreme_tails: Floats


class Noise(Saved):
    """The levels, and what is known of the tail.

    Attributes:
        ready, confirmed: whether payoffs have a scale, and whether more than one payoff vouches for it.
        usual, fence: a payoff is first brought within `fence` of `usual`, the recent median.
        extremes: the payoffs furthest from the usual, as distances. Their tails stay open to revision.
        sums: over the rows that have left the window.
        lean: (2,) the mean body above the usual payoff, and the mean tail beyond what chance explains.
        size: the mean distance of a body from the usual payoff.
        varied: the share of payoffs that differ from it.
        tail_variance: of the tails.
        incident_arms, incident_effects: the keys of arms with incidents of their own, and what those add.
    """

    stored = names(
        ready="ready",
        confirmed="confirmed",
        usual="usual",
        fence="fence",
        clip="clip",
        extremes="extremes",
        sums="sums",
        lean="lean",
        size="size",
        varied="varied",
        tail_variance="tail_variance",
        incident_arms="incident_arms",
        incident_effects="incident_effects",
    )

    def __init__(self) -> None:
        self.ready = self.confirmed = False
        self.usual = self.fence = self.clip = self.size = self.varied = self.tail_variance = 0.0
        self.extremes = Window()
        self.sums = np.zeros(8)
        self.lean = np.zeros(2)
        self.incident_arms = np.zeros(0, np.int64)
        self.incident_effects = np.zeros(0)

    def split(self, window: Window, fitted: Floats, freedom: float, plays: Callable[[int], float]) -> Split:
        """`fitted` are the predicted bodies up to a baseline, from a fit of `freedom` degrees."""
        size, weights, extremes = len(window), window.weights, self.extremes
        self.usual = float(np.sort(window.payoffs)[(size - 1) // 2])
        distances = np.concatenate([window.payoffs - self.usual, extremes.payoffs])
        tallies = np.zeros((size, 8))
        tallies[:, Tally.COUNT], tallies[:, Tally.VARIED] = 1, np.abs(distances[:size]) > 1e-90
        count, varied = (self.sums[:2] + weights @ tallies[:, :2]).tolist()
        sizes = np.sort(np.abs(distances))
        differing = int(np.count_nonzero(sizes > 1e-90))
        # A lone payoff that differs may be absurd, and nothing can tell yet. It must leave no lasting trace.
        self.confirmed = differing > 1
        self.ready = varied > 0.01 and (
            self.confirmed or (differing == 1 and size <= c.LATEST and not len(extremes))
        )
        if not self.ready:
            return Split(np.full(size, self.usual), np.zeros(size), tallies, np.zeros(len(extremes)))

        # Where most payoffs are 0, the others are the signal, and it would not do to cut them short.
        slack = 1 + c.SPARSE_SLACK * (1 - varied / count)
        self.fence = (
            slack * c.FENCE * float(sizes[-int(min(2 + varied / 8, 2 + math.log1p(count), differing))])
        )
        fenced = within(distances[:size], self.fence)
        fitted = within(fitted - np.sort(fitted)[size // 2], self.fence)
        # The running median follows a baseline that jumps, and ignores a payoff that does.
        nearby = np.sort((fenced - fitted)[neighbourhoods(size, c.NEIGHBOURS)])
        centres = fitted + nearby[:, (nearby.shape[1] - 1) // 2]
        residuals = fenced - centres
        # Fitted rows look nearer their predictions than they are. Zeros must not pull the level down.
        evidence = varied * max(1 - (1 + freedom) / count, 0.5 / count)
        clip = self.clip if self.sums[Tally.CLIPPED] or varied > 16 else math.inf
        for _ in range(3):
            squares = self.sums[Tally.CLIPPED] + weights @ within(residuals, clip) ** 2
            clip = max(slack * c.CLIP * math.sqrt(squares / evidence), 1e-6 * self.fence)
        self.clip, clipped = clip, within(residuals, clip)
        bodies = centres + clipped

        all_bodies = np.concatenate([bodies, extremes.offsets])
        all_weights = np.concatenate([weights, extremes.weights])
        distances = self._less_incidents(distances, all_bodies, all_weights, window, plays, count)
        tails = within(distances, self.fence) - all_bodies
        tallies[:, Tally.CLIPPED], tallies[:, Tally.BODY], tallies[:, Tally.SIZE] = (
            clipped**2,
            bodies,
            np.abs(bodies),
        )
        tallies[:, Tally.TAIL :] = _tail_tallies(tails[:size])
        sums = self.sums + weights @ tallies
        sums[Tally.TAIL :] += extremes.weights @ _tail_tallies(tails[size:])
        self._summarise(sums / count, count)
        return Split(bodies + self.usual, tails[:size], tallies, tails[size:])

    def _less_incidents(
        self,
        distances: Floats,
        bodies: Floats,
        weights: Floats,
        window: Window,
        plays: Callable[[int], float],
        count: float,
    ) -> Floats:
        """Charge incidents to their arms, whatever the fence."""
        effects: dict[int, float] = {}
        excesses = distances - bodies
        excesses -= within(excesses, c.INCIDENT * self.clip)
        if np.count_nonzero(excesses) > 1:
            arms = np.concatenate([window.arms, self.extremes.arms])
            for arm, own in own_incidents(arms, excesses, lambda arm: plays(arm) / count).items():
                effects[arm] = float(weights @ own) / plays(arm)
                distances = np.where(
                    own != 0, bodies + within(distances - bodies, c.INCIDENT * self.clip), distances
                )
        self.incident_arms = np.array(list(effects), np.int64)
        self.incident_effects = np.array(list(effects.values()), np.float64)
        return distances

    def _summarise(self, means: Floats, count: float) -> None:
        _, self.varied, _, lean, self.size, tail, square, upper = means.tolist()
        self.tail_variance, upside = max(square - tail**2, 0), upper / (square + TINY)
        # A few faults of either sign often lean one way.
        opposed = 1 - upside if tail > 0 else upside
        doubt = c.TAIL_DOUBT + c.TWO_SIDED_DOUBT * math.sqrt(max(opposed, 0))
        proven = math.sqrt(max(tail**2 - doubt * self.tail_variance / count, 0))
        self.lean = np.array([lean, math.copysign(proven, tail)])

    def fold(self, window: Window, split: Split, leaving: Mask) -> Tails:
        """Take in the rows that leave the window. Returns the tails that are now settled."""
        extremes = self.extremes
        self.sums[: Tally.TAIL] += window.weights[leaving] @ split.tallies[leaving, : Tally.TAIL]
        extremes.extend(
            values=window.values[leaving],
            payoffs=window.payoffs[leaving] - self.usual,
            offsets=split.bodies[leaving] - self.usual,
            weights=window.weights[leaving],
            times=window.times[leaving],
            arms=window.arms[leaving],
        )
        tails = np.concatenate([split.extreme_tails, split.tails[leaving]])
        order = np.argsort(extremes.weights * np.abs(extremes.payoffs), kind="stable")
        settled = order[: -c.EXTREMES]
        self.sums[Tally.TAIL :] += extremes.weights[settled] @ _tail_tallies(tails[settled])
        done = self.tails(tails, settled)
        extremes.keep(order[-c.EXTREMES :])
        return done

    def tails(self, tails: Floats, chosen: Integers | slice = slice(None)) -> Tails:
        extremes = self.extremes
        return Tails(extremes.times[chosen], extremes.values[chosen], (extremes.weights * tails)[chosen])

    def fade(self, factor: float) -> None:
        self.sums *= factor
        self.extremes.fade(factor)


def _tail_tallies(tails: Floats) -> Floats:
    return np.array([tails, tails**2, np.maximum(tails, 0) ** 2]).T
