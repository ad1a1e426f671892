"""Each arm's sums of the metrics that feedback reports beside the payoff."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hbalgo.statistics.control import FIRST_METRIC
from hbalgo.statistics.exposure import pack_ids, unpack_ids

MAX_METRICS = 32


class Metrics:
    """Follows the first names that it meets.

    Attributes:
        columns: each name's column in the groups' totals.
        totals: by arm, and then by column.
    """

    def __init__(self) -> None:
        self.overflowed = False
        self.columns: dict[str, int] = {}
        self.totals: dict[str, dict[int, float]] = {}

    def add(self, metrics: Mapping[str, float], arm: str | None) -> list[tuple[int, float]]:
        """Returns them by column. The control has no `arm`."""
        values = []
        # Sorted, so that the order of a file's keys does not matter.
        for name in sorted(metrics):
            if name in self.columns or len(self.columns) < MAX_METRICS:
                values.append(
                    (self.columns.setdefault(name, FIRST_METRIC + len(self.columns)), metrics[name])
                )
            else:
                self.overflowed = True
        if arm is not None:
            totals = self.totals.setdefault(arm, {})
            for column, value in values:
                totals[column] = totals.get(column, 0.0) + value
        return values

    def keep(self, arms: Collection[str]) -> None:
        self.totals = {arm: totals for arm, totals in self.totals.items() if arm in arms}

    def arrays(self) -> dict[str, NDArray[Any]]:
        rows = [
            [totals.get(column, 0.0) for column in self.columns.values()] for totals in self.totals.values()
        ]
        return {
            "metric_names": pack_ids(self.columns),
            "metric_arms": pack_ids(self.totals),
            "metric_totals": np.array(rows, np.float64),
            "metrics_overflowed": np.array(self.overflowed),
        }

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        names = unpack_ids(arrays["metric_names"])
        self.columns = {name: column for column, name in enumerate(names, FIRST_METRIC)}
        rows = (dict(enumerate(row, FIRST_METRIC)) for row in arrays["metric_totals"].tolist())
        self.totals = dict(zip(unpack_ids(arrays["metric_arms"]), rows, strict=True))
        self.overflowed = bool(arrays["metrics_overflowed"])
