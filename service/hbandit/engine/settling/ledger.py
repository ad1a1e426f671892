"""The rules that turn feedback, activations and ended windows into observations."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Self

import orjson

from hbalgo.offer import MAX_PAYOFF
from hbandit.contract import limits
from hbandit.contract.decisions import Feedback, Outcome
from hbandit.engine.experiments.experiment import Experiment
from hbandit.refusals import Conflict, Invalid, unknown_decision
from hbandit.store import decisions, experiments, feedback, observations
from hbandit.store.database import Transaction
from hbandit.store.decisions import Decision
from hbandit.store.experiments import Head
from hbandit.store.feedback import FeedbackRow
from hbandit.store.observations import ObservationRow, Source

# A decision id and a slot.
ChoiceKey = tuple[str, int]


class Ledger:
    """Some decisions of one experiment, with all that is known of their payoffs.

    To change it, read it under the experiment's lock and `store` it in the same transaction. A method that
    refuses changes nothing. Its observations need no check by the policy: the offer was checked when it was
    made, and the payoff is bounded.
    """

    def __init__(
        self,
        experiment: Experiment,
        decided: Mapping[str, Decision],
        observed: Iterable[ObservationRow],
        given: Iterable[FeedbackRow],
    ) -> None:
        self._experiment = experiment
        self._sums = experiment.feedback.aggregate == "sum"
        self._decisions = dict(decided)
        self.observed: dict[tuple[str | None, int], ObservationRow] = {}
        self._namesakes: list[ObservationRow] = []
        for row in observed:
            if _is_of_earlier_decision(row, self._decisions):
                self._namesakes.append(row)
            else:
                self.observed[row.decision_id, row.slot] = row
        self._given: defaultdict[ChoiceKey, dict[str, FeedbackRow]] = defaultdict(dict)
        for part in given:
            self._given[part.decision_id, part.slot][part.feedback_id] = part
        self._new_feedback: list[FeedbackRow] = []
        self._absorbed_feedback: list[FeedbackRow] = []
        self._new_observations: list[ObservationRow] = []
        self._activated: list[str] = []
        self._closed: list[str] = []
        self._closed_choices = self._unanswered_choices = 0
        self._fed_at: float | None = None

    @classmethod
    async def read(
        cls, transaction: Transaction, experiment: Experiment, decided: Mapping[str, Decision]
    ) -> Self:
        observed = await observations.of_decisions(transaction, experiment.id, decided)
        return cls(
            experiment, decided, observed, await feedback.of_decisions(transaction, experiment.id, decided)
        )

    def feedback_of(self, decision_id: str, slot: int) -> Mapping[str, FeedbackRow]:
        """A choice's feedback by its id, with first feedback that its observation now holds."""
        row = self.observed.get((decision_id, slot))
        if row is not None and not self._sums and row.source != Source.DEFAULT:
            return {"": FeedbackRow(decision_id, slot, "", row.payoff, False, row.settled_at)}
        return self._given[decision_id, slot]

    def record(self, request: Feedback) -> Outcome:
        decision = self._decision(request.decision_id)
        key = decision.decision_id, _slot(decision, request.arm)
        if self._sums and request.feedback_id is None:
            raise Invalid("feedback_id: is required under `sum`, so that a retry is not added twice")
        feedback_id = request.feedback_id if self._sums and request.feedback_id else ""
        earlier = self.feedback_of(*key)
        # Before the test for lateness: a retry of what was recorded is not late.
        if (same := earlier.get(feedback_id)) is not None:
            if same.payoff != request.payoff:
                raise self._conflict(same)
            return "late" if same.late else "duplicate"
        late = decision.closed or decision.due or key in self.observed
        if len(earlier) >= limits.FEEDBACK_PER_CHOICE:
            raise Invalid(
                f"feedback_id: a choice takes at most {limits.FEEDBACK_PER_CHOICE} parts; add them up first"
            )
        if earlier and not late and abs(_total(earlier.values(), request.payoff)) > MAX_PAYOFF:
            raise Invalid(f"payoff: this choice's payoffs would add up to more than {MAX_PAYOFF:g} in size")
        if self._experiment.learns_at_once and decision.active and not late:
            self._observe(decision, key[1], request.payoff, Source.FEEDBACK, decision.now)
        else:
            row = FeedbackRow(*key, feedback_id, request.payoff, late, decision.now)
            self._given[key][feedback_id] = row
            self._new_feedback.append(row)
        self._fed_at = decision.now
        return "late" if late else "recorded"

    def activate(self, decision_id: str) -> Outcome:
        decision = self._decision(decision_id)
        if decision.active:
            return "duplicate"
        if decision.closed or decision.due:
            return "late"
        self._decisions[decision_id] = decision._replace(active=True)
        self._activated.append(decision_id)
        if self._experiment.learns_at_once:
            for slot in range(len(choices_of(decision))):
                self._observe_feedback(decision, slot)
        return "recorded"

    def close(self, decision: Decision, most_observations: int) -> bool:
        """False if it needs more observations than that. It then stays open, and the next call goes on."""
        slots = range(len(decision.chosen)) if decision.active else ()
        enough = len(self._new_observations) + most_observations
        default = self._experiment.feedback.default_payoff
        for slot in slots:
            if (decision.decision_id, slot) not in self.observed and len(self._new_observations) == enough:
                return False
            if not self._observe_feedback(decision, slot) and default is not None:
                self._observe(decision, slot, default, Source.DEFAULT, decision.now)
        rows = [self.observed.get((decision.decision_id, slot)) for slot in slots]
        self._closed.append(decision.decision_id)
        self._closed_choices += len(rows)
        self._unanswered_choices += sum(row is None or row.source == Source.DEFAULT for row in rows)
        return True

    async def store(self, transaction: Transaction, head: Head) -> list[ObservationRow]:
        """Write the changes, advance `head`, and return the observations that were appended."""
        experiment_id = self._experiment.id
        await feedback.insert(transaction, experiment_id, self._new_feedback)
        await feedback.forget(transaction, experiment_id, self._absorbed_feedback)
        await decisions.activate(transaction, experiment_id, self._activated)
        await decisions.close(transaction, experiment_id, self._closed)
        await observations.release_ids(transaction, experiment_id, self._namesakes)
        appended = await observations.append(transaction, experiment_id, head, self._new_observations)
        late = sum(row.late for row in self._new_feedback)
        if appended or self._fed_at or self._closed_choices:
            head.late_feedback += late
            head.closed_choices += self._closed_choices
            head.unanswered_choices += self._unanswered_choices
            await experiments.move_head(transaction, experiment_id, head, self._fed_at)
        return appended

    def _decision(self, decision_id: str) -> Decision:
        if decision_id not in self._decisions:
            raise unknown_decision(decision_id)
        return self._decisions[decision_id]

    def _observe_feedback(self, decision: Decision, slot: int) -> bool:
        """Make the choice's observation from the feedback that waited. False if it has neither."""
        if (decision.decision_id, slot) in self.observed:
            return True
        timely = [row for row in self._given[decision.decision_id, slot].values() if not row.late]
        if timely:
            settled_at = decision.now if self._sums else timely[0].received_at
            self._observe(decision, slot, _total(timely), Source.FEEDBACK, settled_at)
            if not self._sums:
                self._absorbed_feedback += timely
        return bool(timely)

    def _observe(
        self, decision: Decision, slot: int, payoff: float, source: Source, settled_at: float
    ) -> None:
        arm, probability = choices_of(decision)[slot]
        row = ObservationRow(
            decision_id=decision.decision_id,
            slot=slot,
            arm=arm,
            probability=probability,
            payoff=payoff,
            arm_set=decision.arm_set,
            context=decision.context,
            source=source.value,
            decided_at=decision.decided_at,
            settled_at=settled_at,
        )
        self.observed[decision.decision_id, slot] = row
        self._new_observations.append(row)

    def _conflict(self, earlier: FeedbackRow) -> Conflict:
        if self._sums:
            cause = (
                f"feedback_id {earlier.feedback_id!r} already has the payoff {earlier.payoff}; use a new id"
            )
        else:
            cause = (
                f"this choice already has the payoff {earlier.payoff}; to add payoffs up, use aggregate `sum`"
            )
        return Conflict("payoff_conflict", f"payoff: {cause}")


def choices_of(decision: Decision) -> list[tuple[str, float]]:
    """The arm and probability of each slot."""
    choices: list[tuple[str, float]] = orjson.loads(decision.choices)
    return choices


def _is_of_earlier_decision(row: ObservationRow, decided: Mapping[str, Decision]) -> bool:
    """Whether a decision has taken the id of an imported row, or of one whose decision retention removed."""
    decision = decided.get(row.decision_id or "")
    return decision is not None and row.decided_at != decision.decided_at > row.settled_at


def _slot(decision: Decision, arm: str | None) -> int:
    chosen = [chosen_arm for chosen_arm, _ in choices_of(decision)]
    if arm is None and len(chosen) > 1:
        raise Invalid(f"arm: is required, since this decision has {len(chosen)} choices")
    if arm is not None and arm not in chosen:
        raise Invalid(
            f"arm: {arm!r} was not chosen in this decision; it chose {', '.join(map(repr, chosen))}"
        )
    return 0 if arm is None else chosen.index(arm)


def _total(rows: Iterable[FeedbackRow], more: float = 0.0) -> float:
    """Exact, so that a refund cancels its purchase whatever the order and sizes."""
    return math.fsum([more, *(row.payoff for row in rows if not row.late)])
