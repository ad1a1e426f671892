"""Checks a file's rows against an experiment, and cuts them into chunks to stage. It blocks."""

from dataclasses import dataclass, field

from cachetools import LRUCache

from hbalgo import InvalidInput, Observation, Offer
from hbandit.contract import limits
from hbandit.contract.transfer import ImportedRow
from hbandit.engine.experiments.arms import PreparedArms, canonical
from hbandit.engine.experiments.experiment import Experiment
from hbandit.files.reading import Reader
from hbandit.files.tabular import shown
from hbandit.store.imports import UNNUMBERED, StagedRow

# What one transaction writes, so that it keeps others waiting for milliseconds only.
CHUNK_ROWS = 500
_CHUNK_BYTES = 2 * 2**20
_CACHE_BYTES = 16 * 2**20


@dataclass
class Chunk:
    """Rows, and the arm sets that they use, by digest."""

    rows: list[StagedRow] = field(default_factory=list)
    sets: dict[bytes, bytes] = field(default_factory=dict)
    size: int = 0


class Stager:
    def __init__(self, experiment: Experiment, reader: Reader) -> None:
        self._experiment = experiment
        self._reader = reader
        self._rows = iter(reader)
        # Never updated: the checks ignore what a policy has learned.
        self._policy = experiment.new_policy()
        self._prepared: LRUCache[bytes, PreparedArms] = LRUCache(_CACHE_BYTES, PreparedArms.memory)
        arms = experiment.arms
        self._own_arms = PreparedArms.of(arms, canonical(arms)) if arms else None
        self._loose_arms: set[str] = set()
        self._widest = 1

    @property
    def rows_per_move(self) -> int:
        return max(1, min(CHUNK_ROWS, _CHUNK_BYTES // self._widest))

    def next_chunk(self) -> Chunk:
        """Empty at the end of the file. Raises `InvalidInput` at the first row that cannot be learned."""
        chunk = Chunk()
        for number, row in self._rows:
            try:
                self._add(chunk, number, row)
            except InvalidInput as error:
                raise self._reader.located(number, str(error)) from None
            if len(chunk.rows) == CHUNK_ROWS or chunk.size > _CHUNK_BYTES:
                break
        return chunk

    def usual_offer(self) -> PreparedArms | None:
        """The arms of the rows that name none: the experiment's or, if it has none, all that they chose."""
        if not self._loose_arms:
            return self._own_arms
        arms = sorted(self._loose_arms)
        prepared = PreparedArms.of(arms, canonical(arms))
        self._policy.check_offer(Offer(prepared.arms))
        return prepared

    def _add(self, chunk: Chunk, number: int, row: ImportedRow) -> None:
        arms = self._offer_of(row)
        offer = Offer(arms.arms, row.context)
        self._policy.check_observation(Observation(offer, row.arm, row.payoff, row.probability, row.slot))
        if row.offered is not None and arms.digest not in chunk.sets:
            chunk.sets[arms.digest] = arms.stored
            chunk.size += len(arms.stored)
        context = canonical(row.context).decode() if row.context else None
        chunk.size += len(context or "")
        self._widest = max(self._widest, len(context or ""))
        chunk.rows.append(
            StagedRow(
                rank=UNNUMBERED if row.observation_number is None else row.observation_number,
                line=number,
                decision_id=row.decision_id,
                slot=row.slot,
                arm=row.arm,
                probability=row.probability,
                payoff=row.payoff,
                arm_set=None if row.offered is None else arms.digest,
                context=context,
                decided_at=row.decided_at,
            )
        )

    def _offer_of(self, row: ImportedRow) -> PreparedArms:
        if row.offered is None and self._own_arms is not None:
            if row.arm not in self._own_arms.arms.index:
                raise InvalidInput(
                    f"arm: {shown(row.arm)} is not among the experiment's arms; add it to them, "
                    "or give the row its own `offered`"
                )
            return self._own_arms
        if row.offered is None:
            self._loose_arms.add(row.arm)
            if len(self._loose_arms) > limits.ARMS:
                raise InvalidInput(
                    f"arm: the file has over {limits.ARMS} arms, too many for one offer; "
                    "give each row its own `offered`"
                )
        arms = self._experiment.with_features(row.offered or [row.arm])
        arms_json = canonical(arms)
        if (prepared := self._prepared.get(arms_json)) is None:
            prepared = PreparedArms.of(arms, arms_json)
            if prepared.memory() <= _CACHE_BYTES:
                self._prepared[arms_json] = prepared
        return prepared
