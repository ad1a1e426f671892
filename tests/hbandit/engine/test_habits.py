"""What is read from a log of feedback, as rates over many seeds."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from hbandit.contract.experiments import FeedbackRules
from hbandit.engine.experiments.kinds import CHOOSING
from hbandit.engine.silence.habits import of_feedback, with_choices
from hbandit.engine.silence.outages import add_moments, caught_up
from hbandit.engine.silence.timing import Timing
from hbandit.store.traces import Arrival, Trace

SEEDS = range(20)


def log(rng, report, count=2000, shares=(1 / 3,) * 3):
    """`report` maps a decision's number, arm and region to a payoff or None."""
    traces, arrivals = [], []
    for number, arm in enumerate(rng.choice(len(shares), count, p=shares)):
        region = int(rng.integers(2))
        payoff = report(number, arm, region)
        answered = frozenset(() if payoff is None else [0])
        context = json.dumps({"region": "xy"[region], "size": rng.random()})
        traces.append(Trace(str(number), float(number), False, [str(arm)], answered, answered, context))
        if payoff is not None:
            arrivals.append(Arrival(number + 1.0, float(number), str(arm), payoff, False))
    return traces, arrivals


def timing(traces, arrivals, sign, before=None):
    habits = with_choices(of_feedback(arrivals, sign, before), traces)
    return Timing(SimpleNamespace(feedback=FeedbackRules(), sign=sign, kind=CHOOSING), habits), habits


def sometimes(rng, chance, payoff):
    return payoff if rng.random() < chance else None


CALLERS = {
    "lost feedback": (1, "nothing", lambda r, t, a, x: sometimes(r, 0.7, float(r.random() < 0.1 * (a + 1)))),
    "purchases": (1, "zero", lambda r, t, a, x: sometimes(r, 0.03 * (a + 1), r.lognormal())),
    "purchases at equal rates": (1, "zero", lambda r, t, a, x: sometimes(r, 0.1, r.lognormal(a))),
    "sampled latencies": (-1, "nothing", lambda r, t, a, x: sometimes(r, 0.2, r.lognormal(a))),
    "timeouts": (-1, "timeout", lambda r, t, a, x: sometimes(r, [0.8, 1, 1][a], r.lognormal(a))),
    "a dead backend": (-1, "timeout", lambda r, t, a, x: sometimes(r, [0, 1, 1][a], r.lognormal())),
    "latencies with a minus": (1, "timeout", lambda r, t, a, x: sometimes(r, [0.5, 1, 1][a], -r.lognormal())),
    "failures": (-1, "doubt", lambda r, t, a, x: sometimes(r, [0.02, 0.1, 0.3][a], 1.0)),
    "failures by region": (-1, "doubt", lambda r, t, a, x: sometimes(r, 0.3 * ((a + x) % 2), 1.0)),
}


@pytest.mark.parametrize("caller", CALLERS)
def test_silence_is_read_as_the_caller_means_it(caller):
    sign, meaning, report = CALLERS[caller]
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        found, _ = timing(*log(rng, lambda *choice: report(rng, *choice)), sign)  # noqa: B023
        assert found.meaning == meaning


def test_a_timeout_counts_as_twice_the_99th_percentile():
    rng = np.random.default_rng(0)
    found, _ = timing(*log(rng, lambda t, a, x: None if a == 0 else float(t % 100 + 1)), -1)
    assert found.counted_as == pytest.approx(200, abs=4)


@pytest.mark.parametrize(("answered", "on_arrival"), [(1, True), (0.7, False)])
def test_answers_are_not_learned_ahead_of_the_timeouts_beside_them(answered, on_arrival):
    rng = np.random.default_rng(0)
    _, before = timing(*log(rng, lambda t, a, x: sometimes(rng, [0.7, 1, 1][a], rng.lognormal())), -1)
    avoided = log(rng, lambda t, a, x: sometimes(rng, [answered, 1, 1][a], 2.0), shares=(0.04, 0.48, 0.48))
    found, _ = timing(*avoided, -1, before)
    assert (found.meaning, found.on_arrival) == ("timeout", on_arrival)


@pytest.mark.parametrize(
    ("count", "others", "fewest", "most"), [(150, 1, 55, 100), (300, 1, 95, 100), (300, 0.7, 0, 3)]
)
def test_a_flaky_leader_is_found_early_and_a_sample_is_not_taken_for_one(count, others, fewest, most):
    found = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        early = log(rng, lambda t, a, x: sometimes(rng, others if a else 0.7, 1.0), count, (0.84, 0.08, 0.08))  # noqa: B023
        found += timing(*early, -1)[0].meaning == "timeout"
    assert fewest <= found <= most


def test_trouble_that_hits_all_arms_alike_is_not_held_against_the_leader_of_that_time():
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        calm, arrivals = log(rng, lambda t, a, x: 1.0, 1000)
        troubled, _ = log(rng, lambda t, a, x: sometimes(rng, 0.5, 1.0), 1000, (0.9, 0.05, 0.05))  # noqa: B023
        assert not timing(calm + troubled, arrivals, -1)[1].uneven


def test_a_dead_leader_shows_within_a_few_answers_of_the_others_and_stays_found_once_dropped():
    found = 0
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        dying = log(rng, lambda t, a, x: None if a == 0 and t >= 1500 else 1.0, 2000, (0.98, 0.01, 0.01))
        first, habits = timing(*dying, -1)
        found += first.meaning == "timeout"
        dropped = log(rng, lambda t, a, x: 1.0, 2000, (0, 0.5, 0.5))
        assert timing(*dropped, -1, habits)[0].meaning == first.meaning
    assert found >= 18


def test_a_choice_is_due_by_the_slowest_arms_delays():
    rng = np.random.default_rng(0)
    fast = [Arrival(rng.exponential(1), 0.0, "fast", 1.0, False) for _ in range(995)]
    slow = [Arrival(delay, 0.0, "slow", 1.0, False) for delay in (20, 25, 30, 35, 40)]
    assert 40 < of_feedback(fast + slow, 1, None).delay < 80


@pytest.mark.parametrize("rate", [0.01, 0.1, 1])
def test_an_outage_is_found_and_a_steady_sender_has_none(rate):
    count = round(400 / rate)
    down = range(count // 4, count * 3 // 4)
    pairs = [
        [Trace("", at + 1.0, False, [""], each, each, None) for each in (frozenset(), frozenset([0]))]
        for at in range(count)
    ]

    def outages(answers):
        return caught_up(add_moments([], map(list.__getitem__, pairs, answers.tolist())), 0.0)[1]

    for seed in SEEDS:
        answers = np.random.default_rng(seed).random(count) < rate
        assert outages(answers) == []
        answers[down] = False
        (outage,) = outages(answers)
        assert outage.after <= down[0] and down[-1] + 1 < outage.before


def test_the_silence_of_an_arm_that_has_died_is_no_outage():
    answered = [at < 500 or at % 100 == 0 for at in range(2001)]
    traces = [
        Trace("", at + 1.0, False, [""], frozenset([0] * hit), (), None) for at, hit in enumerate(answered)
    ]
    assert caught_up(add_moments([], traces), 0.0) == (1901, [])
