"""What a log of observations shows: intervals, gaps, verdicts, the tail index and off-policy estimates."""

from hbalgo.statistics.accumulate.summary import Summary
from hbalgo.statistics.infer.guardrails import Breach, Guardrail, breached
from hbalgo.statistics.off_policy import Evaluator, UnusableLog
from hbalgo.statistics.report.findings import Findings

__all__ = ["Breach", "Evaluator", "Findings", "Guardrail", "Summary", "UnusableLog", "breached"]
