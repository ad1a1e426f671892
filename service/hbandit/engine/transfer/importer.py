"""Import: all or nothing, in short transactions.

Rows are staged without the experiment's lock. Publishing them is the commit point: an import that stops
before it is thrown away, and one that stops after it is finished by any replica's upkeep.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from io import BufferedReader
from time import monotonic
from typing import Any, TypeVar

from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_delay, wait_fixed

from hbandit.contract.transfer import ImportOptions, ImportReport
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.learning.follower import Follower
from hbandit.engine.learning.live import LiveModel, Models
from hbandit.engine.learning.log import Gone
from hbandit.engine.runtime.tasks import Tasks
from hbandit.engine.settling.ledger import choices_of
from hbandit.engine.transfer.staging import CHUNK_ROWS, Stager
from hbandit.engine.transfer.upload import Upload
from hbandit.files.reading import open_reader
from hbandit.refusals import Unavailable, unknown_experiment
from hbandit.store import arm_sets, decisions, experiments, imports, observations
from hbandit.store.database import Database, Transaction
from hbandit.store.imports import Import, Key, StagedRow
from hbandit.store.observations import ObservationRow, Source

logger = logging.getLogger(__name__)
T = TypeVar("T")

_IMPORTS_AT_ONCE = 8
_OUTAGE_SECONDS = 30
# How long an import may lie idle in each state before upkeep takes it over. Taking over a published one too
# early does no harm. A finished one is kept until its request has read the counts.
_IDLE_SECONDS = {"staging": 3600, "published": 1, "finished": 3600, "abandoned": 0}


class Importer:
    def __init__(self, database: Database, models: Models, tasks: Tasks) -> None:
        self._database = database
        self._models = models
        self._tasks = tasks
        self._turns = asyncio.Semaphore(_IMPORTS_AT_ONCE)
        # The imports that this replica is working on.
        self._attended: set[Key] = set()

    async def run(self, name: str, body: AsyncIterator[bytes], options: ImportOptions) -> ImportReport:
        """Returns once the rows are learned. Raises `InvalidInput`, having imported nothing, at a fault."""
        async with self._turns:
            experiment = (await self._models.current(name)).experiment
            async with self._database.write() as transaction:
                key = await imports.begin(transaction, experiment.id, CHUNK_ROWS)
            self._attended.add(key)
            try:
                plan, skipped = await self._stage(experiment, key, body, options)
                done = await self._publish(name, key, plan)
            except Gone:
                raise unknown_experiment(name) from None
            except Exception:
                with suppress(Unavailable):
                    async with self._database.write() as transaction:
                        await imports.advance(transaction, key, "staging", state="abandoned")
                raise
            finally:
                self._attended.discard(key)
        report: ImportReport = {"imported": done.imported, "duplicates": done.duplicates}
        if skipped:
            report["skipped"] = skipped
        logger.info("imported", extra={"experiment": name, **report})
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

    async def _stage(
        self, experiment: Experiment, key: Key, body: AsyncIterator[bytes], options: ImportOptions
    ) -> tuple[dict[str, Any], int]:
        """What to store with the import when it is published, and how many rows were skipped."""
        # Its own thread, which a slow sender can block without taking one that models need.
        thread = ThreadPoolExecutor(1)
        in_thread = partial(asyncio.get_running_loop().run_in_executor, thread)
        try:
            with closing(Upload(body)) as upload:
                reader = open_reader(BufferedReader(upload, 2**16), options)
                stager: Stager = await in_thread(Stager, experiment, reader)
                while (chunk := await in_thread(stager.next_chunk)).rows:
                    async with self._database.write() as transaction:
                        await _keep_staging(transaction, key, chunk.sets)
                        await imports.stage(transaction, key, chunk.rows)
            if (usual := await in_thread(stager.usual_offer)) is not None:
                async with self._database.write() as transaction:
                    await _keep_staging(transaction, key, {usual.digest: usual.stored})
        finally:
            thread.shutdown(wait=False)
        return {"arm_set": usual and usual.digest, "rows_per_move": stager.rows_per_move}, reader.skipped

    async def _publish(self, name: str, key: Key, plan: dict[str, Any]) -> Import:
        async def publish() -> None:
            async with self._database.write() as transaction:
                await imports.advance(transaction, key, "staging", state="published", **plan)

        try:
            await _patiently(publish)
            while True:
                model, progress, position = await _patiently(partial(self._move, name, key))
                # In step with the policy, so that a select never waits for more than a chunk.
                await _reach(model, position)
                if progress.state == "finished":
                    await _reach(self._models.summary(model.experiment), position)
                    return progress
        except Unavailable as error:
            raise Unavailable(
                "import_interrupted",
                "the file was accepted, but the database then failed; the service will import all of it or "
                "none. Send it again only if its rows have decision ids, or if the counts show none of it",
            ) from error

    async def _resume(self, name: str, key: Key) -> None:
        logger.info("finishing an import that was interrupted", extra={"experiment": name})
        with suppress(Gone):
            while (await self._move(name, key))[1].state != "finished":
                await asyncio.sleep(0.001)

    async def _move(self, name: str, key: Key) -> tuple[LiveModel, Import, int]:
        """Move a chunk into the log. Returns also the position that the policy has to reach."""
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
            rows = [_observation(row, progress) for row in await _new_among(transaction, key, staged)]
            appended = await observations.append(transaction, key.experiment_id, head, rows)
            await experiments.move_head(transaction, key.experiment_id, head)
            progress = _moved(progress, staged)._replace(
                state="published" if len(staged) == progress.rows_per_move else "finished",
                imported=progress.imported + len(rows),
                duplicates=progress.duplicates + len(staged) - len(rows),
            )
            await imports.advance(transaction, key, "published", **progress._asdict())
        await self._models.committed(model, head, appended)
        return model, progress, head.learned_position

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
                await imports.advance(transaction, key, "abandoned", **_moved(progress, staged)._asdict())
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


async def _reach(follower: Follower[Any], position: int) -> None:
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


async def _new_among(transaction: Transaction, key: Key, staged: Sequence[StagedRow]) -> list[StagedRow]:
    """The rows whose choice is not in the log, not waiting for feedback, and not among those before them."""
    known: set[tuple[str | None, int]] = set()
    if ids := {row.decision_id for row in staged if row.decision_id is not None}:
        observed = await observations.of_decisions(transaction, key.experiment_id, ids)
        known.update((row.decision_id, row.slot) for row in observed)
        for decision in (await decisions.by_ids(transaction, key.experiment_id, ids)).values():
            if not decision.closed:
                known.update((decision.decision_id, slot) for slot in range(len(choices_of(decision))))
    new = []
    for row in staged:
        if row.decision_id is None or (row.decision_id, row.slot) not in known:
            known.add((row.decision_id, row.slot))
            new.append(row)
    return new


def _observation(row: StagedRow, of: Import) -> ObservationRow:
    arm_set = row.arm_set or of.arm_set
    assert arm_set is not None
    return ObservationRow(
        decision_id=row.decision_id,
        slot=row.slot,
        arm=row.arm,
        probability=row.probability,
        payoff=row.payoff,
        arm_set=arm_set,
        context=row.context,
        source=Source.IMPORT.value,
        decided_at=of.started_at if row.decided_at is None else row.decided_at,
        # No later than its arm set was stored, which is what keeps retention from removing that.
        settled_at=of.started_at,
    )


def _moved(progress: Import, staged: Sequence[StagedRow]) -> Import:
    return progress._replace(moved_rank=staged[-1].rank, moved_line=staged[-1].line) if staged else progress
