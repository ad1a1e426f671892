"""Turns what is stored into the rows of an export. It blocks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import orjson

from hbandit.contract.fields import moment
from hbandit.contract.transfer import RULED_FIELDS
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.experiments.kinds import ALLOCATING
from hbandit.engine.offers import particulars
from hbandit.engine.offers.arms import from_store
from hbandit.engine.settling.accounts import Accounts, feedback_beside, observed_status
from hbandit.files.read.offers import OfferWriter
from hbandit.files.write import Columns
from hbandit.store import arm_sets
from hbandit.store.decisions import Decision
from hbandit.store.experiments import Head
from hbandit.store.feedback import FeedbackRow
from hbandit.store.observations import ObservationRow, Source
from hbandit.store.units import Attribution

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
    """Take its rows in the file's order. It shows things as they stood at `head`."""

    def __init__(self, experiment: Experiment, head: Head, sets_once: bool) -> None:
        self._allocates = experiment.kind is ALLOCATING
        self._until = head.position
        self._fed_through = head.last_feedback_at or 0.0
        self._written = OfferWriter() if sets_once else None

    def of_observations(
        self, rows: Sequence[ObservationRow], sets: Mapping[bytes, bytes], stored: Iterable[FeedbackRow]
    ) -> Iterator[Columns]:
        parts: defaultdict[tuple[str | None, int], dict[str, FeedbackRow]] = defaultdict(dict)
        for part in self._shown(stored):
            parts[part.decision_id, part.slot][part.feedback_id] = part

        def feedback(row: ObservationRow) -> str | None:
            return self._feedback(feedback_beside(row, parts.get((row.decision_id, row.slot), {})).values())

        def corrected_at(row: ObservationRow) -> float | None:
            own = parts.get((row.decision_id, row.slot), {}).values()
            times = row.correction and row.correction.number / 1e6, self.fed_at(row, own)
            return max(filter(None, times), default=None)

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
                **_particulars(of["arm_set"], of["context"], sets),
                unit=of["unit"],
                group=list(map(_group, of["control"], of["control_share"])),
                control_share=of["control_share"],
                metrics=blank if self._allocates else metrics,
                feedback=blank if sources == {Source.IMPORT} and not parts else list(map(feedback, batch)),
                weight=of["weight"],
                allocation=list(map(_allocation, of["allocation"], metrics)) if self._allocates else blank,
                corrected_at=list(map(corrected_at, batch)) if is_corrected or parts else blank,
                offered_id=offered_ids,
            )

    def observation(self, accounts: Accounts, decision: Decision, slot: int) -> ObservationRow | None:
        row = accounts.observed.get((decision.decision_id, slot))
        return row if row is not None and row.position <= self._until else None

    def fed_at(self, row: ObservationRow | None, parts: Iterable[FeedbackRow]) -> float | None:
        """When a choice last had feedback that its observation was not appended with."""
        settled_at = 0.0 if row is None else row.settled_at
        news = (part.received_at for part in self._shown(parts) if part.late or part.received_at > settled_at)
        return max(news, default=None)

    def of_decisions(
        self, slots_of: Iterable[tuple[Decision, int]], sets: Mapping[bytes, bytes], accounts: Accounts
    ) -> Iterator[Columns]:
        """Those of these choices that have no observation."""
        choices = []
        for decision, slot in slots_of:
            if self.observation(accounts, decision, slot) is None:
                is_new = (decision.decision_id, slot) in accounts.observed
                status = "pending" if is_new else accounts.status(decision, slot)
                choices.append(_Choice(decision.arm_set, decision, slot, *decision.chosen[slot], status))
        for batch, offered, offered_ids in self._batches(choices, sets):
            _, made, slots, arms, probabilities, statuses = zip(*batch, strict=True)
            ids, blank = [each.decision_id for each in made], [None] * len(batch)
            parts = [self._shown(each.values()) for each in map(accounts.feedback_of, ids, slots)]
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
                **_particulars([each.arm_set for each in made], [each.context for each in made], sets),
                unit=[each.unit for each in made],
                group=[_group(each.control, each.control_share) for each in made],
                control_share=[each.control_share for each in made],
                metrics=blank,
                feedback=list(map(self._feedback, parts)),
                weight=blank,
                allocation=[_allocation(each.allocation, None) for each in made],
                corrected_at=[self.fed_at(None, each) for each in parts],
                offered_id=offered_ids,
            )

    def of_unattributed(self, found: Sequence[Attribution]) -> Iterator[Columns]:
        """Feedback that belongs to no choice. Its `arm` is the one that it named, if any."""
        if not found:
            return
        ids = [orjson.loads(each.named) if each.named else ("", each.feedback_id) for each in found]
        parts = (
            FeedbackRow(decision_id, 0, feedback_id, each.payoff, False, each.received_at, each.metrics)
            for each, (decision_id, feedback_id) in zip(found, ids, strict=True)
        )
        yield Columns._make([[None] * len(found)] * len(Columns._fields))._replace(
            arm=[each.arm for each in found],
            status=["unattributed"] * len(found),
            context=["{}"] * len(found),
            unit=[None if each.named else each.unit for each in found],
            feedback=[self._feedback([part], "unattributed") for part in parts],
            corrected_at=[each.received_at for each in found],
        )

    def _shown(self, parts: Iterable[FeedbackRow]) -> list[FeedbackRow]:
        return [part for part in parts if part.received_at <= self._fed_through]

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

    def _feedback(self, parts: Iterable[FeedbackRow], status: str = "recorded") -> str | None:
        shown = [
            {
                "payoff": part.payoff,
                "feedback_id": part.feedback_id or None,
                "status": "late" if part.late else status,
                "received_at": moment(part.received_at),
                "payoffs" if self._allocates else "metrics": part.metrics and orjson.Fragment(part.metrics),
                **(
                    {"decision_id": part.decision_id} if status == "unattributed" and part.decision_id else {}
                ),
            }
            for part in sorted(parts, key=lambda part: part.received_at)
        ]
        return orjson.dumps(shown, option=orjson.OPT_UTC_Z).decode() if shown else None


def _particulars(
    keys: Sequence[bytes], stored: Sequence[str | None], sets: Mapping[bytes, bytes]
) -> dict[str, Any]:
    """The columns that the store keeps as one."""
    names = ("scores", *RULED_FIELDS)
    if all(map(particulars.is_context_alone, set(stored))):
        return {"context": [each or "{}" for each in stored]} | dict.fromkeys(names, (None,) * len(stored))

    @lru_cache(4)
    def split(key: bytes, text: str | None) -> list[str | None]:
        offer = particulars.unpack(from_store(sets[key]).arms, text)
        more = particulars.ruling_of(text, RULED_FIELDS) | {"scores": offer.scores}
        texts = (orjson.dumps(more[name]).decode() if more.get(name) else None for name in names)
        return [orjson.dumps(offer.context).decode(), *texts]

    return dict(zip(("context", *names), zip(*map(split, keys, stored), strict=True), strict=True))


def _group(control: bool | None, share: float | None) -> str | None:
    return "control" if control else None if share is None else "policy"


def _allocation(stored: str | None, returns: str | None) -> str | None:
    """The store keeps the arms' returns as metrics."""
    return stored and f'{stored.removesuffix("}")},"payoffs":{returns or "null"}}}'


def _offered_id(digest: bytes) -> str:
    """The letter keeps a spreadsheet from taking it for a number."""
    return f"s{digest.hex()}"
