"""Some decisions of one experiment, with all that is known of their payoffs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Self

from hbandit.contract.decisions import ChoiceStatus
from hbandit.engine.experiments.experiment import Experiment
from hbandit.store import corrections, feedback, observations
from hbandit.store.corrections import Void
from hbandit.store.database import Transaction
from hbandit.store.decisions import Decision
from hbandit.store.feedback import FeedbackRow
from hbandit.store.observations import ObservationRow, Source

# A decision id and a slot.
ChoiceKey = tuple[str, int]


def observed_status(row: ObservationRow) -> ChoiceStatus:
    if row.standing_payoff is None:
        return "expired" if row.is_silence else "void"
    return "defaulted" if row.is_silence else "observed"


def feedback_beside(
    row: ObservationRow | None, stored: Mapping[str, FeedbackRow]
) -> Mapping[str, FeedbackRow]:
    """A choice's feedback by its id. A lone report that was learned on arrival is kept as its observation."""
    if stored or row is None or row.source != Source.FEEDBACK:
        return stored
    return {"": held_by(row)}


def held_by(row: ObservationRow) -> FeedbackRow:
    return FeedbackRow(row.decision_id or "", row.slot, "", row.payoff, False, row.settled_at, row.metrics)


class Accounts:
    """`observed` holds each choice's observation, with its last correction and without its context."""

    def __init__(
        self,
        experiment: Experiment,
        decided: Mapping[str, Decision],
        observed: Iterable[ObservationRow],
        given: Iterable[FeedbackRow],
        voids: Sequence[Void],
    ) -> None:
        self._experiment = experiment
        self._decisions = dict(decided)
        self._voids = voids
        self.observed: dict[ChoiceKey, ObservationRow] = {}
        self._namesakes: list[ObservationRow] = []
        for row in observed:
            assert row.decision_id is not None
            if _is_of_earlier_decision(row, decided.get(row.decision_id)):
                self._namesakes.append(row)
            else:
                self.observed[row.decision_id, row.slot] = row
        self._given: defaultdict[ChoiceKey, dict[str, FeedbackRow]] = defaultdict(dict)
        for part in given:
            self._given[part.decision_id, part.slot][part.feedback_id] = part

    @classmethod
    async def read(
        cls,
        transaction: Transaction,
        experiment: Experiment,
        decided: Mapping[str, Decision],
        corrected: int,
        other_ids: Collection[str] = (),
    ) -> Self:
        """With the corrections up to the number `corrected`. `other_ids` may have no decision.

        Read `decided` in the same transaction and, if that is a write, under the experiment's lock.
        """
        answered = {key for key, decision in decided.items() if decision.answered}
        ids = answered | {key for key in other_ids if key not in decided}
        voids = await corrections.voids_through(transaction, experiment.id, corrected)
        rows = await observations.of_decisions(transaction, experiment.id, ids) if ids else []
        observed = await corrections.applied(transaction, experiment.id, rows, corrected, voids)
        return cls(
            experiment,
            decided,
            observed,
            await feedback.of_decisions(transaction, experiment.id, answered),
            voids,
        )

    def chosen_arms(self) -> Mapping[str, Mapping[int, str]]:
        """By decision id and slot, also of the observations that have no decision."""
        arms: defaultdict[str, dict[int, str]] = defaultdict(dict)
        for (decision_id, slot), row in self.observed.items():
            arms[decision_id][slot] = row.arm
        return arms | {
            key: dict(enumerate(arm for arm, _ in each.chosen)) for key, each in self._decisions.items()
        }

    def allocation_of(self, decision_id: str) -> str | None:
        holder = self._decisions.get(decision_id) or self.observed.get((decision_id, 0))
        return None if holder is None else holder.allocation

    def feedback_of(self, decision_id: str, slot: int) -> Mapping[str, FeedbackRow]:
        return feedback_beside(self.observed.get((decision_id, slot)), self._given[decision_id, slot])

    def status(self, decision: Decision, slot: int) -> ChoiceStatus:
        if (row := self.observed.get((decision.decision_id, slot))) is not None:
            return observed_status(row)
        if self.is_final(decision, slot):
            return "void"
        if not decision.closed:
            return "pending"
        return "expired" if decision.active else "inactive"

    def is_final(self, decision: Decision, slot: int) -> bool:
        """Whether a correction has closed the choice."""
        row = self.observed.get((decision.decision_id, slot))
        if row is not None and (row.final or row.source == Source.IMPORT):
            return row.final
        return any(void.covers(decision.decided_at, decision.chosen[slot][0]) for void in self._voids)

    def is_revisable(self, decision: Decision) -> bool:
        return (
            decision.active and decision.now < decision.closes_at + self._experiment.feedback.revise_seconds
        )


def _is_of_earlier_decision(row: ObservationRow, decision: Decision | None) -> bool:
    """Whether a decision has taken the id of an imported row, or of one whose decision retention removed."""
    return decision is not None and row.decided_at != decision.decided_at > row.settled_at
