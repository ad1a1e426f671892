"""Each arm's sums of the metrics that feedback reports beside the payoff."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from hbalgo.statistics.accumulate.groups import FIRST_METRIC, PAYOFF

MAX_METRICS = 32


@dataclass
class Metrics:
    """Follows the first names that it meets, and those that are watched.

    Attributes:
        columns: each name's column in the groups' totals.
        listed: the names that were reported, and whose sums are whole.
        partial: the names that were first watched after some had been left out. They are only guarded.
        totals: by arm, and then by name.
    """

    columns: dict[str, int] = field(default_factory=dict)
    listed: list[str] = field(default_factory=list)
    partial: list[str] = field(default_factory=list)
    totals: dict[str, dict[str, float]] = field(default_factory=dict)
    overflowed: bool = False

    def watch(self, names: Collection[str]) -> list[int]:
        """The columns of what guardrails and goals name, for which there is always room."""
        for name in names:
            if name != "payoff" and name not in self.columns:
                self.columns[name] = FIRST_METRIC + len(self.columns)
                if self.overflowed:
                    self.partial.append(name)
        return [PAYOFF if name == "payoff" else self.columns[name] for name in names]

    def add(self, metrics: Mapping[str, float], arm: str | None) -> list[tuple[int, float]]:
        """Returns them by column. The control has no `arm`."""
        values = []
        totals = {} if arm is None else self.totals.setdefault(arm, {})
        # Sorted, so that the order of a file's keys does not matter.
        for name in sorted(metrics):
            if name not in self.columns and len(self.listed) >= MAX_METRICS:
                self.overflowed = True
                continue
            if name not in self.listed and name not in self.partial:
                self.listed.append(name)
            totals[name] = totals.get(name, 0.0) + metrics[name]
            values.append((self.columns.setdefault(name, FIRST_METRIC + len(self.columns)), metrics[name]))
        return values

    def keep(self, arms: Collection[str]) -> None:
        self.totals = {arm: totals for arm, totals in self.totals.items() if arm in arms}
