"""Checks a file's rows against an experiment, and cuts them into chunks to stage. It blocks."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO

from hbalgo import InvalidInput, Observation, Offer
from hbalgo.allocation import Costs
from hbandit.contract import limits
from hbandit.contract.fields import WireArm
from hbandit.contract.transfer import ImportedPeriod, ImportedRow, ImportOptions
from hbandit.engine.experiments.arms import canonical
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.experiments.kinds import ALLOCATING
from hbandit.engine.experiments.periods import check_returns, costs_of, pack_allocation, period_of
from hbandit.engine.offers import particulars
from hbandit.engine.offers.arms import Offered, as_sent
from hbandit.files.read.cells import shown
from hbandit.files.read.log import Reader
from hbandit.store.imports import UNNUMBERED, StagedRow

# What one transaction writes, so that it keeps others waiting for milliseconds only.
CHUNK_ROWS = 1000
_CHUNK_BYTES = 2 * 2**20

# Gives arms, or for None the experiment's own, the features that bare ids inherit.
WithFeatures = Callable[[Offered | None], Offered]


@dataclass
class Chunk:
    """Rows, and the arm sets that they use, by digest."""

    rows: list[StagedRow] = field(default_factory=list)
    sets: dict[bytes, bytes] = field(default_factory=dict)
    size: int = 0


class Stager:
    """Attributes are complete once the last chunk has been taken.

    Attributes:
        usual_digest: of the offer of the rows that name none.
    """

    def __init__(
        self, experiment: Experiment, with_features: WithFeatures, stream: IO[bytes], options: ImportOptions
    ) -> None:
        self._with_features = with_features
        # Never updated: the checks ignore what a policy has learned.
        self._policy = experiment.new_policy()
        self._experiment = experiment
        self._own_arms = with_features(None) if experiment.arms else None
        self._last_offered: tuple[object, Offered] | None = None
        self._loose_arms: set[str] = set()
        self._widest = 1
        self.reader = Reader(
            stream,
            options,
            self._own_arms.arms.index if self._own_arms else (),
            allocates=experiment.kind is ALLOCATING,
        )
        self.usual_digest: bytes | None = None

    @property
    def rows_per_move(self) -> int:
        return max(1, min(CHUNK_ROWS, _CHUNK_BYTES // self._widest))

    def chunks(self) -> Iterator[Chunk]:
        """Raises `InvalidInput` at the first row that cannot be learned."""
        chunk = Chunk()
        for number, row in self.reader:
            try:
                self._add(chunk, number, row)
            except InvalidInput as error:
                raise self.reader.located(number, str(error)) from None
            if len(chunk.rows) == CHUNK_ROWS or chunk.size > _CHUNK_BYTES:
                yield chunk
                chunk = Chunk()
        if (usual := self._usual_offer()) is not None:
            self.usual_digest, chunk.sets[usual.digest] = usual.whole()
        yield chunk

    def _usual_offer(self) -> Offered | None:
        """The arms of the rows that name none: the experiment's or, if it has none, all that they chose."""
        if not self._loose_arms:
            return self._own_arms
        prepared = self._prepare(sorted(self._loose_arms))
        self._policy.check_offer(Offer(prepared.arms))
        return prepared

    def _add(self, chunk: Chunk, number: int, row: ImportedRow) -> None:
        if row.offered is None and row.scores:
            row.offered = list(row.scores)
        allocation, metrics = None, canonical(row.metrics).decode() if row.metrics else None
        if isinstance(row, ImportedPeriod):
            allocation, metrics = _settled(row, self._experiment)
        elif row.group == "control" and self._own_arms is None:
            # Or its arm would join the offer of the other rows.
            row.offered = row.offered or [row.arm]
        arms = self._offer_of(row)
        offer = Offer(arms.arms, row.context, row.scores, particulars.by_slot(row.pins), row.excluded or ())
        # No policy learns the control's group, whose arm need not be on offer.
        if allocation is None and row.group != "control":
            self._policy.check_observation(Observation(offer, row.arm, row.payoff, row.probability, row.slot))
        if row.offered is not None and arms.digest not in chunk.sets:
            _, chunk.sets[arms.digest] = arms.whole()
            chunk.size += len(chunk.sets[arms.digest])
        context = particulars.pack(offer, survival=row.survival or ())
        if context or metrics or allocation:
            width = len(context or "") + len(metrics or "") + len(allocation or "")
            chunk.size += width
            self._widest = max(self._widest, width)
        # By position, which is twice as quick.
        chunk.rows.append(
            StagedRow(
                UNNUMBERED if row.observation_number is None else row.observation_number,
                StagedRow.line_of(number, row.slot),
                row.decision_id,
                row.slot,
                row.arm,
                row.probability,
                row.payoff,
                None if row.offered is None else arms.digest,
                context,
                row.decided_at,
                row.unit,
                row.group == "control" or None,
                row.control_share,
                allocation,
                metrics,
                row.weight,
            )
        )

    def _offer_of(self, row: ImportedRow) -> Offered:
        if row.offered is None and self._own_arms is not None:
            if row.arm not in self._own_arms.arms.index and row.group != "control":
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
        elif self._last_offered is not None and self._last_offered[0] is row.offered:
            return self._last_offered[1]
        prepared = self._prepare(row.offered or [row.arm])
        self._last_offered = row.offered, prepared
        return prepared

    def _prepare(self, sent: Sequence[WireArm]) -> Offered:
        return self._with_features(as_sent(sent))


def _settled(row: ImportedPeriod, experiment: Experiment) -> tuple[str, str | None]:
    """Fills in the row's payoff and offer, and returns its allocation and its arms' returns as stored."""
    given = row.allocation
    usual = costs_of(experiment.policy)
    costs = (
        Costs(usual.usual, {**usual.by_arm, **given.costs})
        if given.cost is None
        else Costs(given.cost, given.costs)
    )
    allocation = pack_allocation(given.weights, given.holdings, given.frozen, costs)
    returns = canonical(given.payoffs).decode() if given.payoffs else None
    total = period_of(allocation, None if math.isnan(row.payoff) else row.payoff, returns).total
    check_returns(total, returns, experiment.problem.goal)
    # A total that was added up from parts may differ in its last digit.
    row.payoff = row.payoff if math.isclose(row.payoff, total) else total
    row.offered = row.offered or list(given.weights or given.payoffs or ())
    return allocation, returns
