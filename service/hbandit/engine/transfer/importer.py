"""Import: all or nothing, in short transactions.

Rows are staged without the experiment's lock. Publishing them is the commit point: an import that stops
before it is thrown away, and one that stops after it is finished by any replica's upkeep.
"""

import asyncio
import logging
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from io import BufferedReader
from itertools import takewhile
from time import monotonic
from typing import Any, NamedTuple, TypeVar

from anyio import CapacityLimiter, from_thread, to_thread
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_delay, wait_fixed

from hbandit.contract.transfer import ImportOptions, ImportReport
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.learning.checking import PolicyCheck
from hbandit.engine.learning.follower import Follower
from hbandit.engine.learning.live import LiveModel
from hbandit.engine.learning.log import Gone, Page, read_head
from hbandit.engine.learning.models import Models
from hbandit.engine.offers.arms import Offered
from hbandit.engine.offers.inheriting import Offers, inheriting
from hbandit.engine.runtime.tasks import Tasks
from hbandit.engine.transfer.duplicates import Duplicates
from hbandit.engine.transfer.staging import CHUNK_ROWS, Chunk, Stager
from hbandit.engine.transfer.upload import Upload
from hbandit.files.read.formats import unzipped
from hbandit.files.read.log import Reader
from hbandit.refusals import Unavailable, unknown_experiment
from hbandit.store import arm_sets, changes, experiments, imports, observations
from hbandit.store.database import Database, Transaction
from hbandit.store.experiments import Head
from hbandit.store.imports import Import, Key
from hbandit.store.observations import ObservationRow

logger = logging.getLogger(__name__)
T = TypeVar("T")

_IMPORTS_AT_ONCE = 8
_OUTAGE_SECONDS = 30
_TOUCH_SECONDS = 60
# How long an import may lie idle in each state before upkeep takes it over. Taking over a published one too
# early does no harm. A finished one is kept until its request has read the counts.
_IDLE_SECONDS = {"staging": 3600, "published": 1, "finished": 3600, "abandoned": 0}


class _Moved(NamedTuple):
    """A chunk that has entered the log. `page` may hold only its first rows."""

    model: LiveModel
    progress: Import
    head: Head
    rows: list[ObservationRow]
    page: Page


class Importer:
    def __init__(self, database: Database, models: Models, offers: Offers, tasks: Tasks) -> None:
        self._database = database
        self._models = models
        self._offers = offers
        self._tasks = tasks
        self._turns = asyncio.Semaphore(_IMPORTS_AT_ONCE)
        # Their own threads, which slow senders can block without taking any that others need.
        self._threads = CapacityLimiter(_IMPORTS_AT_ONCE)
        # The imports that this replica is working on.
        self._attended: set[Key] = set()

    async def run(self, name: str, body: AsyncIterator[bytes], options: ImportOptions) -> ImportReport:
        """Returns once the rows are learned. Raises `InvalidInput`, having imported nothing, at a fault."""
        async with self._turns:
            experiment = (await self._models.current(name)).experiment
            duplicates = Duplicates(experiment.id)
            work = self._rehearse if options.dry_run else self._import
            report, reader = await work(experiment, body, options, duplicates)
        if reader.skipped:
            report["skipped"] = reader.skipped
        if not options.dry_run:
            logger.info("imported", extra={"experiment": name, **report})
        if warnings := [*reader.warnings, *duplicates.warnings()]:
            report["warnings"] = warnings
        return report

    async def tidy(self) -> None:
        """Finish the published imports that nobody attends to, and remove what is left of the others."""
        async with self._database.read() as transaction:
            found = await imports.every(transaction)
        for key, name, state, idle_seconds in found:
            if key not in self._attended and idle_seconds >= _IDLE_SECONDS[state]:
                self._attended.add(key)
                work = self._resume(name, key) if state == "published" else self._remove(key)
                self._tasks.start(work).add_done_callback(partial(self._release, key))

    def _release(self, key: Key, _: object) -> None:
        self._attended.discard(key)

    async def _import(
        self,
        experiment: Experiment,
        body: AsyncIterator[bytes],
        options: ImportOptions,
        duplicates: Duplicates,
    ) -> tuple[ImportReport, Reader]:
        async def stage(chunk: Chunk) -> None:
            async with self._database.write() as transaction:
                await _keep_staging(transaction, key, chunk.sets)
                await imports.stage(transaction, key, chunk.rows)

        async def heeded() -> AsyncIterator[bytes]:
            """Some files are read to their end before a row is staged, and the import must not seem idle."""
            touched = monotonic()
            async for piece in body:
                if monotonic() > touched + _TOUCH_SECONDS:
                    await stage(Chunk())
                    touched = monotonic()
                yield piece

        async with self._database.write() as transaction:
            key = await imports.begin(transaction, experiment.id, CHUNK_ROWS)
        self._attended.add(key)
        try:
            stager = await self._read(experiment, heeded(), options, stage)
            plan = {"arm_set": stager.usual_digest, "rows_per_move": stager.rows_per_move}
            done = await self._publish(experiment, key, plan, duplicates)
        except Gone:
            raise unknown_experiment(experiment.name) from None
        except Exception:
            with suppress(Unavailable):
                async with self._database.write() as transaction:
                    await imports.advance(transaction, key, "staging", state="abandoned")
            raise
        finally:
            self._attended.discard(key)
        return {"imported": done.imported, "duplicates": done.duplicates}, stager.reader

    async def _rehearse(
        self,
        experiment: Experiment,
        body: AsyncIterator[bytes],
        options: ImportOptions,
        duplicates: Duplicates,
    ) -> tuple[ImportReport, Reader]:
        """With nothing staged, it finds a row's duplicate only in the log or in the same chunk."""
        report: ImportReport = {"imported": 0, "duplicates": 0, "checked": 0}

        async def count(chunk: Chunk) -> None:
            async with self._database.read() as transaction:
                report["duplicates"] += len(chunk.rows) - len(
                    await duplicates.new_among(transaction, chunk.rows)
                )
            report["checked"] += len(chunk.rows)

        reader = (await self._read(experiment, body, options, count)).reader
        report["columns"] = reader.columns()
        return report, reader

    async def _read(
        self,
        experiment: Experiment,
        body: AsyncIterator[bytes],
        options: ImportOptions,
        take: Callable[[Chunk], Coroutine[Any, Any, None]],
    ) -> Stager:
        own = await self._offers.own(experiment)

        # A row's own features are those that it saw, and so are not merged with today's.
        def with_features(sent: Offered | None) -> Offered:
            if sent is not None and not experiment.has_catalogue:
                # Spares each row a trip to the event loop.
                return inheriting(sent, {}, own, merges=False)
            return from_thread.run(partial(self._offers.on_offer, experiment, sent, merges=False))

        def read() -> Stager:
            # The database takes one chunk while this reads the next.
            taking: Future[None] | None = None
            try:
                with unzipped(BufferedReader(upload, 2**16)) as stream:
                    stager = Stager(experiment, with_features, stream, options)
                    for chunk in stager.chunks():
                        if taking is not None:
                            taking.result()
                        if upload.closed:
                            break
                        taking = asyncio.run_coroutine_threadsafe(take(chunk), loop)
            finally:
                if taking is not None:
                    taking.result()
            return stager

        loop = asyncio.get_running_loop()
        # Closing it stops the thread of a request that was cancelled.
        with Upload(body) as upload:
            return await to_thread.run_sync(read, abandon_on_cancel=True, limiter=self._threads)

    async def _publish(
        self, experiment: Experiment, key: Key, plan: dict[str, Any], duplicates: Duplicates
    ) -> Import:
        async def publish() -> None:
            checked = experiment
            while True:
                async with self._database.write() as transaction:
                    await experiments.lock(transaction, key.experiment_id)
                    current, staged = (
                        await read_head(transaction, checked),
                        await imports.read(transaction, key),
                    )
                    if current is None or staged is None:
                        raise Gone
                    # A retry may find it published, and the change of policy has then checked its rows.
                    if current[0].policy == checked.policy or staged.state != "staging":
                        await imports.publish(transaction, key, **plan)
                        return
                checked = current[0]
                await PolicyCheck(self._database, checked, checked.blank_policy).check_import(
                    key, staged._replace(**plan), "of the file, and became the policy during the upload"
                )

        try:
            await _patiently(publish)
            # It takes the rows from here, so it must know the experiment's settings as they are now.
            await _reach(self._models.summary(experiment), math.inf)
            return await self._enter_log(
                partial(_patiently, partial(self._move, experiment.name, key, duplicates))
            )
        except Unavailable as error:
            raise Unavailable(
                "import_interrupted",
                "the file was accepted, but the database then failed; the service will import all of it or "
                "none. Send it again only if its rows have decision ids, or if the counts show none of it",
            ) from error

    async def _resume(self, name: str, key: Key) -> None:
        logger.info("finishing an import that was interrupted", extra={"experiment": name})
        with suppress(Gone):
            await self._enter_log(partial(self._move, name, key, Duplicates(key.experiment_id)))

    async def _enter_log(self, move: Callable[[], Awaitable[_Moved]]) -> Import:
        """The database moves one chunk while the last is learned. A select waits for those two at most."""
        moved = await move()
        while moved.progress.state != "finished":
            moved, _ = await asyncio.gather(move(), self._learn(moved))
        await self._learn(moved)
        return moved.progress

    async def _move(self, name: str, key: Key, duplicates: Duplicates) -> _Moved:
        model = await self._models.using(name, _itself)
        if model.experiment.id != key.experiment_id:
            # The name has passed to another experiment, or the cache has yet to hear of this one.
            model = await self._models.current(name)
        async with self._database.write() as transaction:
            head = await experiments.lock(transaction, key.experiment_id)
            progress = await imports.read(transaction, key)
            if head is None or progress is None:
                raise Gone
            if progress.state not in ("published", "finished"):
                raise _abandoned()
            staged = await imports.take(transaction, key, progress)
            new = await duplicates.new_among(transaction, staged)
            rows = [row.observation(progress) for row in new]
            appended = await observations.append(transaction, key.experiment_id, head, rows)
            was_published = progress.state == "published"
            progress = progress.past(staged)._replace(
                state="published" if len(staged) == progress.rows_per_move else "finished",
                imported=progress.imported + len(rows),
                duplicates=progress.duplicates + len(staged) - len(rows),
            )
            await imports.advance(transaction, key, "published", **progress._asdict())
            if was_published and progress.state == "finished":
                counts = {"imported": progress.imported, "duplicates": progress.duplicates}
                await changes.add(transaction, key.experiment_id, head, "import", counts)
            await experiments.move_head(transaction, key.experiment_id, head)
            sets = await arm_sets.first_sets(
                transaction, key.experiment_id, [row.arm_set for row in appended]
            )
        page = Page(list(takewhile(lambda row: row.arm_set in sets, appended)), sets, is_fresh=True)
        return _Moved(model, progress, head, appended, page)

    async def _learn(self, moved: _Moved) -> None:
        """From its page, so that neither follower reads back what was just written."""
        model, _, head, rows, page = moved
        if head.frozen_position is None:
            await model.apply(page, head.corrected)
        await self._models.summary(model.experiment).apply(page, head.corrected)
        await self._models.committed(model, head, rows)
        await _reach(model, head.learned_position)
        await _reach(self._models.summary(model.experiment), head.learned_position)

    async def _remove(self, key: Key) -> None:
        while True:
            async with self._database.write() as transaction:
                await imports.advance(transaction, key, "staging", state="abandoned")
                progress = await imports.read(transaction, key)
                if progress is None or progress.state == "published":
                    return
                if not (staged := await imports.take(transaction, key, progress)):
                    await imports.forget(transaction, key)
                    return
                await imports.advance(transaction, key, "abandoned", **progress.past(staged)._asdict())
            await asyncio.sleep(0.01)


async def _itself(model: LiveModel) -> LiveModel:
    return model


async def _patiently(step: Callable[[], Awaitable[T]]) -> T:
    """Past the commit point a caller cannot simply try again, so a short outage is waited out here."""
    retrying = AsyncRetrying(
        retry=retry_if_exception_type(Unavailable),
        wait=wait_fixed(0.5),
        stop=stop_after_delay(_OUTAGE_SECONDS),
        reraise=True,
    )
    result: T = await retrying(step)
    return result


async def _reach(follower: Follower[Any], position: float) -> None:
    """Wait for as long as it takes. The rows are committed, so a follower that fails is left to catch up."""
    since = monotonic()
    with suppress(Unavailable):
        while not (follower.gone or follower.checked_at >= since):
            if follower.loaded and follower.position >= position:
                return
            await asyncio.shield(follower.refresh())


async def _keep_staging(transaction: Transaction, key: Key, sets: dict[bytes, bytes]) -> None:
    if await experiments.progress(transaction, key.experiment_id) is None:
        raise Gone
    if not await imports.advance(transaction, key, "staging"):
        raise _abandoned()
    await arm_sets.keep(transaction, {(key.experiment_id, digest): stored for digest, stored in sets.items()})


def _abandoned() -> Unavailable:
    return Unavailable("import_abandoned", "the import stalled and nothing was imported; send the file again")
