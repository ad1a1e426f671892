"""Whether a policy can learn an experiment's log, and all that is about to join it."""

from collections.abc import Callable
from functools import partial
from itertools import takewhile
from typing import Any

from hbalgo import InvalidInput, Offer, Policy
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.learning.log import PAGE_ROWS, Page, pages, read_page
from hbandit.engine.offers.arms import from_store
from hbandit.engine.runtime.pacer import Pacer
from hbandit.refusals import Invalid
from hbandit.store import arm_sets, decisions, experiments, imports
from hbandit.store.database import Database, Transaction
from hbandit.store.experiments import Head
from hbandit.store.imports import Import, Key
from hbandit.store.observations import ObservationRow

_SCAN_SECONDS = 600


class PolicyCheck:
    """Raises `Invalid` at what the policy cannot learn. It takes no lock, and checks nothing twice."""

    def __init__(self, database: Database, experiment: Experiment, policy: Policy[Any]) -> None:
        self._database = database
        self._experiment = experiment
        self._policy = policy
        self._pacer = Pacer()
        self._position = 0
        self._imports: set[Key] = set()
        self._offers: set[bytes] = set()

    async def catch_up(self) -> None:
        if self._experiment.kind.has_offers:
            await self._check_rows()
            await self._check_offers()
            await self._check_rows()

    async def finish(self, transaction: Transaction, head: Head) -> bool:
        """Check the rest, under the experiment's lock. False if that is too much: catch up again."""
        if not self._experiment.kind.has_offers:
            return True
        if (await imports.published(transaction, self._experiment.id)).keys() - self._imports:
            return False
        page = await read_page(
            transaction, self._experiment.id, self._position, head.position, head.corrected
        )
        await self._check_log(page)
        return self._position >= head.position or not page.rows

    async def check_import(self, key: Key, progress: Import, of_what: str) -> None:
        """The rows that are still staged. `of_what` follows a row's number in the refusal."""
        while self._experiment.kind.has_offers:
            async with self._database.read() as transaction:
                if not (staged := await imports.following(transaction, key, progress)):
                    break
                rows = [row.observation(progress)._replace(position=row.number) for row in staged]
                sets = await arm_sets.first_sets(
                    transaction, key.experiment_id, [row.arm_set for row in rows]
                )
            rows = list(takewhile(lambda row: row.arm_set in sets, rows))  # noqa: B023
            await self._check(Page(rows, sets), lambda number: f"row {number} {of_what}")
            progress = progress.past(staged[: len(rows) or None])
        self._imports.add(key)

    async def _check_rows(self) -> None:
        """Imports first, since their rows move into the log."""
        async with self._database.read() as transaction:
            entering = await imports.published(transaction, self._experiment.id)
        for key in entering.keys() - self._imports:
            await self.check_import(key, entering[key], "of an import that is entering the log")
        async with self._database.read() as transaction:
            progress = await experiments.progress(transaction, self._experiment.id)
        if progress is not None:
            async for page in pages(
                self._database, self._experiment.id, self._position, progress[1].position
            ):
                await self._check_log(page)

    async def _check_log(self, page: Page) -> None:
        if page.rows:
            await self._check(page, lambda position: f"observation {position} of the log")
            self._position = page.rows[-1].position

    async def _check(self, page: Page, place: Callable[[int], str]) -> None:
        await self._pacer.map(partial(self._check_row, page, place), page.rows, heavy=page.heavy)

    def _check_row(self, page: Page, place: Callable[[int], str], row: ObservationRow) -> None:
        try:
            if (observation := page.observation(row)) is not None:
                self._policy.check_observation(observation)
        except InvalidInput as error:
            raise Invalid(
                f"policy: {self._policy.name} cannot learn {place(row.position)}: {error}"
            ) from error

    async def _check_offers(self) -> None:
        experiment = self._experiment
        async with self._database.read(_SCAN_SECONDS) as transaction:
            awaited = await decisions.awaited_arm_sets(transaction, experiment.id)
        digests = [digest for digest in awaited if digest not in self._offers]
        while digests:
            async with self._database.read() as transaction:
                sets = await arm_sets.first_sets(transaction, experiment.id, digests[:PAGE_ROWS])
            await self._pacer.map(self._check_offer, list(sets.values()), heavy=True)
            digests[:PAGE_ROWS] = [digest for digest in digests[:PAGE_ROWS] if sets and digest not in sets]
        self._offers.update(awaited)

    def _check_offer(self, stored: bytes) -> None:
        try:
            self._policy.check_offer(Offer(from_store(stored).arms))
        except InvalidInput as error:
            raise Invalid(
                f"policy: {self._policy.name} cannot learn from a decision that may yet count: {error}"
            ) from error
