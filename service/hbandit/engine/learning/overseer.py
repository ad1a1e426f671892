"""What the registry of experiments needs to know of learning."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from hbalgo import Policy
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.experiments.registry import Progress
from hbandit.engine.learning.checking import PolicyCheck
from hbandit.engine.learning.live import FOLLOWERS
from hbandit.engine.learning.models import Models
from hbandit.engine.learning.shelf import Shelf
from hbandit.refusals import Unavailable
from hbandit.store import snapshots
from hbandit.store.database import Database
from hbandit.store.experiments import Head
from hbandit.store.snapshots import Entry


class Overseer:
    def __init__(self, database: Database, models: Models) -> None:
        self._database = database
        self._models = models

    def expire(self, name: str) -> None:
        self._models.expire(name)

    def forget(self, name: str) -> None:
        self._models.forget(name)

    async def progress(self, found: Sequence[tuple[Experiment, Head]]) -> list[Progress]:
        """Of the models that this replica serves or, where it has none, would start from."""
        async with self._database.read() as transaction:
            entries = await snapshots.entries(transaction, *(experiment.id for experiment, _ in found))
        return [self._progress(experiment, head, entries[experiment.id]) for experiment, head in found]

    def _progress(self, experiment: Experiment, head: Head, entries: list[Entry]) -> Progress:
        rebuilding, corrected = False, head.corrected
        # A policy that this version does not know has no model here.
        with suppress(Unavailable):
            for kind, live in zip(FOLLOWERS, self._models.cached(experiment), strict=True):
                shelf = Shelf(entries, kind.kind, kind.wanted(experiment, head), head)
                name = live.model.name if live is not None and live.loaded else shelf.name_of(shelf.start)
                rebuilding |= name != shelf.wanted
                corrected = min(corrected, name.corrected)
        return Progress(rebuilding, corrected)

    async def start_rebuilding(self, name: str) -> None:
        model = await self._models.find(name)
        model.refresh()
        self._models.summary(model.experiment).refresh()

    def policy_check(self, experiment: Experiment, policy: Policy[Any]) -> PolicyCheck:
        return PolicyCheck(self._database, experiment, policy)
