"""Export: every choice once, as things stood at the start, with no transaction open between pages."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from typing import Self

from hbandit.contract.transfer import ExportOptions
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.learning.log import Gone, pages
from hbandit.engine.settling.accounts import Accounts
from hbandit.engine.transfer.exported_rows import RowMaker
from hbandit.files.writing import WRITERS, Columns
from hbandit.refusals import unknown_experiment
from hbandit.store import arm_sets, corrections, decisions, experiments, exports, feedback
from hbandit.store.database import Database, Transaction
from hbandit.store.experiments import ExperimentRow
from hbandit.store.feedback import FeedbackRow
from hbandit.store.observations import ObservationRow

_PAGE_ROWS = 4000
_PAGE_DECISIONS = 500
_PAGE_PARTS = 20_000


class Export:
    """Observations in the order they were learned, then the choices that have none, by decision id."""

    def __init__(
        self, database: Database, row: ExperimentRow, options: ExportOptions, last_id: str, now: float
    ) -> None:
        self._database = database
        self._experiment = Experiment(row)
        self._head = row.head
        self._options = options
        self._last_id = last_id
        once = options.offered == "once"
        self._maker = RowMaker(self._experiment, row.head.position, now, once)
        self._writer = WRITERS[options.format](with_offered_ids=once)
        self.media_type = self._writer.media_type

    @classmethod
    async def begin(cls, database: Database, name: str, options: ExportOptions) -> Self:
        async with database.read() as transaction:
            if (row := await experiments.by_name(transaction, name)) is None:
                raise unknown_experiment(name)
            last_id = await exports.last_decision_id(transaction, row.id)
            return cls(database, row, options, last_id, await experiments.now(transaction))

    async def stream(self) -> AsyncIterator[bytes]:
        yield await asyncio.to_thread(self._writer.start)
        is_whole = self._options.after is None and self._options.corrected_after is None
        try:
            for part in (self._observed(), self._unobserved()) if is_whole else (self._news(),):
                async for batches in part:
                    pieces = map(self._writer.write, batches)
                    while (piece := await asyncio.to_thread(next, pieces, None)) is not None:
                        yield piece
        except Gone:
            raise unknown_experiment(self._experiment.name) from None
        yield await asyncio.to_thread(self._writer.end)

    async def _news(self) -> AsyncIterator[Iterator[Columns]]:
        end = self._head.position
        after = end if self._options.after is None else min(end, self._options.after)
        if self._options.corrected_after is not None:
            since = _correction_number(self._options.corrected_after)
            async with self._database.read() as transaction:
                first = await corrections.first_changed(transaction, self._experiment.id, since)
            async for batches in self._observed(after if first is None else first - 1, after, since):
                yield batches
        async for batches in self._observed(after):
            yield batches

    async def _observed(
        self, after: int = 0, until: int | None = None, corrected_after: int | None = None
    ) -> AsyncIterator[Iterator[Columns]]:
        until = self._head.position if until is None else until
        async for page in pages(
            self._database, self._experiment.id, after, until, self._head.corrected, _PAGE_ROWS
        ):
            rows = page.rows
            if corrected_after is not None:
                rows = [row for row in rows if row.correction and row.correction.number > corrected_after]
            while rows:
                covered, parts = await self._parts_of(rows)
                yield self._maker.of_observations(rows[:covered], page.sets, parts)
                rows = rows[covered:]

    async def _parts_of(self, rows: Sequence[ObservationRow]) -> tuple[int, list[FeedbackRow]]:
        """For how many of the first rows the stored feedback fits in a page, and that feedback."""
        ids = [row.decision_id if self._maker.may_have_parts(row) else None for row in rows]
        if not any(ids):
            return len(rows), []
        async with self._database.read() as transaction:
            await self._check_alive(transaction)
            counts = await exports.feedback_counts(transaction, self._experiment.id, set(filter(None, ids)))
            covered = _within_page(ids, counts)
            wanted = counts.keys() & ids[:covered]
            return covered, await feedback.of_decisions(
                transaction, self._experiment.id, wanted
            ) if wanted else []

    async def _unobserved(self) -> AsyncIterator[Iterator[Columns]]:
        after, experiment_id = "", self._experiment.id
        while True:
            async with self._database.read() as transaction:
                await self._check_alive(transaction)
                page = await exports.unobserved_after(
                    transaction, experiment_id, after, self._last_id, self._head.position, _PAGE_DECISIONS
                )
                if page.last_id is None:
                    return
                after = page.last_id
                if not page.ids:
                    continue
                counts = await exports.feedback_counts(transaction, experiment_id, page.ids)
                ids = page.ids[: _within_page(page.ids, counts)]
                found = await decisions.by_ids(transaction, experiment_id, ids)
                sets = await arm_sets.first_sets(
                    transaction, experiment_id, [found[each].arm_set for each in ids]
                )
                loaded = [found[each].arm_set in sets for each in ids]
                decided = {each: found[each] for each in ids[: [*loaded, False].index(False)]}
                accounts = await Accounts.read(transaction, self._experiment, decided, self._head.corrected)
            if len(decided) < len(page.ids):
                after = page.ids[len(decided) - 1]
            yield self._maker.of_decisions(decided.values(), sets, accounts)

    async def _check_alive(self, transaction: Transaction) -> None:
        """A deleted experiment loses rows, and an export that lacks some must not end as if it were whole."""
        if await experiments.progress(transaction, self._experiment.id) is None:
            raise Gone


def _within_page(ids: Iterable[str | None], counts: Mapping[str, int]) -> int:
    """For how many of the first ids the feedback fits in a page; at least one."""
    totals = accumulate(counts.get(each or "", 0) for each in ids)
    return max(1, sum(total <= _PAGE_PARTS for total in totals))


def _correction_number(time: datetime) -> int:
    since = time.replace(tzinfo=time.tzinfo or UTC) - datetime.fromtimestamp(0, UTC)
    return since // timedelta(microseconds=1)
