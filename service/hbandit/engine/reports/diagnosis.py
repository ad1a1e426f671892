"""The one thing that an owner most needs to know about an experiment's feedback, with its remedy."""

from statistics import median
from typing import Any, NamedTuple

from hbandit.contract import limits
from hbandit.contract.experiments import FeedbackRules
from hbandit.contract.fields import moment
from hbandit.contract.results import Remedy, SilenceView, WarningView
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.silence.evenness import choices_of
from hbandit.engine.silence.habits import COMMON
from hbandit.engine.silence.survey import Survey, overdue, survey
from hbandit.engine.silence.timing import Timing, timeout_of
from hbandit.store import experiments
from hbandit.store.database import Database
from hbandit.store.experiments import ExperimentRow
from hbandit.store.schedule import Habits, Schedule

# So many of the newest reports, or of an arm's choices, show that a cause has gone.
_NEWEST = 100
_FEWEST_ASTRAY = 50
_CHECK_THE_SENDER = "Check what sends it, and its key and decision ids."


class Diagnosis(NamedTuple):
    """`misleads`: the payoffs cannot be compared, so no winner or verdict may be given."""

    silence: SilenceView
    warning: WarningView | None
    misleads: bool


async def diagnose(database: Database, experiment: Experiment, row: ExperimentRow) -> Diagnosis:
    async with database.read() as transaction:
        now = await experiments.now(transaction)
    schedule = Schedule.load(row.head.schedule)
    found = await survey(database, experiment, schedule, now, briefly=True)
    habits = found.habits
    # What is learned follows the stored habits; what is said of today's feedback follows the fresh ones.
    timing = Timing(experiment, schedule.habits or habits, schedule.expects_zeros)
    due_seconds = Timing(experiment, habits, schedule.expects_zeros).due_seconds
    wait = min(habits.delay, due_seconds) if habits else 0.0
    has_stopped = await overdue(database, experiment.id, habits, found.answered_through, now - wait)

    of_silence = _in_doubt(experiment, habits, timing) or _uneven(experiment, found) if habits else None
    warning = (
        _late(experiment, found)
        or _astray(row)
        or (_stopped(row, found, timing) if has_stopped else None)
        or of_silence
        or (_missing(experiment, habits) if habits else None)
    )
    silence = SilenceView(
        share=habits.silent_share if habits else None,
        counted_as=None if has_stopped and timing.meaning != "named" else timing.counted_as,
        due_seconds=due_seconds,
    )
    return Diagnosis(silence, warning, of_silence is not None)


def _remedy(when: str, **rules: Any) -> Remedy:
    return Remedy(when=when, change={"feedback": rules})


def _late(experiment: Experiment, found: Survey) -> WarningView | None:
    rules = experiment.feedback
    limit = rules.window_seconds + rules.revise_seconds
    # Feedback for a choice that a correction has closed is `late` too, and no fault.
    delays = [each.received_at - each.decided_at if each.late else 0.0 for each in found.arrivals]
    late = sum(delay > limit for delay in delays)
    if late <= len(delays) / 100 or max(delays[-_NEWEST:]) <= limit:
        return None
    seconds = min(max(FeedbackRules().revise_seconds, round(2 * max(delays))), limits.REVISE_SECONDS)
    return WarningView(
        code="late_feedback",
        message=f"Feedback arrives late: {late:,} of the last {len(delays):,} reports came more than "
        f"{limit:,.10g} seconds after their decisions, and could not be learned. "
        "Raise `feedback.revise_seconds`.",
        remedies=[_remedy("Late feedback should count", revise_seconds=seconds)]
        if seconds > rules.revise_seconds
        else [],
    )


def _astray(row: ExperimentRow) -> WarningView | None:
    head = row.head
    if head.unattributed < max(_FEWEST_ASTRAY, head.position):
        return None
    return WarningView(
        code="unattributed_feedback",
        message=f"{head.unattributed:,} reports of feedback found no decision of their unit, which is more "
        "than there are observations. Check that /select and /feedback name a unit alike.",
    )


def _stopped(row: ExperimentRow, found: Survey, timing: Timing) -> WarningView:
    meanwhile = "Until it comes, silence is not counted."
    if timing.meaning == "named":
        meanwhile = f"Until it comes, each choice counts as {timing.counted_as:g} once its window ends."
    timely = [each.received_at for each in found.arrivals if not each.late]
    if (last := max(timely, default=row.head.last_feedback_at)) is None:
        cause = f"None of the {row.decisions:,} decisions has had feedback."
        return WarningView(code="no_feedback", message=f"{cause} {_CHECK_THE_SENDER} {meanwhile}")
    cause = f"Feedback has stopped for all arms: the last came at {moment(last):%Y-%m-%d %H:%M:%S} UTC."
    return WarningView(code="feedback_stopped", message=f"{cause} {_CHECK_THE_SENDER} {meanwhile}")


def _in_doubt(experiment: Experiment, habits: Habits, timing: Timing) -> WarningView | None:
    if timing.meaning != "doubt":
        return None
    return WarningView(
        code="silence_in_doubt",
        message="Most choices get no feedback, and some get less than others. Silence counts as 0, which is "
        "right if only failures are reported. No winner or verdict is given until you say what "
        "silence means. Set `feedback.default_payoff`.",
        remedies=[
            _remedy("Only failures are reported", default_payoff=0),
            _remedy("Silent calls have timed out", default_payoff=timeout_of(experiment, habits)),
            _remedy("Only a sample is reported", default_payoff=None),
        ],
    )


def _uneven(experiment: Experiment, found: Survey) -> WarningView | None:
    """Silence that the owner's rules leave out, or reward, although it tells the arms apart."""
    habits, named = found.habits, experiment.feedback.default_payoff
    if habits is None or named == "auto" or not (experiment.kind.reads_silence and habits.uneven):
        return None
    usual = median([each.payoff for each in found.arrivals if not each.late] or [0])
    if named is not None and not (habits.mostly and experiment.sign * (named - usual) > 0):
        return None
    choices = choices_of(found.sample)
    own = [choice.silent for choice in choices if choice.arm == habits.silent_arm][:_NEWEST]
    rest = [choice.silent for choice in choices if choice.arm != habits.silent_arm]
    share, others = (sum(each) / max(len(each), 1) for each in (own, rest))
    if share < COMMON or share <= others:
        return None
    who = "the control" if habits.silent_arm is None else repr(habits.silent_arm)
    taken = "leaves silence out" if named is None else f"counts silence as {named:g}, which flatters it"
    return WarningView(
        code="uneven_feedback",
        message=f"Feedback is missing unevenly: lately for {share:.0%} of the choices of {who}, and for "
        f"{others:.0%} of the others. The experiment {taken}, so no winner or verdict is given. "
        f"{_advice(habits)}",
        remedies=[_remedy(_likely_meaning(habits), default_payoff="auto")],
    )


def _missing(experiment: Experiment, habits: Habits) -> WarningView | None:
    """Purchases alone, and alike for all arms: they rank rightly, but their means are too high."""
    share = habits.silent_share or 0.0
    looks_like_purchases = habits.zero_is_worse and experiment.kind.reads_silence and not habits.reports_zeros
    if experiment.feedback.default_payoff is not None or share <= 0.5 or not looks_like_purchases:
        return None
    return WarningView(
        code="missing_feedback",
        message=f"Lately {share:.0%} of the choices got no feedback, and the experiment leaves silence out. "
        f"{_advice(habits)}",
        remedies=[_remedy(_likely_meaning(habits), default_payoff="auto")],
    )


def _likely_meaning(habits: Habits) -> str:
    if habits.zero_is_worse:
        return "Silence means no purchase or click"
    return "Silence means a timeout" if habits.mostly else "Only failures are reported"


def _advice(habits: Habits) -> str:
    return f'If {_likely_meaning(habits).lower()}, set `feedback.default_payoff` to "auto".'
