"""Off-policy evaluation: one pass over the log, a page at a time, off the event loop."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

from hbalgo import InvalidInput
from hbalgo.policy import LearningWarning
from hbalgo.statistics import Evaluator, UnusableLog
from hbandit.contract.results import Evaluate, EvaluationView
from hbandit.engine.core import Engine
from hbandit.engine.experiment import Experiment, policy_of
from hbandit.engine.log import Page, read_page
from hbandit.engine.pacer import Pacer
from hbandit.refusals import Invalid, Unavailable, unknown_experiment
from hbandit.store import experiments, observations
from hbandit.store.observations import ObservationRow

_MOST_AT_ONCE = 16


@dataclass
class _Turns:
    """Evaluations take turns in a thread, so that many slow other requests no more than one does."""

    pacer: Pacer = field(default_factory=Pacer)
    running: int = 0


_turns: WeakKeyDictionary[Engine, _Turns] = WeakKeyDictionary()


async def evaluate(
    engine: Engine, name: str, request: Evaluate, abandoned: Callable[[], Awaitable[bool]]
) -> EvaluationView:
    """`abandoned` is asked between pages whether the caller has left."""
    turns = _turns.setdefault(engine, _Turns())
    if turns.running >= _MOST_AT_ONCE:
        raise Unavailable("busy", f"{_MOST_AT_ONCE} evaluations are running here; retry shortly")
    turns.running += 1
    try:
        return await _evaluate(engine, name, request, turns.pacer, abandoned)
    except UnusableLog as error:
        raise Invalid(str(error), error.code) from error
    finally:
        turns.running -= 1


async def _evaluate(
    engine: Engine, name: str, request: Evaluate, pacer: Pacer, abandoned: Callable[[], Awaitable[bool]]
) -> EvaluationView:
    row = await engine.experiments.row(name)
    evaluator = await asyncio.to_thread(_evaluator, Experiment(row), request)
    after = max(row.position - (request.last or row.position), 0)
    pruned = 0
    while after < row.position:
        if await abandoned():
            raise Unavailable("abandoned", "the connection closed before the evaluation ended")
        async with engine.database.read() as transaction:
            if await experiments.progress(transaction, row.id) is None:
                raise unknown_experiment(name)
            first = await observations.first_position(transaction, row.id) or row.position + 1
            page = await read_page(transaction, row.id, max(after, first - 1), row.position)
        pruned += max(first - 1 - after, 0)
        if not page.rows:
            break
        await _score(evaluator, page, pacer)
        after = page.rows[-1].position
    result = await pacer.in_thread(evaluator.result)
    if pruned:
        warning = LearningWarning("pruned_log", f"Retention has removed the oldest {pruned:,} observations.")
        result = replace(result, warnings=[*result.warnings, warning])
    return EvaluationView.model_validate(result)


def _evaluator(experiment: Experiment, request: Evaluate) -> Evaluator:
    if request.policy is not None:
        return Evaluator(policy_of(request.policy.model_dump(), experiment.problem))
    assert request.arm is not None
    return Evaluator(request.arm)


async def _score(evaluator: Evaluator, page: Page, pacer: Pacer) -> None:
    def score(row: ObservationRow) -> None:
        try:
            evaluator.add(page.observation(row))
        except UnusableLog:
            raise
        except InvalidInput as error:
            raise Invalid(f"policy: cannot take observation {row.position} of the log: {error}") from error

    await pacer.map(score, page.rows, heavy=True)
