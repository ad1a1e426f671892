"""Creating, changing, reading and deleting experiments."""

import asyncio
import logging
from typing import Any, Protocol

from hbalgo import Offer
from hbandit.contract.experiments import (
    ChangeExperiment,
    Counts,
    CreateExperiment,
    ExperimentPage,
    ExperimentView,
)
from hbandit.contract.fields import moment
from hbandit.engine.experiments.arms import canonical, to_arm_set
from hbandit.engine.experiments.experiment import Experiment, policy_of, problem_of
from hbandit.refusals import Conflict, unknown_experiment
from hbandit.store import experiments
from hbandit.store.database import Database, Transaction
from hbandit.store.experiments import ExperimentRow

logger = logging.getLogger(__name__)


class Cache(Protocol):
    """What this replica remembers of experiments, by name."""

    def expire(self, name: str) -> None: ...
    def forget(self, name: str) -> None: ...


class Experiments:
    def __init__(self, database: Database, cache: Cache) -> None:
        self._database = database
        self._cache = cache

    async def create(self, request: CreateExperiment) -> tuple[ExperimentView, bool]:
        """The experiment, and whether this request made it."""
        definition, revision = await asyncio.to_thread(_checked_definition, request)
        row = None
        # Whoever loses the insert reads the winner, unless that was deleted or only had the same id.
        while row is None:
            async with self._database.write() as transaction:
                created = await experiments.create(
                    transaction,
                    name=request.name,
                    definition=canonical(definition).decode(),
                    policy_revision=revision,
                    arms=request.arms and canonical(request.arms).decode(),
                    window_seconds=request.feedback.window_seconds,
                )
                row = await experiments.by_name(transaction, request.name)
        stored = Experiment(row).definition
        if differing := [field for field in definition if stored.get(field) != definition[field]]:
            raise Conflict(
                "experiment_exists",
                f"name: {request.name!r} exists with another {differing[0]}; use another name, or delete it",
            )
        if created:
            logger.info("experiment created", extra={"experiment": request.name})
        return _view(row), created

    async def row(self, name: str) -> ExperimentRow:
        async with self._database.read() as transaction:
            return await _existing(transaction, name)

    async def get(self, name: str) -> ExperimentView:
        return _view(await self.row(name))

    async def page(self, after: str, limit: int) -> ExperimentPage:
        async with self._database.read() as transaction:
            rows = await experiments.page(transaction, after, limit + 1)
        views = await asyncio.to_thread(lambda: [_view(row) for row in rows[:limit]])
        return ExperimentPage(experiments=views, next=views[-1].name if len(rows) > limit else None)

    async def change(self, name: str, request: ChangeExperiment) -> ExperimentView:
        experiment = Experiment(await self.row(name))
        values: dict[str, Any] = {}
        if (arms := request.arms) is not None:
            await asyncio.to_thread(lambda: experiment.new_policy().check_offer(Offer(to_arm_set(arms))))
        if "arms" in request.model_fields_set:
            values["arms"] = arms and canonical(arms).decode()
        if request.feedback is not None:
            values["window_seconds"] = request.feedback.window_seconds
        async with self._database.write() as transaction:
            if (head := await experiments.lock(transaction, experiment.id)) is None:
                raise unknown_experiment(name)
            if request.status is not None:
                head.frozen_position = head.learned_position if request.status == "frozen" else None
                await experiments.move_head(transaction, experiment.id, head)
            await experiments.change(transaction, experiment.id, **values)
            row = await _existing(transaction, name)
        logger.info(
            "experiment changed", extra={"experiment": name, "fields": sorted(request.model_fields_set)}
        )
        self._cache.expire(name)
        return _view(row)

    async def delete(self, name: str) -> None:
        async with self._database.write() as transaction:
            row = await _existing(transaction, name)
            await experiments.bury(transaction, row.id)
        self._cache.forget(name)
        logger.info("experiment deleted", extra={"experiment": name})


def _checked_definition(request: CreateExperiment) -> tuple[dict[str, Any], int]:
    """The request with its defaults filled in, and the revision of its policy."""
    definition = {**request.model_dump(exclude={"name", "arms"}), "arms": request.arms}
    problem = problem_of(definition)
    policy = policy_of(definition["policy"], problem)
    if problem.arms is not None:
        policy.check_offer(Offer(problem.arms))
    return {**definition, "dimension": problem.dimension}, policy.revision


async def _existing(transaction: Transaction, name: str) -> ExperimentRow:
    if (row := await experiments.by_name(transaction, name)) is None:
        raise unknown_experiment(name)
    return row


def _view(row: ExperimentRow) -> ExperimentView:
    experiment = Experiment(row)
    return ExperimentView(
        **{**experiment.definition, "arms": experiment.arms, "feedback": experiment.feedback},
        name=experiment.name,
        status="running" if row.head.frozen_position is None else "frozen",
        created_at=moment(experiment.created_at),
        counts=Counts(decisions=row.decisions, observations=row.head.position),
    )
