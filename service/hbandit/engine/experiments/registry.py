"""Creating, changing, reading and deleting experiments."""

import asyncio
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from hbalgo import Policy
from hbandit import metrics
from hbandit.contract.experiments import (
    ChangeExperiment,
    Counts,
    CreateExperiment,
    ExperimentPage,
    ExperimentView,
)
from hbandit.contract.fields import moment
from hbandit.engine.experiments.arms import canonical
from hbandit.engine.experiments.definitions import Amendment, checked_definition, differing_field
from hbandit.engine.experiments.experiment import Experiment
from hbandit.refusals import Conflict, Invalid, unknown_experiment
from hbandit.store import books, changes, experiments
from hbandit.store.database import Database, Transaction
from hbandit.store.experiments import ExperimentRow, Head
from hbandit.store.schedule import Schedule

logger = logging.getLogger(__name__)


class Progress(NamedTuple):
    """`corrected` is the number of the last correction in force."""

    rebuilding: bool
    corrected: int


class Check(Protocol):
    """Whether a new policy can learn all that it will be given."""

    async def catch_up(self) -> None: ...
    async def finish(self, transaction: Transaction, head: Head) -> bool: ...


class Learning(Protocol):
    """This replica's live models."""

    def expire(self, name: str) -> None: ...
    def forget(self, name: str) -> None: ...
    async def progress(self, found: Sequence[tuple[Experiment, Head]]) -> list[Progress]: ...
    async def start_rebuilding(self, name: str) -> None: ...
    def policy_check(self, experiment: Experiment, policy: Policy[Any]) -> Check: ...


class Experiments:
    def __init__(self, database: Database, learning: Learning, retention_days: float | None) -> None:
        self._retention_days = retention_days
        self._database = database
        self._learning = learning

    async def create(self, request: CreateExperiment) -> tuple[ExperimentView, bool]:
        """The experiment, and whether this request made it."""
        definition, revision = await asyncio.to_thread(checked_definition, request, self._retention_days)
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
        if created:
            logger.info("experiment created", extra={"experiment": request.name})
        elif field := await asyncio.to_thread(differing_field, row, definition, request.feedback):
            raise Conflict(
                "experiment_exists",
                f"name: {request.name!r} exists, and differs in `{field}`; use another name, or delete it",
            )
        return await self._view(row), created

    async def row(self, name: str) -> ExperimentRow:
        async with self._database.read() as transaction:
            return await _existing(transaction, name)

    async def get(self, name: str) -> ExperimentView:
        return await self._view(await self.row(name))

    async def page(self, after: str, limit: int) -> ExperimentPage:
        async with self._database.read() as transaction:
            rows = await experiments.page(transaction, after, limit + 1)
        views = await self._views(rows[:limit])
        return ExperimentPage(experiments=views, next=views[-1].name if len(rows) > limit else None)

    async def change(self, name: str, request: ChangeExperiment) -> ExperimentView:
        changed = None
        # By experiment id, so that other changes do not make a long check start again.
        checks: dict[int, Check] = {}
        while changed is None:
            async with self._database.read() as transaction:
                row, now = await _existing(transaction, name), await experiments.now(transaction)
            amendment = await asyncio.to_thread(Amendment, row, request, now)
            check = None
            if amendment.new_policy is not None:
                _check_whole(row.head)
                check = self._learning.policy_check(amendment.experiment, amendment.new_policy)
                check = checks.setdefault(row.id, check)
                await check.catch_up()
            changed = await self._amend(amendment, request, check)
        logger.info(
            "experiment changed", extra={"experiment": name, "fields": sorted(request.model_fields_set)}
        )
        self._learning.expire(name)
        return await self._view(changed)

    async def switch_off(self, experiment: Experiment, reason: str) -> None:
        """Set the control's share to 1 for a guardrail, unless the experiment has been changed meanwhile."""
        row = await self.row(experiment.name)
        request = ChangeExperiment.model_validate({"control": {"share": 1}})
        amendment = await asyncio.to_thread(Amendment, row, request, 0, reason)
        if row.stamp == experiment.stamp and await self._amend(amendment, request):
            logger.warning("a guardrail stopped the policy", extra={"experiment": row.name, "reason": reason})
            metrics.GUARDRAIL_STOPS.inc()
            self._learning.expire(row.name)

    async def _amend(
        self, amendment: Amendment, request: ChangeExperiment, check: Check | None = None
    ) -> ExperimentRow | None:
        """None, with nothing changed, if the experiment is no longer as the amendment found it."""
        experiment = amendment.experiment
        async with self._database.write() as transaction:
            head = await experiments.lock(transaction, experiment.id)
            progress = await experiments.progress(transaction, experiment.id)
            if head is None or progress is None or progress[0] != experiment.stamp:
                return None
            if check is not None:
                _check_whole(head)
                if not await check.finish(transaction, head):
                    return None
            if request.status is not None:
                head.frozen_position = head.learned_position if request.status == "frozen" else None
            if amendment.recounts:
                schedule, now = Schedule.load(head.schedule), await experiments.now(transaction)
                schedule.start_over(now)
                head.schedule, head.look_at = schedule.dump(), now
            if amendment.rules != experiment.rules:
                book, now = (
                    await books.read(transaction, experiment.id, experiment.created_at),
                    await experiments.now(transaction),
                )
                book.amend(experiment.rules, amendment.rules, max(now, head.last_feedback_at or 0))
                await books.write(transaction, experiment.id, book)
            await changes.add(transaction, experiment.id, head, amendment.kind, amendment.detail)
            await experiments.move_head(transaction, experiment.id, head)
            await experiments.change(transaction, experiment.id, **amendment.columns)
            return await _existing(transaction, experiment.name)

    async def delete(self, name: str) -> None:
        async with self._database.write() as transaction:
            row = await _existing(transaction, name)
            await experiments.bury(transaction, row.id)
        self._learning.forget(name)
        logger.info("experiment deleted", extra={"experiment": name})

    async def _view(self, row: ExperimentRow) -> ExperimentView:
        (view,) = await self._views([row])
        if view.rebuilding:
            await self._learning.start_rebuilding(row.name)
        return view

    async def _views(self, rows: Sequence[ExperimentRow]) -> list[ExperimentView]:
        found = await asyncio.to_thread(lambda: [(Experiment(row), row.head) for row in rows])
        progress = await self._learning.progress(found)
        return await asyncio.to_thread(lambda: list(map(_view, rows, (each for each, _ in found), progress)))


def _check_whole(head: Head) -> None:
    if head.base:
        raise Invalid(
            "policy: a new one must learn the log from its start, which retention has pruned; "
            "import an export into a new experiment instead"
        )


async def _existing(transaction: Transaction, name: str) -> ExperimentRow:
    if (row := await experiments.by_name(transaction, name)) is None:
        raise unknown_experiment(name)
    return row


def _view(row: ExperimentRow, experiment: Experiment, progress: Progress) -> ExperimentView:
    return ExperimentView(
        name=experiment.name,
        policy=experiment.policy,
        goal=experiment.definition["goal"],
        arms=experiment.arms,
        dimension=experiment.definition["dimension"],
        feedback=experiment.feedback,
        control=experiment.control,
        metric_goals=experiment.metric_goals,
        sticky_seconds=experiment.sticky_seconds,
        local=experiment.local,
        rules=[rule.given for rule in experiment.rules],
        seed=experiment.seed,
        status="running" if row.head.frozen_position is None else "frozen",
        created_at=moment(experiment.created_at),
        counts=Counts(decisions=row.decisions, observations=row.head.position - row.head.voided),
        rebuilding=progress.rebuilding or Schedule.load(row.head.schedule).redo is not None,
        corrected_through=moment(progress.corrected / 1e6) if progress.corrected else None,
    )
