"""Export: every choice once, as things stood at the start, with no transaction open between pages."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from itertools import accumulate, takewhile
from typing import Self

from hbandit.contract.transfer import ExportOptions
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.learning.log import Gone, pages
from hbandit.engine.settling.accounts import Accounts
from hbandit.engine.transfer.exported_rows import RowMaker
from hbandit.files.write import WRITERS, Columns
from hbandit.refusals import unknown_experiment
from hbandit.store import arm_sets, corrections, decisions, experiments, exports, feedback
from hbandit.store.database import Database, Transaction
from hbandit.store.decisions import Decision
from hbandit.store.experiments import ExperimentRow
from hbandit.store.feedback import FeedbackRow
from hbandit.store.observations import ObservationRow

_PAGE_ROWS = 4000
_PAGE_DECISIONS = 500
_PAGE_PARTS = 20_000


class Export:
    """Observations in the order they were learned, the choices that have none, and feedback that has none."""

    def __init__(self, database: Database, row: ExperimentRow, options: ExportOptions, last_id: str) -> None:
        self._database = database
        self._experiment = Experiment(row)
        self._head = row.head
        self._options = options
        self._last_id = last_id
        self._fed_through = row.head.last_feedback_at or 0.0
        once = options.offered == "once"
        self._maker = RowMaker(self._experiment, row.head, once)
        self._writer = WRITERS[options.format](with_offered_ids=once)
        self.media_type = self._writer.media_type

    @classmethod
    async def begin(cls, database: Database, name: str, options: ExportOptions) -> Self:
        async with database.read() as transaction:
            if (row := await experiments.by_name(transaction, name)) is None:
                raise unknown_experiment(name)
            return cls(database, row, options, await exports.last_decision_id(transaction, row.id))

    async def stream(self) -> AsyncIterator[bytes]:
        yield await asyncio.to_thread(self._writer.start)
        is_whole = self._options.after is None and self._options.corrected_after is None
        parts = (
            (self._observed(), self._unobserved(), self._unattributed(0)) if is_whole else await self._news()
        )
        try:
            for part in parts:
                async for batches in part:
                    pieces = map(self._writer.write, batches)
                    while (piece := await asyncio.to_thread(next, pieces, None)) is not None:
                        yield piece
        except Gone:
            raise unknown_experiment(self._experiment.name) from None
        yield await asyncio.to_thread(self._writer.end)

    async def _news(self) -> Sequence[AsyncIterator[Iterator[Columns]]]:
        end = self._head.position
        after = end if self._options.after is None else min(end, self._options.after)
        parts = [self._observed(after)]
        if self._options.corrected_after is not None:
            since = _correction_number(self._options.corrected_after)
            async with self._database.read() as transaction:
                first = await corrections.first_changed(transaction, self._experiment.id, since)
            corrected = self._observed(after if first is None else first - 1, after, since)
            parts = [corrected, *parts, self._fed(after, since), self._unattributed(since)]
        return parts

    async def _observed(
        self, after: int = 0, until: int | None = None, corrected_after: int | None = None
    ) -> AsyncIterator[Iterator[Columns]]:
        until = self._head.position if until is None else until
        async for page in pages(
            self._database, self._experiment.id, after, until, self._head.corrected, _PAGE_ROWS
        ):
            rows = page.rows
            if corrected_after is not None:
                rows = [row for row in rows if _is_corrected(row, corrected_after)]
            while rows:
                covered, parts = await self._parts_of(rows)
                yield self._maker.of_observations(rows[:covered], page.sets, parts)
                rows = rows[covered:]

    async def _parts_of(self, rows: Sequence[ObservationRow]) -> tuple[int, list[FeedbackRow]]:
        """For how many of the first rows the stored feedback fits in a page, and that feedback."""
        ids = [row.decision_id for row in rows]
        if not (self._last_id and any(ids)):
            return len(rows), []
        async with self._reading() as transaction:
            counts = await exports.feedback_counts(transaction, self._experiment.id, set(filter(None, ids)))
            covered = _within_page(ids, counts)
            wanted = counts.keys() & ids[:covered]
            return covered, await feedback.of_decisions(
                transaction, self._experiment.id, wanted
            ) if wanted else []

    async def _unobserved(self) -> AsyncIterator[Iterator[Columns]]:
        after: str | None = ""
        while after is not None:
            async with self._reading() as transaction:
                ids, after = await exports.unobserved_after(
                    transaction,
                    self._experiment.id,
                    after,
                    self._last_id,
                    self._head.position,
                    _PAGE_DECISIONS,
                )
            async for decided, sets, accounts in self._accounts_of(ids):
                yield self._maker.of_decisions(_choices(decided), sets, accounts)

    async def _fed(self, through: int, since: int) -> AsyncIterator[Iterator[Columns]]:
        """The choices with feedback after the number `since` that neither a correction nor a row above the
        position `through` has brought along. Each comes with the page that has its last feedback."""
        after = _time_past(since)
        while after < self._fed_through:
            async with self._reading() as transaction:
                ids, end = await exports.fed_after(
                    transaction, self._experiment.id, after, self._fed_through, _PAGE_DECISIONS
                )
            async for decided, sets, accounts in self._accounts_of(ids):
                rows, parts, unobserved = [], list[FeedbackRow](), []
                for decision, slot in _choices(decided):
                    row = self._maker.observation(accounts, decision, slot)
                    own = accounts.feedback_of(decision.decision_id, slot).values()
                    if not after < (self._maker.fed_at(row, own) or 0) <= end:
                        continue
                    if row is None:
                        unobserved.append((decision, slot))
                    elif row.position <= through and not _is_corrected(row, since):
                        rows.append(row._replace(context=decision.context))
                        parts += own
                yield self._maker.of_observations(rows, sets, parts)
                yield self._maker.of_decisions(unobserved, sets, accounts)
            after = end

    async def _unattributed(self, since: int) -> AsyncIterator[Iterator[Columns]]:
        after = _time_past(since)
        while after < self._fed_through:
            async with self._reading() as transaction:
                found, after = await exports.unattributed_after(
                    transaction, self._experiment.id, after, self._fed_through, _PAGE_ROWS
                )
            yield self._maker.of_unattributed(found)

    async def _accounts_of(
        self, ids: Sequence[str]
    ) -> AsyncIterator[tuple[list[Decision], Mapping[bytes, bytes], Accounts]]:
        """A few decisions at a time, with their arm sets."""
        experiment_id = self._experiment.id
        while ids:
            async with self._reading() as transaction:
                some = ids[
                    : _within_page(ids, await exports.feedback_counts(transaction, experiment_id, ids))
                ]
                by_id = await decisions.by_ids(transaction, experiment_id, some)
                # Retention may have removed some since their ids were read.
                found = [by_id[each] for each in some if each in by_id]
                sets = await arm_sets.first_sets(transaction, experiment_id, [each.arm_set for each in found])
                decided = list(takewhile(lambda each: each.arm_set in sets, found))  # noqa: B023
                accounts = await Accounts.read(
                    transaction,
                    self._experiment,
                    {each.decision_id: each for each in decided},
                    self._head.corrected,
                )
            ids = [*(each.decision_id for each in found[max(1, len(decided)) :]), *ids[len(some) :]]
            yield decided, sets, accounts

    @asynccontextmanager
    async def _reading(self) -> AsyncIterator[Transaction]:
        """A deleted experiment loses rows, and an export that lacks some must not end as if it were whole."""
        async with self._database.read() as transaction:
            if await experiments.progress(transaction, self._experiment.id) is None:
                raise Gone
            yield transaction


def _choices(decided: Iterable[Decision]) -> list[tuple[Decision, int]]:
    return [(decision, slot) for decision in decided for slot in range(len(decision.chosen))]


def _is_corrected(row: ObservationRow, since: int) -> bool:
    return row.correction is not None and row.correction.number > since


def _time_past(number: int) -> float:
    """Times are shown to the microsecond, and one that is copied from an export must mean that very row."""
    return (number + 0.5) / 1e6


def _within_page(ids: Iterable[str | None], counts: Mapping[str, int]) -> int:
    """For how many of the first ids the feedback fits in a page; at least one."""
    totals = accumulate(counts.get(each or "", 0) for each in ids)
    return max(1, sum(total <= _PAGE_PARTS for total in totals))


def _correction_number(time: datetime) -> int:
    since = time.replace(tzinfo=time.tzinfo or UTC) - datetime.fromtimestamp(0, UTC)
    return since // timedelta(microseconds=1)
