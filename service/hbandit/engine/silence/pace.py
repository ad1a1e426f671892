"""When to look at an experiment's choices again, and when at its callers' habits."""

import math

from hbandit.engine.silence.habits import MARGIN
from hbandit.engine.silence.timing import SHORTEST_SECONDS, Timing
from hbandit.store.decisions import Decision
from hbandit.store.experiments import Head
from hbandit.store.schedule import Schedule

# Habits are found again after so many surprises (a CUSUM), or else after this much news and time.
_SURPRISES, _REPORTS, _SURVEY_SECONDS = 5, 250, 5
# One report in a hundred is later than its arm's 99th percentile, and twice as many are still no surprise.
_EXPECTED_LATE = 0.02
# As shares of the time until a choice is due: a pause in the feedback, and the wait once it has resumed.
_PAUSE, _RESUMING = 1 / 4, 1 / 20


def note_report(schedule: Schedule, head: Head, timing: Timing, decision: Decision) -> None:
    """For each timely report, before the head is stamped."""
    now, habits = decision.now, schedule.habits
    schedule.reports += 1
    schedule.answered_through = max(schedule.answered_through, decision.decided_at)
    if now - (head.last_feedback_at or 0.0) > _PAUSE * timing.due_seconds:
        schedule.resumed_at = now
    if habits is not None and habits.delay < decision.closes_at - decision.decided_at:
        is_late = MARGIN * (now - decision.decided_at) > max(habits.delay, SHORTEST_SECONDS)
        schedule.surprises = max(0.0, schedule.surprises + is_late - _EXPECTED_LATE)
    if (outage := schedule.outage_at(decision.decided_at)) is not None:
        outage.awaited -= 1
        if outage.awaited <= 0:
            schedule.outages.remove(outage)
            schedule.settle_again(outage.after, outage.before)
    is_urgent = schedule.redo is not None or wants_survey(schedule, now)
    head.look_by(now if is_urgent else max(now + _interval(schedule, timing), schedule.rests_until))


def note_silence(schedule: Schedule, silent: int, choices: int) -> None:
    share = (schedule.habits and schedule.habits.silent_share) or 0.0
    usual = 1.2 * choices * share + 2 * math.sqrt(choices * share * (1 - share))
    schedule.surprises = max(0.0, schedule.surprises + silent - usual)


def wants_survey(schedule: Schedule, now: float) -> bool:
    habits, news = schedule.habits, schedule.reports - schedule.surveyed_reports
    age = now - schedule.surveyed_at
    return (
        not schedule.surveyed_at
        or schedule.surprises >= _SURPRISES
        or news > schedule.reports / 8
        or (news >= _REPORTS and age > _SURVEY_SECONDS)
        or (habits is not None and habits.silent_share is None and age > max(habits.delay, SHORTEST_SECONDS))
    )


def is_resuming(schedule: Schedule, timing: Timing, now: float) -> bool:
    """The first rows of a batch show that the sender is back, and not that it has caught up."""
    return now < schedule.resumed_at + _RESUMING * timing.due_seconds


def next_look(schedule: Schedule, head: Head, timing: Timing, now: float) -> float | None:
    """None if nothing can happen before more feedback comes, or a window ends."""
    if schedule.surprises >= _SURPRISES:
        return now
    if schedule.answered_through <= schedule.due_through:
        return None
    idle_seconds = now - (head.last_feedback_at or now)
    return max(now + max(_interval(schedule, timing), idle_seconds / 4), schedule.rests_until)


def _interval(schedule: Schedule, timing: Timing) -> float:
    return min(timing.due_seconds, schedule.habits.delay if schedule.habits else 0.0) / 10
