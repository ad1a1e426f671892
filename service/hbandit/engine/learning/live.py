"""The live models that a replica keeps, in bounded caches."""

import math
from collections.abc import Awaitable, Callable, Sequence
from time import monotonic
from typing import Any, TypeVar

from cachetools import LRUCache

from hbalgo import Observation, Policy
from hbalgo.statistics import Summary
from hbandit import metrics
from hbandit.engine.experiments.arms import PreparedArms
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.learning.follower import Follower
from hbandit.engine.learning.log import Gone, Page
from hbandit.engine.runtime.tasks import Tasks
from hbandit.refusals import unknown_experiment
from hbandit.store import experiments
from hbandit.store.database import Database
from hbandit.store.experiments import Head
from hbandit.store.observations import ObservationRow, Source

T = TypeVar("T")

# Together these keep a replica within a second of the others, and a busy one from ever waiting for that.
_REFRESH_SECONDS = 0.4
_STALE_SECONDS = 0.8
_LIVE_SUMMARIES = 64


class LiveModel(Follower[Policy[Any]]):
    """An experiment's policy on this replica."""

    kind = "policy"
    snapshot_interval = 2000
    # The furthest position that this replica has acknowledged, and when it did.
    _acknowledged = (0, -math.inf)
    _expired_at = -math.inf

    def _new_learner(self) -> Policy[Any]:
        return self.experiment.new_policy()

    def _update(self, observation: Observation, row: ObservationRow) -> None:
        self.learner.update(observation)

    def _target(self, head: Head) -> int:
        return head.learned_position

    def acknowledge(self, head: Head) -> None:
        """Make the next select see the log up to `head`."""
        position, when = self._acknowledged
        if head.learned_position >= position or self.checked_at >= when:
            self._acknowledged = head.learned_position, monotonic()

    def expire(self) -> None:
        """Make the next select read the experiment and its log again."""
        self._expired_at = monotonic()

    async def freshen(self) -> None:
        """Return once the policy has all that this replica acknowledged, and all that is a second old."""
        now = monotonic()
        position, when = self._acknowledged
        behind_since = when if self.position < position else -math.inf
        await self.catch_up(max(now - _STALE_SECONDS, behind_since, self._expired_at))
        if self.checked_at < now - _REFRESH_SECONDS:
            self.refresh()


class LiveSummary(Follower[Summary]):
    """What results are made from. It follows the whole log, also while the experiment is frozen."""

    kind = "summary"
    snapshot_interval = 5000

    def _new_learner(self) -> Summary:
        return Summary(self.experiment.problem)

    def _update(self, observation: Observation, row: ObservationRow) -> None:
        self.learner.update(observation, row.decided_at, imported=row.source == Source.IMPORT)

    def _target(self, head: Head) -> int:
        return head.position


class Models:
    """Finds an experiment's live model by name."""

    def __init__(
        self,
        database: Database,
        tasks: Tasks,
        prepared: Callable[[bytes], PreparedArms | None],
        capacity: int,
    ) -> None:
        """`prepared` finds, by its digest, an arm set that need not be read from the database."""
        self._database = database
        self._tasks = tasks
        self._prepared = prepared
        self._models: LRUCache[str, LiveModel] = LRUCache(capacity)
        self._summaries: LRUCache[int, LiveSummary] = LRUCache(_LIVE_SUMMARIES)

    async def using(self, name: str, work: Callable[[LiveModel], Awaitable[T]]) -> T:
        """Run `work` on the model, which may be stale or not loaded; again, if it raises `Gone`."""
        while True:
            model = self._models.get(name)
            if model is None or model.gone:
                model = await self._find(name)
            try:
                return await work(model)
            except Gone:
                model.gone = True

    async def current(self, name: str) -> LiveModel:
        """The model, with the experiment and the log as they stand now."""
        now = monotonic()

        async def caught_up(model: LiveModel) -> LiveModel:
            await model.catch_up(now)
            return model

        return await self.using(name, caught_up)

    def summary(self, experiment: Experiment) -> LiveSummary:
        """Call `catch_up` on it before use."""
        key = experiment.id
        if key not in self._summaries or self._summaries[key].gone:
            self._summaries[key] = LiveSummary(experiment, self._database, self._tasks)
        return self._summaries[key]

    def expire(self, name: str) -> None:
        if (model := self._models.get(name)) is not None:
            model.expire()

    def forget(self, name: str) -> None:
        self._models.pop(name, None)

    async def committed(self, model: LiveModel, head: Head, rows: Sequence[ObservationRow]) -> None:
        """Call after each commit under an experiment's lock, before answering, with the rows it appended."""
        # The cache may have replaced the model while the transaction ran.
        cached = self._models.get(model.experiment.name)
        if cached is not None and cached.experiment.id == model.experiment.id:
            model = cached
        model.acknowledge(head)
        if not rows:
            return
        metrics.OBSERVATIONS.inc(len(rows))
        prepared = {digest: self._prepared(digest) for digest in {row.arm_set for row in rows}}
        sets = {digest: each.arms for digest, each in prepared.items() if each is not None}
        if head.frozen_position is None and len(sets) == len(prepared):
            await model.apply(Page(rows, {}, sets))
        if not model.loaded or model.position < head.learned_position:
            model.refresh()
        # Keeps a recent snapshot of the summary, so that results stay fast however long nobody looks.
        interval = LiveSummary.snapshot_interval
        if head.position // interval > (head.position - len(rows)) // interval:
            self.summary(model.experiment).refresh()

    async def _find(self, name: str) -> LiveModel:
        async with self._database.read() as transaction:
            row = await experiments.by_name(transaction, name)
        if row is None:
            self.forget(name)
            raise unknown_experiment(name)
        model = self._models.get(name)
        if model is None or model.gone:
            model = self._models[name] = LiveModel(Experiment(row), self._database, self._tasks)
        return model
