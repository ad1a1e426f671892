"""Turns what is stored into the rows of an export. It blocks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar

import orjson

from hbandit.contract.fields import moment
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.settling.accounts import Accounts, observed_status
from hbandit.files.offers import OfferWriter
from hbandit.files.writing import Columns
from hbandit.store import arm_sets
from hbandit.store.decisions import Decision
from hbandit.store.feedback import FeedbackRow
from hbandit.store.observations import ObservationRow, Source

_BATCH_BYTES = 2**20


class _Choice(NamedTuple):
    arm_set: bytes
    decision: Decision
    slot: int
    arm: str
    probability: float
    status: str


Row = TypeVar("Row", ObservationRow, _Choice)


class RowMaker:
    """Take its rows in the file's order. `until` and `now` are the log's end and the time at the start."""

    def __init__(self, experiment: Experiment, until: int, now: float, sets_once: bool) -> None:
        sums = experiment.feedback.aggregate == "sum"
        self._without_parts = {Source.IMPORT} if sums else {Source.IMPORT, Source.FEEDBACK}
        self._allocates = experiment.allocates
        self._until = until
        self._now = now
        self._written = OfferWriter() if sets_once else None

    def of_observations(
        self, rows: Sequence[ObservationRow], sets: Mapping[bytes, bytes], stored: Iterable[FeedbackRow]
    ) -> Iterator[Columns]:
        parts: defaultdict[tuple[str | None, int], list[FeedbackRow]] = defaultdict(list)
        for part in stored:
            parts[part.decision_id, part.slot].append(part)

        def feedback(row: ObservationRow) -> str | None:
            if self.may_have_parts(row):
                return self._feedback(parts.get((row.decision_id, row.slot), ()))
            if row.source == Source.IMPORT:
                return None
            return self._feedback(
                [FeedbackRow("", row.slot, "", row.payoff, False, row.settled_at, row.metrics)]
            )

        for batch, offered, offered_ids in self._batches(rows, sets):
            of = dict(zip(ObservationRow._fields, zip(*batch, strict=True), strict=True))
            sources, is_corrected = set(of["source"]), any(of["correction"])
            is_plain = not is_corrected and max(sources) < Source.VOID
            is_even = is_plain and len(sources) == 1
            blank = [None] * len(batch)
            metrics = of["metrics"] if is_plain else [row.standing_metrics for row in batch]
            yield Columns(
                decision_id=of["decision_id"],
                slot=of["slot"],
                arm=of["arm"],
                probability=of["probability"],
                payoff=of["payoff"] if is_plain else [row.standing_payoff for row in batch],
                status=[observed_status(batch[0])] * len(batch)
                if is_even
                else list(map(observed_status, batch)),
                decided_at=of["decided_at"],
                observation_number=of["position"],
                offered=offered,
                context=[context or "{}" for context in of["context"]],
                unit=of["unit"],
                group=list(map(_group, of["control"], of["control_share"])),
                control_share=of["control_share"],
                metrics=blank if self._allocates else metrics,
                feedback=blank if sources == {Source.IMPORT} else list(map(feedback, batch)),
                weight=of["weight"],
                allocation=list(map(_allocation, of["allocation"], metrics)) if self._allocates else blank,
                corrected_at=[each and each.number / 1e6 for each in of["correction"]],
                offered_id=offered_ids,
            )

    def of_decisions(
        self, decided: Iterable[Decision], sets: Mapping[bytes, bytes], accounts: Accounts
    ) -> Iterator[Columns]:
        """Their choices that had no observation at the start."""
        choices = []
        for decision in decided:
            for slot, (arm, probability) in enumerate(decision.chosen):
                row = accounts.observed.get((decision.decision_id, slot))
                if row is None or row.position > self._until:
                    status = "pending" if row else accounts.status(decision, slot)
                    choices.append(_Choice(decision.arm_set, decision, slot, arm, probability, status))
        for batch, offered, offered_ids in self._batches(choices, sets):
            _, made, slots, arms, probabilities, statuses = zip(*batch, strict=True)
            ids, blank = [each.decision_id for each in made], [None] * len(batch)
            yield Columns(
                decision_id=ids,
                slot=slots,
                arm=arms,
                probability=probabilities,
                payoff=blank,
                status=statuses,
                decided_at=[each.decided_at for each in made],
                observation_number=blank,
                offered=offered,
                context=[each.context or "{}" for each in made],
                unit=[each.unit for each in made],
                group=[_group(each.control, each.control_share) for each in made],
                control_share=[each.control_share for each in made],
                metrics=blank,
                feedback=[self._feedback(parts.values()) for parts in map(accounts.feedback_of, ids, slots)],
                weight=blank,
                allocation=[_allocation(each.allocation, None) for each in made],
                corrected_at=blank,
                offered_id=offered_ids,
            )

    def may_have_parts(self, row: ObservationRow) -> bool:
        """Whether feedback may be stored beside the row, which under `first` holds it itself."""
        return row.source not in self._without_parts

    def _batches(
        self, rows: Sequence[Row], sets: Mapping[bytes, bytes]
    ) -> Iterator[tuple[Sequence[Row], list[str | None], list[str | None]]]:
        """A few rows at a time, with their `offered` and `offered_id`. Each repeats a set of any size."""
        unpacked = lru_cache(4)(lambda digest: arm_sets.unpack(sets[digest]).decode())
        start, size = 0, 0
        offered: list[str | None] = []
        for end, row in enumerate(rows, 1):
            if self._written is None:
                json: str | None = unpacked(row.arm_set)
            elif self._written.recalls(name := _offered_id(row.arm_set)):
                json = None
            else:
                json = self._written.add(name, unpacked(row.arm_set))
            offered.append(json)
            size += len(json or "")
            if size > _BATCH_BYTES or end == len(rows):
                batch = rows[start:end]
                yield batch, offered, [_offered_id(each.arm_set) for each in batch] if self._written else []
                start, size, offered = end, 0, []

    def _feedback(self, parts: Iterable[FeedbackRow]) -> str | None:
        shown = [
            {
                "payoff": part.payoff,
                "feedback_id": part.feedback_id or None,
                "status": "late" if part.late else "recorded",
                "received_at": moment(part.received_at),
                "payoffs" if self._allocates else "metrics": part.metrics and orjson.Fragment(part.metrics),
            }
            for part in sorted(parts, key=lambda part: part.received_at)
            if part.received_at <= self._now
        ]
        return orjson.dumps(shown, option=orjson.OPT_UTC_Z).decode() if shown else None


def _group(control: bool | None, share: float | None) -> str | None:
    return "control" if control else None if share is None else "policy"


def _allocation(stored: str | None, returns: str | None) -> str | None:
    """The store keeps the arms' returns as metrics."""
    return stored and f'{stored.removesuffix("}")},"payoffs":{returns or "null"}}}'


def _offered_id(digest: bytes) -> str:
    """The letter keeps a spreadsheet from taking it for a number."""
    return f"s{digest.hex()}"
