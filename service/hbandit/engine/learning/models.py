"""The live models and summaries that a replica keeps, in bounded caches."""

from collections.abc import Awaitable, Callable, Sequence
from time import monotonic
from typing import TypeVar

from cachetools import LRUCache

from hbandit import metrics
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.learning.follower import Surroundings
from hbandit.engine.learning.live import LiveModel, LiveSummary
from hbandit.engine.learning.log import Gone, Page
from hbandit.refusals import unknown_experiment
from hbandit.store import experiments
from hbandit.store.experiments import Head
from hbandit.store.observations import ObservationRow

T = TypeVar("T")

_LIVE_SUMMARIES = 64


class Models:
    """Finds an experiment's live model by name."""

    def __init__(self, surroundings: Surroundings, capacity: int) -> None:
        self._surroundings = surroundings
        self._prepared = surroundings.prepared
        # Told of each experiment whose log this replica has added to.
        self.watchers: list[Callable[[Experiment], None]] = []
        self._models: LRUCache[str, LiveModel] = LRUCache(capacity)
        self._summaries: LRUCache[int, LiveSummary] = LRUCache(_LIVE_SUMMARIES)
        # Guardrails read these after every feedback, so there is room for as many as there are models.
        self._guarded: LRUCache[int, LiveSummary] = LRUCache(capacity)

    async def using(self, name: str, work: Callable[[LiveModel], Awaitable[T]]) -> T:
        """Run `work` on the model, which may be stale or not loaded; again, if it raises `Gone`."""
        while True:
            model = await self.find(name)
            try:
                return await work(model)
            except Gone:
                model.retire()

    async def find(self, name: str) -> LiveModel:
        """The model, which may be stale or not loaded."""
        model = self._models.get(name)
        return await self._read(name) if model is None or model.gone else model

    async def current(self, name: str) -> LiveModel:
        """The model, with the experiment and the log as they stand now."""
        now = monotonic()

        async def caught_up(model: LiveModel) -> LiveModel:
            await model.catch_up(now)
            return model

        return await self.using(name, caught_up)

    def summary(self, experiment: Experiment) -> LiveSummary:
        """Call `catch_up` on it before use."""
        summary = self._guarded.pop(experiment.id, None) or self._summaries.pop(experiment.id, None)
        if summary is None or summary.gone:
            summary = LiveSummary(experiment, self._surroundings)
        (self._guarded if experiment.guardrails else self._summaries)[experiment.id] = summary
        return summary

    def cached(self, experiment: Experiment) -> tuple[LiveModel | None, LiveSummary | None]:
        model = self._models.get(experiment.name)
        summary = self._guarded.get(experiment.id) or self._summaries.get(experiment.id)
        return model if model and model.experiment.id == experiment.id else None, summary

    def expire(self, name: str) -> None:
        if (model := self._models.get(name)) is not None:
            model.expire()

    def forget(self, name: str) -> None:
        if (model := self._models.pop(name, None)) is not None:
            self._guarded.pop(model.experiment.id, None)

    async def committed(self, model: LiveModel, head: Head, rows: Sequence[ObservationRow]) -> None:
        """Call after each commit under an experiment's lock, before answering, with the rows it appended."""
        # The cache may have replaced the model while the transaction ran.
        experiment = model.experiment
        cached, summary = self.cached(experiment)
        model = cached or model
        try:
            await self._learn(experiment, model, summary, head, rows)
        finally:
            # Not before, or a select that needs none of these rows would wait until they are learned.
            (self.cached(experiment)[0] or model).acknowledge(head)

    async def _learn(
        self,
        experiment: Experiment,
        model: LiveModel,
        summary: LiveSummary | None,
        head: Head,
        rows: Sequence[ObservationRow],
    ) -> None:
        if model.loaded:
            model.notice(head)
        if not rows:
            return
        metrics.OBSERVATIONS.inc(len(rows))
        for watcher in self.watchers:
            watcher(experiment)
        keys = {row.arm_set for row in rows}
        ready = {key: each for key in keys if (each := self._prepared(experiment.id, key)) is not None}
        if len(ready) == len(keys):
            page = Page(rows, {}, ready, is_fresh=True)
            # Spares the summary reading these rows back. A reader may hold it, so nobody waits for this.
            if summary is not None and summary.position == rows[0].position - 1:
                summary.experiment = experiment
                self._surroundings.tasks.start(summary.apply(page, head.corrected))
            if head.frozen_position is None:
                await model.apply(page, head.corrected)
        if not model.loaded or model.position < head.learned_position:
            model.refresh()
        # Keeps a recent snapshot of the summary, so that results stay fast however long nobody looks.
        interval = LiveSummary.snapshot_interval
        if head.position // interval > (head.position - len(rows)) // interval or model.was_costly:
            model.was_costly = False
            self.summary(experiment).refresh()

    async def settle(self, name: str) -> None:
        """Load the experiment's model and summary, and see their rebuilds through."""

        async def both(model: LiveModel) -> None:
            await model.settle()
            await self.summary(model.experiment).settle()

        await self.using(name, both)

    async def _read(self, name: str) -> LiveModel:
        async with self._surroundings.database.read() as transaction:
            row = await experiments.by_name(transaction, name)
        if row is None:
            self.forget(name)
            raise unknown_experiment(name)
        model = self._models.get(name)
        if model is None or model.gone:
            model = self._models[name] = LiveModel(Experiment(row), self._surroundings)
        return model
