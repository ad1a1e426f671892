"""Reads an experiment's newest feedback and decisions, and finds its callers' habits in them."""

import asyncio
import math
from bisect import bisect_left
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

import numpy as np

from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.silence.habits import FEWEST_CHOICES, of_feedback, with_choices
from hbandit.engine.silence.outages import add_moments, caught_up
from hbandit.engine.silence.timing import SHORTEST_SECONDS
from hbandit.store import traces
from hbandit.store.database import Database
from hbandit.store.schedule import Habits, Schedule
from hbandit.store.traces import Arrival, Trace

PAGE = 1000
# A sample has this many choices. Where evenness matters, it grows to hold `_ANSWERS`, but not past `_MOST`.
_USUAL, _ANSWERS, _MOST = 2000, 300, 20_000
# Feedback has stopped once so many decisions have had none, at the usual rate of answers.
_OVERDUE, _FEWEST_SILENT = 15, 50


class Survey(NamedTuple):
    """`habits` is None if no feedback has come in time. The `sample` is of decisions past the delay."""

    arrivals: list[Arrival]
    habits: Habits | None = None
    sample: tuple[Trace, ...] = ()
    answered_through: float = 0.0


async def survey(
    database: Database, experiment: Experiment, schedule: Schedule, now: float, *, briefly: bool = False
) -> Survey:
    """A brief one is for a reader. It takes the usual sample, up to the very newest decisions."""
    youngest = 0.0 if briefly else SHORTEST_SECONDS
    async with database.read() as transaction:
        arrivals = await traces.arrivals(transaction, experiment.id, PAGE)
        last_decided_at = await traces.last_decided_at(transaction, experiment.id) or 0.0
    if not (timely := [each for each in arrivals if not each.late]):
        return Survey(arrivals, schedule.habits, (), schedule.answered_through)
    habits = await asyncio.to_thread(of_feedback, timely, experiment.sign, schedule.habits)
    answered_through = max(schedule.answered_through, *(each.decided_at for each in timely))

    rules = experiment.feedback
    is_open = rules.default_payoff == "auto" and (habits.reports_zeros or not habits.zero_is_worse)
    is_open &= not (briefly or habits.uneven or habits.uneven_contexts)
    sampler = _Sampler(database, experiment.id, schedule, answered_through)
    wait = min(max(habits.delay, youngest), rules.window_seconds)
    sample = await sampler.before(now - wait, thorough=is_open)
    habits = await asyncio.to_thread(with_choices, habits, sample)

    # While feedback is slow to come, a policy that is in use must not learn the first purchases alone.
    if habits.silent_share is None and last_decided_at > timely[0].received_at:
        usual = float(np.median([each.received_at - each.decided_at for each in timely]))
        early = await sampler.before(now - max(usual, youngest), thorough=False)
        if len(early) >= FEWEST_CHOICES:
            habits = replace(habits, nearly_all=None if _answered_share(early) > 0.5 else False)
    return Survey(arrivals, habits, tuple(sample), answered_through)


async def overdue(
    database: Database, experiment_id: int, habits: Habits | None, answered_through: float, due_through: float
) -> bool:
    """Whether so many due decisions follow the last answered one that the sender must have stopped."""
    rate = 1.0 if habits is None or habits.silent_share is None else 1 - habits.silent_share
    most = max(_FEWEST_SILENT, math.ceil(_OVERDUE / max(rate, 1 / _MOST)))
    async with database.read() as transaction:
        return await traces.count(transaction, experiment_id, answered_through, due_through, most) == most


def _answered_share(sample: list[Trace]) -> float:
    return fmean(len(trace.answered) / len(trace.arms) for trace in sample)


class _Sampler(NamedTuple):
    database: Database
    experiment_id: int
    schedule: Schedule
    answered_through: float

    async def before(self, time: float, *, thorough: bool) -> list[Trace]:
        """The newest decisions up to a time that the sender has caught up past, without its outages."""
        sample: list[Trace] = []
        through, choices, answers = min(time, self.answered_through), 0, 0
        while choices < (_MOST if thorough and answers < _ANSWERS else _USUAL):
            if outage := self.schedule.outage_at(through):
                through = outage.after
            async with self.database.read() as transaction:
                page = await traces.page(
                    transaction, self.experiment_id, -math.inf, through, PAGE, newest=True, contexts=thorough
                )
            sample[:0] = page
            if len(page) < PAGE:
                break
            through = math.nextafter(page[0].decided_at, -math.inf)
            choices += sum(len(trace.arms) for trace in page)
            answers += sum(len(trace.answered) for trace in page)
        through, outages = caught_up(add_moments([], sample), -math.inf)
        times = [trace.decided_at for trace in sample]
        del sample[bisect_left(times, math.nextafter(through, math.inf)) :]
        for outage in reversed(outages):
            start = bisect_left(times, math.nextafter(outage.after, math.inf))
            del sample[start : bisect_left(times, outage.before)]
        return sample
