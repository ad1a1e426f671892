"""What a log of observations shows: intervals, gaps, verdicts, the tail index and off-policy estimates."""

from hbalgo.statistics.findings import Findings
from hbalgo.statistics.guardrails import Breach, Guardrail
from hbalgo.statistics.off_policy import Evaluator, UnusableLog
from hbalgo.statistics.summary import Summary

__all__ = ["Breach", "Evaluator", "Findings", "Guardrail", "Summary", "UnusableLog"]
