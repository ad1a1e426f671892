"""The tables of regret, and the targets that they meet or miss."""

from collections.abc import Sequence
from statistics import geometric_mean

import numpy as np

from benchmarks.pages import table
from benchmarks.regret import worlds
from benchmarks.regret.peers import DEFAULT_PEERS
from benchmarks.regret.runs import Auto, Player, Results, Run
from benchmarks.regret.tuning import tuned_peer
from benchmarks.verdicts import at_most
from hbalgo.offer import Floats

DELAY = 100


class Report:
    def __init__(self, results: Results, seeds: Sequence[int]) -> None:
        self._results, self._seeds = results, seeds
        self._scenarios = names = worlds.compared(results.data)
        self._tuned_peers = [tuned_peer(results, name) for name in names]
        self._defaults = np.array([self._means([peer] * len(names)) for peer in DEFAULT_PEERS])
        self._best_default = self._defaults.min(axis=0)
        self._tuned = self._means(self._tuned_peers)
        self._auto = self._means([Auto()] * len(names))
        self._delayed = self._means([Auto(DELAY)] * len(names))
        self._further = {name: self._runs(Auto(), name) for name in worlds.FURTHER}

    def _runs(self, player: Player, scenario: str) -> Floats:
        return np.array([self._results.regret(Run(player, scenario, seed)) for seed in self._seeds])

    def _means(self, players: Sequence[Player]) -> Floats:
        return np.array([self._runs(*pair).mean() for pair in zip(players, self._scenarios, strict=True)])

    def regrets(self) -> str:
        columns = [self._delayed, *self._defaults, self._best_default, self._tuned]
        rows = [
            [
                f"`{name}`",
                _with_error(self._runs(Auto(), name)),
                *(f"{column[row]:.1f}" for column in columns),
                self._tuned_peers[row],
            ]
            for row, name in enumerate(self._scenarios)
        ]
        rows.append(
            ["Geometric mean", *(f"**{geometric_mean(each):.1f}**" for each in (self._auto, *columns)), ""]
        )
        peers = [
            "VW",
            "VW SquareCB",
            "MABWiser",
            "bayesianbandits",
            "Best of these",
            "Best tuned peer",
            "Which is",
        ]
        further = ", ".join(f"`{name}` {_with_error(runs)}" for name, runs in self._further.items())
        return (
            f"{table(['Scenario', '`auto`', f'{DELAY} late', *peers], rows)}\n\n"
            f"Outside the geometric mean, `auto` alone: {further}. "
            f"Seeds {self._seeds[0]} to {self._seeds[-1]}."
            + ("" if self._results.data else " The two scenarios of recorded data were not run.")
        )

    def targets(self) -> str:
        ours, ratios = geometric_mean(self._auto), self._auto / self._best_default
        tuned = np.minimum(self._tuned, self._best_default)
        behind = [f"`{name}`" for name, ratio in zip(self._scenarios, ratios, strict=True) if ratio > 1.5]
        rows = [
            ("Geometric mean ÷ the best default peer's", *at_most(geometric_mean(ratios), 0.4)),
            ("Geometric mean ÷ the best peer's, tuned or not", *at_most(ours / geometric_mean(tuned), 0.8)),
            (
                f"Scenarios above 1.5 times the best default peer ({', '.join(behind) or 'none'})",
                *at_most(len(behind), 1, "d"),
            ),
            ("The worst of those compared", *at_most(self._auto.max(), 65, ".1f")),
            ("`gauss` ÷ the best default peer", *at_most(ratios[self._scenarios.index("gauss")], 1)),
            (
                f"Points added by feedback {DELAY} decisions late",
                *at_most(geometric_mean(self._delayed) - ours, 3, ".1f"),
            ),
            *(
                (f"`{name}`", *at_most(self._further[name].mean(), 25, ".1f"))
                for name in ("segments", "drift")
            ),
        ]
        return table(["Regret", "Measured", "Target"], rows)


def _with_error(runs: Floats) -> str:
    return f"{runs.mean():.1f} ± {runs.std(ddof=1) / len(runs) ** 0.5:.1f}"
