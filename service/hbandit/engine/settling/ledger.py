"""The rules that turn feedback, activations, due choices and corrections into changes of the log."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any, Self

from hbalgo import InvalidInput
from hbandit.contract import limits
from hbandit.contract.decisions import Feedback, Outcome
from hbandit.contract.personalizer import EventFeedback
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.experiments.parts import Amount, check_total, total
from hbandit.engine.rules.charges import Charges
from hbandit.engine.settling.accounts import Accounts, ChoiceKey, held_by
from hbandit.engine.silence.pace import note_report
from hbandit.engine.silence.timing import Timing
from hbandit.ids import RETRY_MARK
from hbandit.refusals import Conflict, Invalid, unknown_decision
from hbandit.store import corrections, decisions, experiments, feedback, observations
from hbandit.store.database import Transaction
from hbandit.store.decisions import Decision
from hbandit.store.experiments import Head
from hbandit.store.feedback import FeedbackRow
from hbandit.store.observations import Correction, ObservationRow, Source
from hbandit.store.schedule import Schedule


class Ledger(Accounts):
    """Open it under the experiment's lock, change it, and `store` it in the same transaction.

    A method that refuses changes nothing. Its observations need no check by the policy: the offer was
    checked when it was made, and the payoff is bounded.
    """

    _head: Head
    _schedule: Schedule

    @classmethod
    async def open(
        cls,
        transaction: Transaction,
        experiment: Experiment,
        decided: Mapping[str, Decision],
        head: Head,
        other_ids: Collection[str] = (),
    ) -> Self:
        self = await cls.read(transaction, experiment, decided, head.corrected, other_ids)
        self._head, self._schedule = head, Schedule.load(head.schedule)
        return self

    def __init__(self, *accounts: Any) -> None:
        super().__init__(*accounts)
        self._aggregate = self._experiment.feedback.aggregate
        self._new_feedback: list[FeedbackRow] = []
        self._new_observations: dict[ChoiceKey, ObservationRow] = {}
        self._new_corrections: dict[int, Correction] = {}
        self._activated: list[str] = []
        self._closed: list[str] = []
        self._has_reports = False
        self._charges = Charges(self._experiment)

    @cached_property
    def _timing(self) -> Timing:
        return Timing(self._experiment, self._schedule.habits, self._schedule.expects_zeros)

    def can_take(self, decision_id: str, request: Feedback) -> bool:
        """Whether it would be learned as new feedback."""
        decision = self._decision(decision_id)
        key = decision_id, slot_of([chosen for chosen, _ in decision.chosen], request.arm)
        room = limits.FEEDBACK_PER_CHOICE if self._adds(self._id_of(request)) else 1
        return len(self._earlier(key)) < room and self._timeliness(decision, key) != "late"

    def record(self, decision_id: str, request: Feedback) -> Outcome:
        try:
            return self._record(decision_id, request)
        except InvalidInput as error:
            raise Invalid(str(error)) from None

    def _record(self, decision_id: str, request: Feedback) -> Outcome:
        decision, kind = self._decision(decision_id), self._experiment.kind
        amount = kind.amount_of(request, decision)
        key = decision_id, slot_of([arm for arm, _ in decision.chosen], request.arm)
        feedback_id, earlier = self._id_of(request), self._earlier(key)
        # Before the test for lateness: a retry of what was recorded is not late.
        if (same := self._repeated(earlier, feedback_id, amount)) is not None:
            if kind.is_repeat(same, amount):
                return "late" if same.late else "duplicate"
            if not self.is_final(decision, key[1]):
                raise self._conflict(same, feedback_id)
            # Kept like all else that is late, under an id that its retries share.
            if (feedback_id := f"{RETRY_MARK}{feedback_id}={amount.payoff!r}") in earlier:
                return "late"
        if key in self.observed and self.observed[key].source == Source.ERASED:
            return "late"
        if len(earlier) >= limits.FEEDBACK_PER_CHOICE:
            raise Invalid(
                f"feedback_id: a choice takes at most {limits.FEEDBACK_PER_CHOICE} parts; add them up first"
            )
        outcome = self._timeliness(decision, key)
        part = FeedbackRow(*key, feedback_id, amount.payoff, outcome == "late", decision.now, amount.metrics)
        kind.check_parts([*earlier.values(), part], self._experiment.definition["goal"])
        if earlier:
            check_total([*earlier.values(), part])
        if self._experiment.is_swept and not part.late:
            if isinstance(request, EventFeedback) and not self._schedule.expects_zeros:
                self._schedule.expects_zeros = True
                self._schedule.start_over(decision.now)
            note_report(self._schedule, self._head, self._timing, decision)
            self._has_reports = True
        if same is None and not decision.control:
            self._charges.add(
                part.metrics, decision.decided_at, decision.now - decision.decided_at, is_first=not earlier
            )
        self._keep(decision, part._replace(received_at=self._head.stamp(decision.now)))
        return outcome

    def _id_of(self, request: Feedback) -> str:
        """The id that it is stored under. One that only marks retries is needed under `sum` alone."""
        given = request.feedback_id
        if given is None and self._aggregate == "sum":
            raise Invalid("feedback_id: is required under `sum`, so that a retry is not added twice")
        return "" if given is None or (self._aggregate != "sum" and given.startswith(RETRY_MARK)) else given

    def _adds(self, feedback_id: str) -> bool:
        return bool(feedback_id) and self._aggregate != "first"

    def _earlier(self, key: ChoiceKey) -> Mapping[str, FeedbackRow]:
        """A choice's feedback, with the payoff that an import gave it."""
        row, parts = self.observed.get(key), self.feedback_of(*key)
        return {"": held_by(row), **parts} if row is not None and row.source == Source.IMPORT else parts

    def _repeated(
        self, earlier: Mapping[str, FeedbackRow], feedback_id: str, amount: Amount
    ) -> FeedbackRow | None:
        """The report that this one sends again, or contradicts."""
        if feedback_id in earlier or self._adds(feedback_id):
            return earlier.get(feedback_id)
        is_repeat = self._experiment.kind.is_repeat
        return min(
            earlier.values(), key=lambda part: (not is_repeat(part, amount), part.received_at), default=None
        )

    def _timeliness(self, decision: Decision, key: ChoiceKey) -> Outcome:
        if self._is_fixed(decision, key[1]):
            return "late"
        if not (decision.closed or decision.ended):
            return "recorded"
        return "revised" if self.is_revisable(decision) else "late"

    def _is_fixed(self, decision: Decision, slot: int) -> bool:
        """Whether neither feedback nor a change of rules can alter the choice."""
        row = self.observed.get((decision.decision_id, slot))
        # A row that is not yet stored has no position.
        is_past = row is not None and (row.source == Source.IMPORT or 0 < row.position <= self._head.base)
        return is_past or self.is_final(decision, slot)

    def _keep(self, decision: Decision, part: FeedbackRow) -> None:
        key = part.decision_id, part.slot
        earlier = self.feedback_of(*key)
        is_plain = not (earlier or part.feedback_id or part.late or key in self.observed)
        if is_plain and decision.active and self._is_learned_now(decision):
            self._observe(decision, part.slot, total([part]), Source.FEEDBACK, part.received_at)
            return
        # What the observation alone has held needs a row of its own, once it has company.
        self._new_feedback += [part] if self._given[key] else [*earlier.values(), part]
        self._given[key] = {**earlier, part.feedback_id: part}
        if not part.late:
            self._settle(decision, part.slot)

    def activate(self, decision_id: str) -> Outcome:
        decision = self._decision(decision_id)
        if decision.active:
            return "duplicate"
        if decision.closed or decision.ended:
            return "late"
        decision = self._decisions[decision_id] = decision._replace(active=True)
        self._activated.append(decision_id)
        self.settle(decision)
        return "recorded"

    def close(self, decision: Decision, most_observations: int) -> bool:
        """As `settle`. A decision that is not done stays open."""
        if not self.settle(decision._replace(closed=True), most_observations):
            return False
        self._closed.append(decision.decision_id)
        if self._experiment.is_swept and decision.decided_at > self._schedule.due_through:
            self._head.look_by(decision.now)
        return True

    def settle(self, decision: Decision, most_observations: int = limits.COUNT, anew: bool = False) -> bool:
        """Make each choice's observation what the rules say. With `anew`, also one that it has already.

        False if that takes more observations than allowed. The next call then goes on.
        """
        enough = len(self._new_observations) + most_observations
        for slot in range(len(decision.chosen)):
            is_observed = (decision.decision_id, slot) in self.observed
            if not is_observed and len(self._new_observations) == enough:
                return False
            if anew or not is_observed:
                self._settle(decision, slot)
        return True

    def _settle(self, decision: Decision, slot: int) -> None:
        if not decision.active or self._is_fixed(decision, slot):
            return
        key = decision.decision_id, slot
        timely = [part for part in self.feedback_of(*key).values() if not part.late]
        timely.sort(key=lambda part: part.received_at)
        amount = total(timely[:1] if self._aggregate == "first" else timely) if timely else None
        payoff, metrics = amount or (self._timing.counted_as, None)
        if (row := self.observed.get(key)) is not None:
            if (row.standing_payoff, row.standing_metrics, row.is_silence) != (payoff, metrics, not timely):
                self._correct(key, payoff, metrics, final=False, silent=not timely)
        elif amount is not None:
            if self._is_learned_now(decision):
                settled_at = max(decision.now, timely[-1].received_at)
                self._observe(decision, slot, amount, Source.FEEDBACK, settled_at)
        elif payoff is not None and self._silence_counts(decision):
            self._observe(decision, slot, Amount(payoff), Source.DEFAULT, decision.now)

    def _is_learned_now(self, decision: Decision) -> bool:
        """Of feedback for the decision."""
        return self._timing.on_arrival or decision.closed or decision.decided_at <= self._schedule.due_through

    def _silence_counts(self, decision: Decision) -> bool:
        if decision.closed and self._timing.meaning == "named":
            return True
        time = decision.decided_at
        return time <= self._schedule.due_through and self._schedule.outage_at(time) is None

    def standing_metrics(self, key: ChoiceKey) -> str | None:
        """Those of the choice's observation or, if it has none, of the feedback that waits."""
        row = self.observed.get(key)
        return total(self._given[key].values()).metrics if row is None else row.standing_metrics

    def set_payoff(self, key: ChoiceKey, payoff: float | None, metrics: str | None) -> bool:
        """Make a payoff final, or with None void it. False if that is what stood already."""
        if (row := self.observed.get(key)) is None:
            decision = self._decision(key[0])
            if payoff is None and self.is_final(decision, key[1]):
                return False
            if payoff is None and not decision.control:
                self._charges.add(metrics, decision.decided_at, sign=-1)
            source = Source.VOID if payoff is None else Source.CORRECTION
            self._observe(decision, key[1], Amount(payoff or 0.0, metrics), source, decision.now)
            return True
        differs = (row.standing_payoff, row.standing_metrics) != (payoff, metrics)
        if row.source == Source.ERASED or (row.final and not differs):
            return False
        if row.position <= self._head.base:
            raise Conflict("too_old", f"decision_id: retention has made {key[0]!r} impossible to learn again")
        if not (row.control or row.source == Source.IMPORT):
            self._charges.add(metrics, row.decided_at, sign=(row.standing_payoff is None) - (payoff is None))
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

    async def store(self, transaction: Transaction) -> list[ObservationRow]:
        """Write the changes, advance and store the head, and return the observations that were appended."""
        experiment_id, head = self._experiment.id, self._head
        await feedback.insert(transaction, experiment_id, self._new_feedback)
        await decisions.activate(transaction, experiment_id, self._activated)
        await decisions.close(transaction, experiment_id, self._closed)
        await observations.release_ids(transaction, experiment_id, self._namesakes)
        await corrections.add(transaction, experiment_id, head, self._new_corrections)
        appended = await observations.append(
            transaction, experiment_id, head, list(self._new_observations.values())
        )
        await self._charges.store(transaction)
        if self._has_reports:
            head.schedule = self._schedule.dump()
        await experiments.move_head(transaction, experiment_id, head)
        return appended

    def _decision(self, decision_id: str) -> Decision:
        if decision_id not in self._decisions:
            raise unknown_decision(decision_id)
        return self._decisions[decision_id]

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

    def _correct(
        self, key: ChoiceKey, payoff: float | None, metrics: str | None, *, final: bool, silent: bool = False
    ) -> None:
        row = self.observed[key]
        if key in self._new_observations:
            assert payoff is not None
            source = Source.FEEDBACK.value if row.source == Source.DEFAULT else row.source
            settled_at = max(row.settled_at, self._head.last_feedback_at or 0.0)
            self.observed[key] = self._new_observations[key] = row._replace(
                payoff=payoff, metrics=metrics, source=source, settled_at=settled_at
            )
            return
        self._head.voided += (payoff is None) - (row.standing_payoff is None)
        correction = self._new_corrections[row.position] = Correction(0, payoff, metrics, final, silent)
        self.observed[key] = row._replace(correction=correction)

    def _conflict(self, earlier: FeedbackRow, feedback_id: str) -> Conflict:
        if self._adds(feedback_id):
            cause = f"feedback_id {feedback_id!r} already has the payoff {earlier.payoff}; use a new id"
        else:
            remedy = "use aggregate `auto`" if self._aggregate == "first" else "give each a `feedback_id`"
            cause = (
                f"this choice already has the payoff {earlier.payoff}; to replace it, send a correction, "
                f"and to add payoffs up, {remedy}"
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
