"""Noticing that what was learned no longer holds."""

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import TINY, Integers, neighbourhoods, totals, within
from hbalgo.auto.state import Saved, names
from hbalgo.offer import Floats

_BUCKETS = 17


class Change(Saved):
    """Page's test of "the predicted gaps hold" against "they have closed": over all arms, and for each alone.

    Attributes:
        evidence: log likelihood ratios, for each bucket of arms and last for all of them.
        alarms: how often the test has fired.
    """

    stored = names(evidence="evidence", errors="errors", alarms="alarms")

    def __init__(self) -> None:
        self.evidence = np.zeros(_BUCKETS + 1)
        self.errors = np.zeros(2)
        self.alarms = 0

    def suspicion(self) -> float:
        """From 0 to 1, how near the test is to firing."""
        return float(self.evidence.max()) / c.ALARM

    def noticed(self, arms: Integers, predictions: Floats, surprises: Floats, noise: float) -> bool:
        """Take rows in the order of their decisions."""
        gaps = predictions[neighbourhoods(len(arms), c.NEIGHBOURS)].mean(axis=1) - predictions
        gaps = within(gaps * c.CLOSING, c.LARGEST_GAP * noise**0.5)
        # Predictions are least sure where they are unusual, which is just where the test looks.
        noise = max(noise, self.errors[0] / (self.errors[1] + TINY))
        self.errors *= 1 - len(arms) / (len(arms) + c.ERROR_LIFE)
        self.errors += [(gaps * surprises) @ (gaps * surprises), gaps @ gaps]
        ratios = within(gaps * (surprises - gaps / 2) / noise, c.ALARM / 3)
        gains = np.append(totals(arms % _BUCKETS, ratios * (gaps > 0), _BUCKETS), ratios.sum())
        self.evidence = np.maximum(self.evidence + gains, 0)
        if self.evidence.max() < c.ALARM:
            return False
        self.evidence[:] = 0
        self.alarms += 1
        return True
