"""The tables of regret."""

from collections.abc import Mapping, Sequence
from statistics import geometric_mean

import numpy as np

from benchmarks.pages import table
from benchmarks.regret import worlds
from benchmarks.regret.context_peers import TABLE_PEERS, VW
from benchmarks.regret.peers import DEFAULT_PEERS
from benchmarks.regret.runs import Auto, Player, Results, Run
from benchmarks.regret.tuning import TUNED
from hbalgo.offer import Floats

DELAY = 100
AUTO = "`auto`"
PEERS = dict(zip(("VW", "VW SquareCB", "MABWiser", "bayesianbandits"), DEFAULT_PEERS, strict=True))

# By scenario, the regret of each seed.
Column = Sequence[Floats]


class Report:
    def __init__(self, results: Results, seeds: Sequence[int]) -> None:
        self._results, self._seeds = results, seeds
        self._note = f"Seeds {seeds[0]} to {seeds[-1]}."

    def _runs(self, player: Player, scenario: str) -> Floats:
        return np.array([self._results.regret(Run(player, scenario, seed)) for seed in self._seeds])

    def _columns(self, players: Mapping[str, Player], names: Sequence[str]) -> dict[str, Column]:
        return {label: [self._runs(player, name) for name in names] for label, player in players.items()}

    def still(self, *, tuned: bool) -> str:
        names = worlds.compared(self._results.data)
        columns = self._columns({AUTO: Auto(), **PEERS}, names)
        columns["Best of these"] = [
            min(runs, key=np.mean) for runs in zip(*map(columns.__getitem__, PEERS), strict=True)
        ]
        if tuned:
            columns["Tuned peer"] = [self._runs(TUNED[name], name) for name in names]
        missing = "" if self._results.data else " The two scenarios of recorded data were not run."
        return f"{_table(names, columns)}\n\n{self._note}{missing}"

    def further(self) -> str:
        regrets = ", ".join(f"`{name}` {_with_error(self._runs(Auto(), name))}" for name in worlds.FURTHER)
        names = worlds.compared(self._results.data)
        prompt, late = (
            geometric_mean(self._runs(Auto(delay), name).mean() for name in names) for delay in (0, DELAY)
        )
        return (
            f"`auto` alone: {regrets}. With each payoff {DELAY} decisions late, its geometric mean over the "
            f"scenarios above goes from {prompt:.1f} to {late:.1f}. {self._note}"
        )

    def moving(self) -> str:
        peers = {label: peer for label, peer in PEERS.items() if label != "VW"}
        columns = self._columns({AUTO: Auto(), **peers}, worlds.MOVING)
        worst = [runs.max(keepdims=True) for runs in columns[AUTO]]
        columns = {AUTO: columns[AUTO], "Its worst run": worst} | columns
        return f"{_table(worlds.MOVING, columns)}\n\n{self._note}"

    def tables(self) -> str:
        if not self._results.data:
            return "The real tables were not run: they need `--data`."
        groups = worlds.TABLES, [name + worlds.SPARSE for name in worlds.TABLES]
        tables = (_table(names, self._columns({AUTO: Auto(), **TABLE_PEERS}, names)) for names in groups)
        return "\n\n".join([*tables, self._note])

    def matching(self) -> str:
        columns = self._columns({AUTO: Auto(), "VW": VW}, worlds.MATCHING)
        return f"{_table(worlds.MATCHING, columns)}\n\n{self._note}"


def _table(names: Sequence[str], columns: Mapping[str, Column]) -> str:
    cells = [
        [
            *(_with_error(runs) if label == AUTO else f"{runs.mean():.1f}" for runs in column),
            f"**{geometric_mean(runs.mean() for runs in column):.1f}**",
        ]
        for label, column in columns.items()
    ]
    return table(
        ["Scenario", *columns], zip([*(f"`{name}`" for name in names), "Geometric mean"], *cells, strict=True)
    )


def _with_error(runs: Floats) -> str:
    return f"{runs.mean():.1f} ± {runs.std(ddof=1) / len(runs) ** 0.5:.1f}"
