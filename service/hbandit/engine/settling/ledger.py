"""The rules that turn feedback, activations, ended windows and corrections into changes of the log."""

from typing import Any

from hbandit.contract import limits
from hbandit.contract.decisions import Feedback, Outcome
from hbandit.engine.settling.accounts import Accounts, ChoiceKey
from hbandit.engine.settling.parts import Amount, amount_of, check_total, total
from hbandit.refusals import Conflict, Invalid, unknown_decision
from hbandit.store import corrections, decisions, experiments, feedback, observations
from hbandit.store.database import Transaction
from hbandit.store.decisions import Decision
from hbandit.store.experiments import Head
from hbandit.store.feedback import FeedbackRow
from hbandit.store.observations import Correction, ObservationRow, Source


class Ledger(Accounts):
    """Read it under the experiment's lock, change it, and `store` it in the same transaction.

    A method that refuses changes nothing. Its observations need no check by the policy: the offer was
    checked when it was made, and the payoff is bounded.
    """

    def __init__(self, *accounts: Any) -> None:
        super().__init__(*accounts)
        self._new_feedback: list[FeedbackRow] = []
        self._absorbed_feedback: list[FeedbackRow] = []
        self._new_observations: dict[ChoiceKey, ObservationRow] = {}
        self._new_corrections: dict[int, Correction] = {}
        self._activated: list[str] = []
        self._closed: list[str] = []
        # What to add to the head's counts.
        self._added = Head()
        self._fed_at: float | None = None

    def can_take(self, decision_id: str, arm: str | None, base: int) -> bool:
        """Whether new feedback would be learned."""
        decision = self._decision(decision_id)
        key = decision_id, slot_of([chosen for chosen, _ in decision.chosen], arm)
        has_room = len(self.feedback_of(*key)) < (limits.FEEDBACK_PER_CHOICE if self._sums else 1)
        return (
            has_room
            and not self.is_final(decision, key[1])
            and self._timeliness(decision, key, base) != "late"
        )

    def record(self, decision_id: str, request: Feedback, base: int) -> Outcome:
        """`base` is the position up to which the log can no longer be revised."""
        decision = self._decision(decision_id)
        amount = amount_of(request, decision)
        key = decision.decision_id, slot_of([arm for arm, _ in decision.chosen], request.arm)
        if self._sums and request.feedback_id is None:
            raise Invalid("feedback_id: is required under `sum`, so that a retry is not added twice")
        feedback_id = request.feedback_id if self._sums and request.feedback_id else ""
        earlier = self.feedback_of(*key)
        is_final = self.is_final(decision, key[1])
        # Before the test for lateness: a retry of what was recorded is not late.
        if (same := earlier.get(feedback_id)) is not None:
            differs = same.payoff != amount.payoff or (
                self._experiment.allocates and same.metrics != amount.metrics
            )
            if differs and not is_final:
                raise self._conflict(same)
            return "late" if same.late or differs else "duplicate"
        if key in self.observed and self.observed[key].source == Source.ERASED:
            return "late"
        outcome = "late" if is_final else self._timeliness(decision, key, base)
        late = outcome == "late"
        if len(earlier) >= limits.FEEDBACK_PER_CHOICE:
            raise Invalid(
                f"feedback_id: a choice takes at most {limits.FEEDBACK_PER_CHOICE} parts; add them up first"
            )
        part = FeedbackRow(*key, feedback_id, amount.payoff, late, decision.now, amount.metrics)
        if earlier:
            check_total([*earlier.values(), part], self._experiment.allocates)
        self._fed_at = decision.now
        self._added.late_feedback += late and not is_final
        if not late and decision.closed:
            self._added.unanswered_choices -= all(each.late for each in earlier.values())
        is_learned_now = not late and decision.active and (self._experiment.learns_at_once or decision.closed)
        if is_learned_now and not self._sums and key not in self.observed:
            self._observe(decision, key[1], amount, Source.FEEDBACK, decision.now)
            return outcome
        self._given[key][feedback_id] = part
        self._new_feedback.append(part)
        if not late and key in self.observed:
            self._correct(key, *total(self._given[key].values()), final=False)
        elif is_learned_now:
            self._observe_feedback(decision, key[1])
        return outcome

    def _timeliness(self, decision: Decision, key: ChoiceKey, base: int) -> Outcome:
        row = self.observed.get(key)
        if not (decision.closed or decision.due or row):
            return "recorded"
        # A row that is not yet stored has no position.
        is_fixed = row is not None and (row.source == Source.IMPORT or 0 < row.position <= base)
        return "revised" if self.is_revisable(decision) and not is_fixed else "late"

    def activate(self, decision_id: str) -> Outcome:
        decision = self._decision(decision_id)
        if decision.active:
            return "duplicate"
        if decision.closed or decision.due:
            return "late"
        self._decisions[decision_id] = decision._replace(active=True)
        self._activated.append(decision_id)
        if self._experiment.learns_at_once:
            for slot in self._open_slots(decision):
                self._observe_feedback(decision, slot)
        return "recorded"

    def close(self, decision: Decision, most_observations: int) -> bool:
        """False if it needs more observations than that. It then stays open, and the next call goes on."""
        slots = self._open_slots(decision) if decision.active else []
        enough = len(self._new_observations) + most_observations
        default = self._experiment.feedback.default_payoff
        for slot in slots:
            if (decision.decision_id, slot) not in self.observed and len(self._new_observations) == enough:
                return False
            if not self._observe_feedback(decision, slot) and default is not None:
                self._observe(decision, slot, Amount(default), Source.DEFAULT, decision.now)
        self._closed.append(decision.decision_id)
        self._added.closed_choices += len(slots)
        self._added.unanswered_choices += sum(self.status(decision, slot) != "observed" for slot in slots)
        return True

    def standing_metrics(self, key: ChoiceKey) -> str | None:
        """Those of the choice's observation or, if it has none, of the feedback that waits."""
        row = self.observed.get(key)
        return total(self._given[key].values()).metrics if row is None else row.standing_metrics

    def set_payoff(self, key: ChoiceKey, payoff: float | None, metrics: str | None, base: int) -> bool:
        """Make a payoff final, or with None void it. False if that is what stood already."""
        if (row := self.observed.get(key)) is None:
            decision = self._decision(key[0])
            if payoff is None and self.is_final(decision, key[1]):
                return False
            source = Source.VOID if payoff is None else Source.CORRECTION
            self._observe(decision, key[1], Amount(payoff or 0.0, metrics), source, decision.now)
            return True
        differs = (row.standing_payoff, row.standing_metrics) != (payoff, metrics)
        if row.source == Source.ERASED or (row.final and not differs):
            return False
        if row.position <= base:
            raise Conflict("too_old", f"decision_id: retention has made {key[0]!r} impossible to learn again")
        self._correct(key, payoff, metrics, final=True)
        return differs

    def erase_unobserved(self) -> int:
        """Give each choice that has no observation a blank one, which closes it. Returns how many changed."""
        count = 0
        for decision in self._decisions.values():
            for slot in range(len(decision.chosen)):
                if (decision.decision_id, slot) not in self.observed:
                    count += not self.is_final(decision, slot)
                    self._observe(
                        decision._replace(unit=None, context=None),
                        slot,
                        Amount(0.0),
                        Source.ERASED,
                        decision.now,
                    )
        return count

    async def store(self, transaction: Transaction, head: Head) -> list[ObservationRow]:
        """Write the changes, advance and store `head`, and return the observations that were appended."""
        experiment_id = self._experiment.id
        await feedback.insert(transaction, experiment_id, self._new_feedback)
        await feedback.forget(transaction, experiment_id, self._absorbed_feedback)
        await decisions.activate(transaction, experiment_id, self._activated)
        await decisions.close(transaction, experiment_id, self._closed)
        await observations.release_ids(transaction, experiment_id, self._namesakes)
        await corrections.add(transaction, experiment_id, head, self._new_corrections)
        appended = await observations.append(
            transaction, experiment_id, head, list(self._new_observations.values())
        )
        head.late_feedback += self._added.late_feedback
        head.closed_choices += self._added.closed_choices
        head.unanswered_choices += self._added.unanswered_choices
        head.voided += self._added.voided
        await experiments.move_head(transaction, experiment_id, head, self._fed_at)
        return appended

    def _decision(self, decision_id: str) -> Decision:
        if decision_id not in self._decisions:
            raise unknown_decision(decision_id)
        return self._decisions[decision_id]

    def _open_slots(self, decision: Decision) -> list[int]:
        return [slot for slot in range(len(decision.chosen)) if not self.is_final(decision, slot)]

    def _observe_feedback(self, decision: Decision, slot: int) -> bool:
        """Make the choice's observation from the feedback that waited. False if it has neither."""
        if (decision.decision_id, slot) in self.observed:
            return True
        timely = [row for row in self._given[decision.decision_id, slot].values() if not row.late]
        if timely:
            settled_at = decision.now if self._sums else timely[0].received_at
            self._observe(decision, slot, total(timely), Source.FEEDBACK, settled_at)
            if not self._sums:
                self._absorbed_feedback += timely
        return bool(timely)

    def _observe(
        self, decision: Decision, slot: int, amount: Amount, source: Source, settled_at: float
    ) -> None:
        arm, probability = decision.chosen[slot]
        key = decision.decision_id, slot
        self.observed[key] = self._new_observations[key] = ObservationRow(
            decision_id=decision.decision_id,
            slot=slot,
            arm=arm,
            probability=probability,
            payoff=amount.payoff,
            arm_set=decision.arm_set,
            context=decision.context,
            source=source.value,
            decided_at=decision.decided_at,
            settled_at=settled_at,
            unit=decision.unit,
            control=decision.control,
            control_share=decision.control_share,
            allocation=decision.allocation,
            metrics=amount.metrics,
        )

    def _correct(self, key: ChoiceKey, payoff: float | None, metrics: str | None, *, final: bool) -> None:
        row = self.observed[key]
        if key in self._new_observations:
            assert payoff is not None
            self.observed[key] = self._new_observations[key] = row._replace(payoff=payoff, metrics=metrics)
            return
        self._added.voided += (payoff is None) - (row.standing_payoff is None)
        correction = self._new_corrections[row.position] = Correction(0, payoff, metrics, final)
        self.observed[key] = row._replace(correction=correction)

    def _conflict(self, earlier: FeedbackRow) -> Conflict:
        if self._sums:
            cause = (
                f"feedback_id {earlier.feedback_id!r} already has the payoff {earlier.payoff}; use a new id"
            )
        else:
            cause = (
                f"this choice already has the payoff {earlier.payoff}; to replace it, send a correction, "
                "and to add payoffs up, use aggregate `sum`"
            )
        return Conflict("payoff_conflict", f"payoff: {cause}")


def slot_of(chosen: list[str], arm: str | None) -> int:
    """The place of `arm` among a decision's chosen arms. It may be left out if there is only one."""
    if arm is None and len(chosen) > 1:
        raise Invalid(f"arm: is required, since this decision has {len(chosen)} choices")
    if arm is not None and arm not in chosen:
        raise Invalid(
            f"arm: {arm!r} was not chosen in this decision; it chose {', '.join(map(repr, chosen))}"
        )
    return 0 if arm is None else chosen.index(arm)
