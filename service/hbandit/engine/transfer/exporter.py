"""Export: every choice once, as things stood at the start, with no transaction open between pages."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import takewhile

from hbandit.engine.learning.log import Gone, load_sets, pages
from hbandit.engine.reports.history import observed_status, unobserved_status
from hbandit.engine.settling.ledger import choices_of
from hbandit.files.writing import ExportedRow, Writer
from hbandit.refusals import unknown_experiment
from hbandit.store import arm_sets, decisions, experiments, exports, observations
from hbandit.store.database import Database, Transaction
from hbandit.store.decisions import Decision
from hbandit.store.observations import ObservationRow

_PAGE_ROWS = 500
_PIECE_BYTES = 2**18


class Export:
    """Observations in the order they were learned, then the choices that have none, by decision id."""

    def __init__(self, database: Database, name: str, experiment_id: int, until: int, last_id: str) -> None:
        self._database = database
        self._name = name
        self._experiment_id = experiment_id
        self._until = until
        self._last_id = last_id

    @classmethod
    async def begin(cls, database: Database, name: str) -> "Export":
        async with database.read() as transaction:
            if (row := await experiments.by_name(transaction, name)) is None:
                raise unknown_experiment(name)
            return cls(
                database, name, row.id, row.head.position, await exports.last_decision_id(transaction, row.id)
            )

    async def stream(self, writer: Writer) -> AsyncIterator[bytes]:
        yield writer.header
        for part in (self._observed(), self._unobserved()):
            async for rows in part:
                # A page is small as stored, but each of its rows repeats an arm set of any size.
                lines = map(writer.line, rows)
                while piece := await asyncio.to_thread(_piece, lines):
                    yield piece

    async def _observed(self) -> AsyncIterator[Iterable[ExportedRow]]:
        try:
            async for page in pages(self._database, self._experiment_id, 0, self._until):
                yield _rows_of_observations(page.rows, _unpacker(page.sets))
        except Gone:
            raise unknown_experiment(self._name) from None

    async def _unobserved(self) -> AsyncIterator[Iterable[ExportedRow]]:
        after = ""
        while True:
            async with self._database.read() as transaction:
                await self._check_alive(transaction)
                page = await exports.unobserved_after(
                    transaction, self._experiment_id, after, self._last_id, self._until, _PAGE_ROWS
                )
                if page.last_id is None:
                    return
                after = page.last_id
                if not page.ids:
                    continue
                found = await decisions.by_ids(transaction, self._experiment_id, page.ids)
                decided = [found[decision_id] for decision_id in page.ids]
                observed = await observations.of_decisions(transaction, self._experiment_id, page.ids)
                sets = await load_sets(transaction, self._experiment_id, [each.arm_set for each in decided])
            if (covered := _covered([each.arm_set for each in decided], sets)) < len(decided):
                decided, after = decided[:covered], decided[covered - 1].decision_id
            positions = {(row.decision_id, row.slot): row.position for row in observed}
            yield self._rows_of_decisions(decided, positions, _unpacker(sets))

    def _rows_of_decisions(
        self,
        decided: Iterable[Decision],
        positions: Mapping[tuple[str | None, int], int],
        offered: Callable[[bytes], str],
    ) -> Iterator[ExportedRow]:
        for decision in decided:
            for slot, (arm, probability) in enumerate(choices_of(decision)):
                position = positions.get((decision.decision_id, slot))
                if position is None or position > self._until:
                    yield ExportedRow(
                        decision_id=decision.decision_id,
                        slot=slot,
                        arm=arm,
                        probability=probability,
                        payoff=None,
                        status="pending" if position else unobserved_status(decision),
                        decided_at=decision.decided_at,
                        observation_number=None,
                        offered=offered(decision.arm_set),
                        context=decision.context or "{}",
                    )

    async def _check_alive(self, transaction: Transaction) -> None:
        """A deleted experiment loses rows, and an export that lacks some must not end as if it were whole."""
        if await experiments.progress(transaction, self._experiment_id) is None:
            raise unknown_experiment(self._name)


def _rows_of_observations(
    rows: Iterable[ObservationRow], offered: Callable[[bytes], str]
) -> Iterator[ExportedRow]:
    for row in rows:
        yield ExportedRow(
            decision_id=row.decision_id,
            slot=row.slot,
            arm=row.arm,
            probability=row.probability,
            payoff=row.payoff,
            status=observed_status(row),
            decided_at=row.decided_at,
            observation_number=row.position,
            offered=offered(row.arm_set),
            context=row.context or "{}",
        )


def _covered(digests: Iterable[bytes], sets: Mapping[bytes, bytes]) -> int:
    """How many of the first digests had their set loaded."""
    return len(list(takewhile(sets.__contains__, digests)))


def _unpacker(sets: Mapping[bytes, bytes]) -> Callable[[bytes], str]:
    return lru_cache(maxsize=4)(lambda digest: arm_sets.unpack(sets[digest]).decode())


def _piece(lines: Iterator[bytes]) -> bytes:
    piece = bytearray()
    for line in lines:
        piece += line
        if len(piece) >= _PIECE_BYTES:
            break
    return bytes(piece)
