"""The one rule for when a choice is learned, and as what its silence counts."""

from typing import Literal, Self

from hbalgo.offer import MAX_PAYOFF
from hbandit.engine.experiments.experiment import Experiment
from hbandit.store.schedule import Habits

# "named": the owner's number. "doubt": 0, for want of a better reading.
Meaning = Literal["nothing", "named", "zero", "timeout", "doubt"]

SHORTEST_SECONDS = 0.5
# With fewer reports than this, a choice is due only at its window's end.
_FEWEST_REPORTS = 5
# Where feedback is the rule, its delay is often the payoff itself, which may grow at any time.
_PATIENCE = 10


class Timing:
    """What an experiment's rules come to, given its callers' habits.

    Attributes:
        counted_as: the payoff of a silent choice, or None if it is not learned.
        on_arrival: feedback is learned as it comes. Otherwise it waits until its choice is due, since
            learning answers early and silences late would favour whichever arm was played last.
        due_seconds: how old a choice is when it is due, if the sender has caught up past it.
    """

    def __init__(self, experiment: Experiment, habits: Habits | None, expects_zeros: bool = False) -> None:
        rules = experiment.feedback
        self.meaning = meaning = _meaning(experiment, habits, expects_zeros)
        self.counted_as: float | None = None if meaning == "nothing" else 0.0
        nearly_all = habits.nearly_all if habits else None
        if meaning == "named":
            assert rules.default_payoff != "auto"
            self.counted_as = rules.default_payoff
        elif meaning == "timeout":
            assert habits is not None
            self.counted_as = timeout_of(experiment, habits)
        # An owner who names a payoff for silence expects some.
        expected = meaning != "named" if nearly_all is None else nearly_all
        is_telling = habits and habits.silent_share and (habits.uneven or habits.uneven_contexts)
        self.on_arrival = rules.aggregate != "sum" and (meaning == "nothing" or (expected and not is_telling))
        self.due_seconds = rules.window_seconds
        if habits is not None and habits.reports >= _FEWEST_REPORTS:
            patience = _PATIENCE if self.on_arrival and habits.mostly else 1
            self.due_seconds = min(max(patience * habits.delay, SHORTEST_SECONDS), rules.window_seconds)

    def counts_otherwise_than(self, other: Self) -> bool:
        """A timeout's value follows the costs, and earlier silences keep the one that they had."""
        return self.counted_as != other.counted_as and not self.meaning == other.meaning == "timeout"


def timeout_of(experiment: Experiment, habits: Habits) -> float:
    return max(-MAX_PAYOFF, min(-2 * experiment.sign * habits.high_cost, MAX_PAYOFF))


def _meaning(experiment: Experiment, habits: Habits | None, expects_zeros: bool) -> Meaning:
    named = experiment.feedback.default_payoff
    if named != "auto":
        return "nothing" if named is None else "named"
    if habits is not None and expects_zeros and experiment.sign > 0:
        return "zero"
    if habits is None or not experiment.kind.reads_silence or (habits.reports_zeros and not habits.uneven):
        return "nothing"
    if habits.zero_is_worse:
        return "zero"
    if not (habits.uneven or habits.uneven_contexts):
        return "nothing"
    return "timeout" if habits.mostly else "doubt"
