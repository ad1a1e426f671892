"""A backtest's outcome, as JSON, as a table and as a figure."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from hbalgo.allocation import Costs
from hbalgo.allocation.backtest import Backtest, Comparison, Performance

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WEIGHTS_SHOWN = 10
_VERDICTS = {
    "better": "better, by more than chance",
    "worse": "worse, by more than chance",
    "within_chance": "within chance",
    "too_few_periods": "too few periods to tell it from chance",
}


def _books(result: Backtest) -> dict[str, Performance]:
    return {
        "portfolio": result.policy,
        "equal weights": result.equal_weights,
        "buy-and-hold": result.buy_and_hold,
    }


def as_json(result: Backtest) -> dict[str, Any]:
    """Each book's `wealth` is that at the end."""
    fields = asdict(result)
    for book in ("policy", "equal_weights", "buy_and_hold"):
        fields[book]["wealth"] = fields[book]["wealth"][-1]
    return fields


def print_table(result: Backtest, periods_per_year: float, costs: Costs) -> None:
    table = Table("", box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in ("1 grew to", "Growth", "Volatility", "Turnover", "Drawdown"):
        table.add_column(heading, justify="right", no_wrap=True)
    for name, book in _books(result).items():
        table.add_row(
            name,
            f"{book.wealth[-1]:.4g}",
            _percent(book.growth),
            "" if book.volatility is None else _percent(book.volatility),
            f"{book.turnover:,.1f}",
            _percent(book.max_drawdown),
        )
    largest = sorted(result.latest_weights.items(), key=lambda item: -item[1])
    weights = [f"{arm} {weight:.1%}" for arm, weight in largest[:_WEIGHTS_SHOWN]]
    if len(largest) > _WEIGHTS_SHOWN:
        weights.append(f"and {len(largest) - _WEIGHTS_SHOWN:,} more")
    own = " or the arm's own" if costs.by_arm else ""
    Console(highlight=False).print(table)
    Console(highlight=False, markup=False, emoji=False, soft_wrap=True).print(
        f"\nPeriods: {result.periods:,}, at {periods_per_year:,g} a year and a cost of {costs.usual:g}{own}. "
        "Growth, volatility and turnover are per year.",
        f"Against equal weights: {_lead(result.versus_equal_weights)}.",
        f"Against buy-and-hold: {_lead(result.versus_buy_and_hold)}.",
        f"Last weights: {', '.join(weights)}.",
        sep="\n",
    )


def _percent(share: float) -> str:
    return f"{share:,.1%}" if abs(share) < 1e4 else f"{100 * share:.2g}%"


def _lead(comparison: Comparison) -> str:
    lead = f"{100 * comparison.difference:+,.1f} points of log growth a year"
    if comparison.interval is not None:
        lead += " (95%: {:+,.1f} to {:+,.1f})".format(*(100 * end for end in comparison.interval))
    return f"{lead}, {_VERDICTS[comparison.verdict]}"


def draw(result: Backtest, title: str) -> "Figure":
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4), layout="constrained")
    growth, drawdown = figure.subplots(1, 2)
    for place, (name, book) in enumerate(_books(result).items()):
        wealth = np.array([1, *book.wealth])
        growth.plot(wealth, label=name, linewidth=1, zorder=5 - place)
        drawdown.plot(100 * (wealth / np.maximum.accumulate(wealth) - 1), linewidth=1, zorder=5 - place)
    growth.set(xlabel="Period", ylabel="What 1 grew to, net of cost")
    if growth.dataLim.ymax > 20 * growth.dataLim.ymin:
        growth.set_yscale("log")
    drawdown.set(xlabel="Period", ylabel="Fall from the peak (%)")
    growth.legend(frameon=False)
    for axes in (growth, drawdown):
        axes.locator_params("x", integer=True)
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(title, parse_math=False)
    return figure
