"""Warnings about feedback that is missing, late or uneven. Each clears once recent decisions are well."""

import math
from collections import Counter
from collections.abc import Collection, Sequence

from hbalgo.policy import LearningWarning
from hbalgo.statistics import Findings
from hbandit.contract.fields import moment
from hbandit.engine.experiments.experiment import Experiment
from hbandit.store.experiments import ExperimentRow
from hbandit.store.recent import RecentChoice

SAMPLE = 1000
# So many of the newest choices show that a cause has gone.
_NEWEST = 100
_FEWEST_SILENT = 50
# Feedback has stopped once so many are overdue.
_OVERDUE = 15
_SILENT_SHARE = 0.1


class FeedbackCheck:
    """Reads an experiment's counts beside its newest choices, which come newest first."""

    def __init__(
        self,
        experiment: Experiment,
        row: ExperimentRow,
        recent: Sequence[RecentChoice],
        now: float,
        findings: Findings,
    ) -> None:
        self._experiment, self._row, self._now, self._findings = experiment, row, now, findings
        self._default = experiment.feedback.default_payoff
        self._minimizes = experiment.problem.goal == "minimize"
        self._open = [choice for choice in recent if not choice.closed]
        self._answered = row.head.closed_choices - row.head.unanswered_choices
        delays = sorted(choice.delay for choice in recent if choice.delay is not None)
        self._usual_delay = delays[int(0.95 * len(delays))] if delays else None
        due_by = -math.inf if self._usual_delay is None else now - self._usual_delay
        # Younger ones may still be on their way.
        self._due = [choice for choice in recent if choice.closed or choice.decided_at <= due_by][:SAMPLE]
        self._newest = self._due[:_NEWEST]

    def warnings(self) -> list[LearningWarning]:
        missing = self._missing()
        found = {
            "missing_feedback": missing,
            "no_feedback": None if missing else self._never_came(),
            "feedback_stopped": self._stopped(),
            "uneven_feedback": self._uneven(),
            "late_feedback": self._late(),
            "unattributed_feedback": self._unattributed(),
        }
        return [LearningWarning(code, message) for code, message in found.items() if message]

    @property
    def _remedy(self) -> str:
        if self._minimizes:
            return (
                "If silence means a timeout or a failure, it makes an arm look better than it is: report "
                "those too, or create the experiment with the timeout as its `feedback.default_payoff`."
            )
        if self._default is None:
            return "If silence means no purchase, create the experiment with `feedback.default_payoff` 0."
        return "If silence means a failure, create the experiment with a lower `feedback.default_payoff`."

    def _missing(self) -> str | None:
        row, head = self._row, self._row.head
        # Under `minimize` the worst payoffs are the likeliest to be lost, so fewer are too many.
        most = _SILENT_SHARE if self._minimizes else 0.5
        if self._default is not None or (self._newest and _silent_share(self._newest) < most / 2):
            return None
        if head.closed_choices >= 5 and head.unanswered_choices > head.closed_choices / 2:
            cause = f"{head.unanswered_choices:,} of {head.closed_choices:,} closed choices got no feedback"
        # The first window may take a day to close.
        elif self._experiment.learns_at_once and _FEWEST_SILENT <= row.decisions > 2 * head.position:
            cause = f"Only {head.position:,} of {row.decisions:,} decisions have had feedback so far"
        elif len(self._due) >= _FEWEST_SILENT and (share := _silent_share(self._due)) > most:
            cause = f"{share:.0%} of the last {len(self._due):,} decisions got no feedback"
        else:
            return None
        return f"{cause}, and there is no default payoff, so nothing is learned from silence. {self._remedy}"

    def _never_came(self) -> str | None:
        row = self._row
        # An upgraded database has no time of its last feedback.
        came = row.last_feedback_at is not None or self._answered or self._usual_delay is not None
        if came or row.decisions < _FEWEST_SILENT:
            return None
        return f"None of the {row.decisions:,} decisions has had feedback. {self._check_the_sender}"

    def _stopped(self) -> str | None:
        row = self._row
        if row.last_feedback_at is None or not row.decisions_at_last_feedback:
            return None
        silent = row.decisions - row.decisions_at_last_feedback
        answered = self._answered + sum(choice.delay is not None for choice in self._open)
        rate = answered / max(
            min(row.decisions_at_last_feedback, row.head.closed_choices + len(self._open)), 1
        )
        waited = self._now - row.last_feedback_at > (self._usual_delay or 0)
        if not waited or silent < _FEWEST_SILENT or silent * rate < _OVERDUE:
            return None
        return (
            f"Feedback has stopped: the last came at {moment(row.last_feedback_at):%Y-%m-%d %H:%M:%S} UTC, "
            f"{silent:,} decisions ago. {self._check_the_sender}"
        )

    @property
    def _check_the_sender(self) -> str:
        learned = "nothing is learned" if self._default is None else f"each is learned as {self._default:g}"
        return f"Check what sends it, and its key and decision ids. Until then {learned}."

    def _uneven(self) -> str | None:
        mean = self._findings.mean
        # A default that is worse than the usual payoff is what silence means.
        if self._default is not None and self._experiment.problem.sign * (self._default - (mean or 0)) <= 0:
            return None
        if (found := _most_silent(self._due, self._findings.on_offer)) is None:
            return None
        arm, share, others = found
        # So is any default, where feedback is the exception.
        if self._default is not None and others > 0.3:
            return None
        return (
            f"Feedback is missing unevenly: lately for {share:.0%} of the choices of "
            f"{'the control' if arm is None else repr(arm)}, and for {others:.0%} of the others. "
            f"Their payoffs cannot be compared, so no winner is named. {self._remedy}"
        )

    def _late(self) -> str | None:
        head = self._row.head
        if head.late_feedback <= self._answered / 100:
            return None
        # Late feedback for the newest may be yet to come, so they must also be answered more than before.
        silent = _silent_share(self._newest)
        chance = 2 * math.sqrt(silent * (1 - silent) / _NEWEST)
        before = head.unanswered_choices / max(head.closed_choices, 1)
        if (
            len(self._newest) == _NEWEST
            and silent + chance < before
            and not any(c.late for c in self._newest)
        ):
            return None
        return (
            f"Feedback arrives late: {head.late_feedback:,} came after the window had closed, and "
            f"{'was' if head.late_feedback == 1 else 'were'} not learned. Raise `feedback.window_seconds`, "
            f"which is {self._experiment.feedback.window_seconds:,.10g}."
        )

    def _unattributed(self) -> str | None:
        head = self._row.head
        if head.unattributed < max(_FEWEST_SILENT, head.position):
            return None
        return (
            f"{head.unattributed:,} reports of feedback found no decision of their unit, which is more than "
            "there are observations. Check that /select and /feedback name a unit alike, and the window."
        )


def _silent_share(choices: Sequence[RecentChoice]) -> float:
    return sum(choice.delay is None for choice in choices) / max(len(choices), 1)


def _most_silent(
    choices: Sequence[RecentChoice], on_offer: Collection[str]
) -> tuple[str | None, float, float] | None:
    """The arm that most clearly lacks more feedback than the others, with its share and theirs."""
    counts = Counter(choice.arm for choice in choices)
    silent = Counter(choice.arm for choice in choices if choice.delay is None)
    size, all_silent = len(choices), silent.total()
    best, found = 7.5 + math.log(max(len(counts), 1)), None
    for arm, lost in silent.items():
        if (rest := size - counts[arm]) == 0 or (on_offer and arm is not None and arm not in on_offer):
            continue
        share, others = lost / counts[arm], (all_silent - lost) / rest
        evidence = _fit(lost, counts[arm]) + _fit(all_silent - lost, rest) - _fit(all_silent, size)
        if share > others + _SILENT_SHARE / 2 and evidence > best:
            newest = [choice for choice in choices if choice.arm == arm][:_NEWEST]
            if _silent_share(newest) > others + (share - others) / 3:
                best, found = evidence, (arm, share, others)
    return found


def _fit(hits: int, count: int) -> float:
    """The log likelihood of so many hits, at their own rate."""
    return sum(part * math.log(part / count) for part in (hits, count - hits) if part)
