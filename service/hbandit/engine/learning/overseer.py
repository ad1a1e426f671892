"""What the registry of experiments needs to know of learning."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from hbalgo import InvalidInput, Offer, Policy
from hbandit.engine.experiments.arms import from_stored, to_arm_set
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.experiments.registry import Progress
from hbandit.engine.learning.live import FOLLOWERS
from hbandit.engine.learning.log import PAGE_ROWS, Page, pages
from hbandit.engine.learning.models import Models
from hbandit.engine.learning.shelf import Shelf
from hbandit.engine.runtime.pacer import Pacer
from hbandit.refusals import Invalid, Unavailable
from hbandit.store import arm_sets, decisions, snapshots
from hbandit.store.database import Database
from hbandit.store.experiments import Head
from hbandit.store.observations import ObservationRow
from hbandit.store.snapshots import Entry

_SCAN_SECONDS = 600


class Overseer:
    def __init__(self, database: Database, models: Models) -> None:
        self._database = database
        self._models = models
        self._pacer = Pacer()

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

    async def check_policy(self, experiment: Experiment, head: Head, policy: Policy[Any]) -> None:
        """Raise `Invalid` unless the policy can learn the whole log, and the offers that may yet join it."""
        if experiment.allocates:
            return
        async for page in pages(self._database, experiment.id, 0, head.position):
            await self._pacer.map(partial(_check_observation, policy, page), page.rows, heavy=page.heavy)
        async with self._database.read(_SCAN_SECONDS) as transaction:
            digests = await decisions.awaited_arm_sets(
                transaction, experiment.id, experiment.feedback.revise_seconds
            )
        while digests:
            async with self._database.read() as transaction:
                sets = await arm_sets.first_sets(transaction, experiment.id, digests[:PAGE_ROWS])
            await self._pacer.map(partial(_check_offer, policy), list(sets.values()), heavy=True)
            digests[:PAGE_ROWS] = [digest for digest in digests[:PAGE_ROWS] if sets and digest not in sets]


def _check_observation(policy: Policy[Any], page: Page, row: ObservationRow) -> None:
    try:
        if (observation := page.observation(row)) is not None:
            policy.check_observation(observation)
    except InvalidInput as error:
        raise Invalid(
            f"policy: {policy.name} cannot learn observation {row.position} of the log: {error}"
        ) from error


def _check_offer(policy: Policy[Any], stored: bytes) -> None:
    try:
        policy.check_offer(Offer(to_arm_set(from_stored(stored))))
    except InvalidInput as error:
        raise Invalid(
            f"policy: {policy.name} cannot learn from a decision that is still open: {error}"
        ) from error
