"""Off-policy evaluation: one pass over the log, a page at a time, off the event loop."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace

import orjson

from hbalgo import InvalidInput
from hbalgo.policy import LearningWarning
from hbalgo.statistics import Evaluator, UnusableLog
from hbalgo.statistics.targets import Ranking, Target
from hbandit.contract.results import Evaluate, EvaluationView
from hbandit.engine.experiments.experiment import Experiment, policy_of
from hbandit.engine.experiments.registry import Experiments
from hbandit.engine.learning.log import Gone, Page, pages
from hbandit.engine.offers import particulars
from hbandit.engine.runtime.pacer import Pacer
from hbandit.refusals import Invalid, Unavailable, unknown_experiment
from hbandit.store import observations
from hbandit.store.database import Database
from hbandit.store.observations import ObservationRow

_MOST_AT_ONCE = 16

# By decision id and slot.
_Probabilities = Mapping[str | None, Mapping[int, float]]


class Evaluations:
    """They take turns in a thread, so that many slow other requests no more than one does."""

    def __init__(self, database: Database, experiments: Experiments) -> None:
        self._database = database
        self._experiments = experiments
        self._pacer = Pacer()
        self._running = 0

    async def run(
        self, name: str, request: Evaluate, abandoned: Callable[[], Awaitable[bool]]
    ) -> EvaluationView:
        """`abandoned` is asked between pages whether the caller has left."""
        if self._running >= _MOST_AT_ONCE:
            raise Unavailable("busy", f"{_MOST_AT_ONCE} evaluations are running here; retry shortly")
        self._running += 1
        try:
            return await self._evaluate(name, request, abandoned)
        except UnusableLog as error:
            raise Invalid(str(error), error.code) from error
        except Gone:
            raise unknown_experiment(name) from None
        finally:
            self._running -= 1

    async def _evaluate(
        self, name: str, request: Evaluate, abandoned: Callable[[], Awaitable[bool]]
    ) -> EvaluationView:
        row = await self._experiments.row(name)
        evaluator = await asyncio.to_thread(_evaluator, Experiment(row), request)
        pruned = wanted = min(request.last or row.head.position, row.head.position)
        async for page in pages(self._database, row.id, row.head.position - wanted, row.head.position):
            if await abandoned():
                raise Unavailable("abandoned", "the connection closed before the evaluation ended")
            await _score(evaluator, page, await self._probabilities(row.id, page), self._pacer)
            pruned -= len(page.rows)
        result = await self._pacer.in_thread(evaluator.result)
        if pruned:
            warning = LearningWarning(
                "pruned_log", f"Retention has removed {pruned:,} of the {wanted:,} observations."
            )
            result = replace(result, warnings=[*result.warnings, warning])
        return EvaluationView.model_validate(result)

    async def _probabilities(self, experiment_id: int, page: Page) -> _Probabilities:
        """Of the decisions with a later slot on this page. Their other slots may lie anywhere in the log."""
        found: defaultdict[str | None, dict[int, float]] = defaultdict(dict)
        if ids := {row.decision_id for row in page.rows if row.slot and row.decision_id}:
            async with self._database.read() as transaction:
                rows = await observations.of_decisions(transaction, experiment_id, ids)
            for row in rows:
                if row.probability is not None:
                    found[row.decision_id][row.slot] = row.probability
        return found


def _evaluator(experiment: Experiment, request: Evaluate) -> Evaluator:
    if not experiment.kind.has_offers:
        raise Invalid("experiment: allocates, so its log has no choices to score; use `hbandit backtest`")
    target: Target = Ranking() if request.arm is None else request.arm
    if request.policy is not None:
        target = policy_of(request.policy.model_dump(), experiment.problem)
    return Evaluator(target, request.without, experiment.rules, experiment.problem.dimension)


async def _score(evaluator: Evaluator, page: Page, probabilities: _Probabilities, pacer: Pacer) -> None:
    def score(row: ObservationRow) -> None:
        try:
            if (observation := page.observation(row)) is not None:
                survival = particulars.ruling_of(row.context, ["survival"]).get("survival", ())
                earlier, metrics = probabilities[row.decision_id], orjson.loads(row.standing_metrics or "{}")
                evaluator.add(observation, row.weight or 1.0, row.decision_id, earlier, survival, metrics)
        except UnusableLog:
            raise
        except InvalidInput as error:
            raise Invalid(f"policy: cannot take observation {row.position} of the log: {error}") from error

    await pacer.map(score, page.rows, heavy=True)
