"""Noticing that what was learned no longer holds."""

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import Integers, neighbourhoods, totals, within
from hbalgo.auto.rows import Times
from hbalgo.auto.shared import Residuals
from hbalgo.auto.state import Saved, names
from hbalgo.offer import Floats

_BUCKETS = 17


class Change(Saved):
    """Page's test of "the predicted gaps hold" against "they have closed", for all arms and for each alone.

    A gap here is how far an observation was predicted to fall short of those around it. Two views of
    "around" must agree. By the time of the decision alone, zeros that arrive later than purchases would
    make all arms look alike; by arrival alone, a baseline that moves would be taken for a change.

    Attributes:
        evidence: log likelihood ratios by view, for each bucket of arms and last for all of them.
        record: by view, sums of the squared gaps, of each gap times its surprise, and of those squared.
        alarms: how often the test has fired.
    """

    stored = names(evidence="evidence", record="record", alarms="alarms")

    def __init__(self) -> None:
        self.evidence = np.zeros((2, _BUCKETS + 1))
        self.record = np.array([[c.CALIBRATED, 0, c.CALIBRATED]] * 2)
        self.alarms = 0

    @property
    def alarmed(self) -> bool:
        return bool(self.evidence.max(axis=1).min() >= c.ALARM)

    def clear(self) -> None:
        """Once an alarm has been acted on."""
        self.evidence[:] = 0
        self.alarms += 1

    def test(
        self, arms: Integers, times: Times, predictions: Floats, residuals: Residuals, noise: float
    ) -> None:
        """Take rows in the order of their arrival, and the variance of the noise."""
        order = times.argsort()
        self._weigh(0, arms[order], predictions[order], residuals.surprises[order], noise)
        if (order[1:] > order[:-1]).all():
            self.evidence[1], self.record[1] = self.evidence[0], self.record[0]
        else:
            self._weigh(1, arms, predictions, residuals.errors - _nearby(residuals.errors), noise)

    def _weigh(self, view: int, arms: Integers, predictions: Floats, surprises: Floats, noise: float) -> None:
        record = self.record[view]
        gaps = within((_nearby(predictions) - predictions) / noise**0.5, c.LARGEST_GAP)
        closings = gaps * surprises / noise**0.5
        # A model that has always overstated its gaps, or erred most where they are large, shows no change.
        overstated, spread = np.maximum(record[1:] / record[0], (0, 1))
        ratios = (closings - gaps**2 * (overstated + 0.5)) / spread
        record += [gaps @ gaps, closings.sum(), closings @ closings]
        gains = np.append(totals(arms % _BUCKETS, ratios * (gaps > 0), _BUCKETS), ratios.sum())
        self.evidence[view] = np.maximum(self.evidence[view] + gains, 0)


def _nearby(values: Floats) -> Floats:
    means: Floats = values[neighbourhoods(len(values), c.NEIGHBOURS)].mean(axis=1)
    return means
