"""Weights within a mandate: the `portfolio` policy, its results and a backtest."""

from hbalgo.allocation.backtest import Backtest, backtest
from hbalgo.allocation.period import MAX_ARMS, Costs, Period
from hbalgo.allocation.policy import Portfolio
from hbalgo.allocation.summary import AllocationResults, AllocationSummary

__all__ = [
    "MAX_ARMS",
    "AllocationResults",
    "AllocationSummary",
    "Backtest",
    "Costs",
    "Period",
    "Portfolio",
    "backtest",
]
