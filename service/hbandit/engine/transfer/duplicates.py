"""Rows of an import whose choice is known already."""

from collections.abc import Iterator, Sequence

from hbandit.contract.transfer import ImportWarning
from hbandit.files.read.cells import shown
from hbandit.store import decisions, exports, observations
from hbandit.store.database import Transaction
from hbandit.store.decisions import Decision
from hbandit.store.imports import StagedRow
from hbandit.store.observations import ObservationRow

_MOST_NAMED = 10

# An earlier row, an observation, or the arm of a choice that waits for feedback.
_Known = StagedRow | ObservationRow | str


class Duplicates:
    """Finds them, and remembers those that disagree with the choice that stands."""

    def __init__(self, experiment_id: int) -> None:
        self._experiment_id = experiment_id
        self._disagreements: dict[int, str] = {}
        self._more = False

    async def new_among(self, transaction: Transaction, staged: Sequence[StagedRow]) -> list[StagedRow]:
        """The rows whose choice is not in the log, not waiting for feedback, and not in a row before them."""
        decided: dict[str, Decision] = {}
        known: dict[tuple[str | None, int], _Known] = {}
        if ids := {row.decision_id for row in staged if row.decision_id is not None}:
            # Most imports start an experiment.
            has_decisions = await exports.last_decision_id(transaction, self._experiment_id)
            if has_decisions:
                decided = await decisions.by_ids(transaction, self._experiment_id, ids)
            for decision in decided.values():
                for slot, (arm, _) in enumerate(() if decision.closed else decision.chosen):
                    known[decision.decision_id, slot] = arm
            for observed in await observations.of_decisions(transaction, self._experiment_id, ids):
                known[observed.decision_id, observed.slot] = observed
        new = []
        for row in staged:
            first = row if row.decision_id is None else known.setdefault((row.decision_id, row.slot), row)
            if first is row:
                new.append(_filling(decided[row.decision_id], row) if row.decision_id in decided else row)
            elif not row.erased and _disagree(row, first):
                self._note(row)
        return new

    def warnings(self) -> Iterator[ImportWarning]:
        if self._disagreements:
            yield ImportWarning(
                code="duplicates_disagree",
                message="Some rows are left out as duplicates, though their arm or payoff differs from the "
                f"first with that id and slot: {'; '.join(self._disagreements.values())}"
                f"{'; and more' if self._more else ''}. If they are other choices, give them a `slot`, or "
                "leave the ids out with `decision_id=`.",
            )

    def _note(self, row: StagedRow) -> None:
        if len(self._disagreements) == _MOST_NAMED:
            self._more = True
            return
        self._disagreements[row.line] = f"row {row.number} ({shown(row.decision_id or '')})"


def _filling(decision: Decision, row: StagedRow) -> StagedRow:
    """A row that fills in an expired decision has that one's unit and group, unless it names its own."""
    if row.unit is None and not row.erased:
        row = row._replace(unit=decision.unit)
    if row.control is None and row.control_share is None:
        row = row._replace(control=decision.control, control_share=decision.control_share)
    return row


def _disagree(row: StagedRow, first: _Known) -> bool:
    if isinstance(first, str):
        return row.arm != first
    return (row.arm, row.payoff) != (
        first.arm,
        first.payoff if isinstance(first, StagedRow) else first.standing_payoff,
    )
