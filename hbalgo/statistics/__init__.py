"""What a log of observations shows: intervals, the tail index and off-policy estimates."""

from hbalgo.statistics.findings import Findings
from hbalgo.statistics.off_policy import Evaluator, UnusableLog
from hbalgo.statistics.summary import Summary

__all__ = ["Evaluator", "Findings", "Summary", "UnusableLog"]
