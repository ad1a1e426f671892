"""Looking up one decision, with its feedback."""

import orjson

from hbandit.contract.decisions import ChoiceStatus, DecisionView, StoredChoice, StoredFeedback
from hbandit.contract.fields import moment
from hbandit.engine.experiments.arms import from_stored
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.settling.ledger import Ledger, choices_of
from hbandit.refusals import unknown_decision
from hbandit.store import arm_sets, decisions
from hbandit.store.database import Database
from hbandit.store.decisions import Decision
from hbandit.store.observations import ObservationRow, Source


def observed_status(row: ObservationRow) -> ChoiceStatus:
    return "defaulted" if row.source == Source.DEFAULT else "observed"


def unobserved_status(decision: Decision) -> ChoiceStatus:
    if not decision.closed:
        return "pending"
    return "expired" if decision.active else "inactive"


async def decision_view(database: Database, experiment: Experiment, decision_id: str) -> DecisionView:
    async with database.read() as transaction:
        decided = await decisions.by_ids(transaction, experiment.id, [decision_id])
        if (decision := decided.get(decision_id)) is None:
            raise unknown_decision(decision_id)
        ledger = await Ledger.read(transaction, experiment, decided)
        sets = await arm_sets.by_digests(transaction, experiment.id, [decision.arm_set])
    choices, feedback = [], []
    for slot, (arm, probability) in enumerate(choices_of(decision)):
        observed = ledger.observed.get((decision_id, slot))
        choices.append(
            StoredChoice(
                slot=slot,
                arm=arm,
                probability=probability,
                status=observed_status(observed) if observed else unobserved_status(decision),
                payoff=observed.payoff if observed else None,
                observation_number=observed.position if observed else None,
            )
        )
        feedback += [
            StoredFeedback(
                arm=arm,
                payoff=row.payoff,
                feedback_id=row.feedback_id or None,
                status="late" if row.late else "recorded",
                received_at=moment(row.received_at),
            )
            for row in ledger.feedback_of(decision_id, slot).values()
        ]
    return DecisionView(
        decision_id=decision_id,
        arm=choices[0].arm,
        probability=choices[0].probability,
        choices=choices,
        offered=from_stored(sets[decision.arm_set]),
        context=orjson.loads(decision.context or "{}"),
        active=decision.active,
        closed=decision.closed,
        decided_at=moment(decision.decided_at),
        closes_at=moment(decision.closes_at),
        feedback=sorted(feedback, key=lambda each: each.received_at),
    )
