"""The tables of docs/regret.md: plain means over seeds, and the mean of the worst tenth of the runs."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from benchmarks.pages import table
from benchmarks.regret import carousel
from benchmarks.regret.runs import Auto, Player, Results, Run
from hbalgo import Problem, create_policy
from hbalgo.offer import Floats
from hbalgo.scenarios.load import CAPACITIES, mean_latency


class Report:
    def __init__(self, results: Results, seeds: Sequence[int]) -> None:
        self._results, self._seeds = results, seeds
        self._note = f"Seeds {seeds[0]} to {seeds[-1]}." if len(seeds) > 1 else f"Seed {seeds[0]}."

    def _runs(self, player: Player, names: Sequence[str]) -> Floats:
        """(scenarios, seeds)."""
        return np.array(
            [[self._results.regret(Run(player, name, seed)) for seed in self._seeds] for name in names]
        )

    def regrets(
        self, names: Sequence[str], peers: Mapping[str, Player] | None = None, *, mean: bool = True
    ) -> str:
        """Of `auto`, beside these peers."""
        runs = self._runs(Auto(), names)
        columns = {"`auto`": runs.mean(axis=1), "Its worst tenth": _worst_tenth(runs)}
        columns |= {label: self._runs(peer, names).mean(axis=1) for label, peer in (peers or {}).items()}
        rows = _rows(names, columns, mean=mean)
        for row, own in zip(rows, runs, strict=False):
            row[1] += f" ± {own.std(ddof=1) / len(own) ** 0.5:.1f}" if len(own) > 1 else ""
        return f"{table(['Scenario', *columns], rows)}\n\n{self._note}"

    def peers(self, names: Sequence[str], peers: Mapping[str, Player]) -> str:
        columns = {label: self._runs(peer, names).mean(axis=1) for label, peer in peers.items()}
        return f"{table(['Scenario', *columns], _rows(names, columns, mean=True))}\n\n{self._note}"

    def load(self) -> str:
        def latency(policy: str, name: str, seed: int) -> float:
            return mean_latency(create_policy(policy, Problem("minimize")), CAPACITIES[name], seed)

        ours, uniform = (
            np.array(
                [
                    [
                        self._results.kept(f"{player}/{name}-{seed}", partial(latency, policy, name, seed))
                        for seed in self._seeds
                    ]
                    for name in CAPACITIES
                ]
            )
            for policy, player in (("auto", Auto()), ("uniform", "uniform"))
        )
        columns = {
            "`auto`": ours.mean(axis=1),
            "Its worst tenth": _worst_tenth(ours),
            "Uniform": uniform.mean(axis=1),
        }
        rows = _rows(list(CAPACITIES), columns, mean=False)
        return f"{table(['Mean latency, ms', *columns], rows)}\n\n{self._note}"

    def carousel(self) -> str:
        rows = []
        for label, case in carousel.CASES.items():
            runs = np.array(
                [
                    self._results.kept(f"{Auto()}/{case}-{seed}", partial(case.play, seed))
                    for seed in self._seeds
                ]
            )
            parts = (
                runs[..., part].sum(axis=(0, 2))
                for part in (slice(None), slice(200), slice(-carousel.PAGES // 4, None))
            )
            worst = (runs[:, 0].sum(axis=1) / runs[:, 1].sum(axis=1)).min()
            rows.append([label, *(f"{ours / theirs:.2f}" for ours, theirs in parts), f"{worst:.2f}"])
        header = ["Share of the ranker's", "All pages", "First 200", "Last quarter", "Worst run"]
        return f"{table(header, rows)}\n\n{self._note}"


def _worst_tenth(runs: Floats) -> Floats:
    worst: Floats = np.sort(runs)[:, -max(runs.shape[1] // 10, 1) :].mean(axis=1)
    return worst


def _rows(names: Sequence[str], columns: Mapping[str, Floats], *, mean: bool) -> list[list[str]]:
    rows = [
        [f"`{name}`", *(f"{each[row]:.1f}" for each in columns.values())] for row, name in enumerate(names)
    ]
    return [*rows, ["Mean", *(f"**{each.mean():.1f}**" for each in columns.values())]] if mean else rows
