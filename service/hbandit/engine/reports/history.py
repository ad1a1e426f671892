"""What has happened: one decision with its feedback, and the record of changes."""

import orjson

from hbandit.contract.allocations import StoredAllocation
from hbandit.contract.corrections import ChangePage, ChangeView
from hbandit.contract.decisions import DecisionView, StoredChoice, StoredFeedback
from hbandit.contract.fields import moment
from hbandit.engine.deciding.drafts import explanation_of
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.offers import particulars
from hbandit.engine.offers.arms import from_store
from hbandit.engine.settling.accounts import Accounts
from hbandit.refusals import unknown_decision
from hbandit.store import arm_sets, changes, decisions
from hbandit.store.database import Database
from hbandit.store.experiments import ExperimentRow


async def decision_view(database: Database, row: ExperimentRow, decision_id: str) -> DecisionView:
    experiment = Experiment(row)
    async with database.read() as transaction:
        decided = await decisions.by_ids(transaction, experiment.id, [decision_id])
        if (decision := decided.get(decision_id)) is None:
            raise unknown_decision(decision_id)
        accounts = await Accounts.read(transaction, experiment, decided, row.head.corrected)
        sets = await arm_sets.first_sets(transaction, experiment.id, [decision.arm_set])
    choices, feedback = [], []
    for slot, (arm, probability) in enumerate(decision.chosen):
        observed = accounts.observed.get((decision_id, slot))
        choices.append(
            StoredChoice(
                slot=slot,
                arm=arm,
                probability=probability,
                status=accounts.status(decision, slot),
                payoff=observed.standing_payoff if observed else None,
                metrics=orjson.loads((observed and observed.standing_metrics) or "{}"),
                observation_number=observed.position if observed else None,
            )
        )
        feedback += [
            StoredFeedback(
                arm=arm,
                payoff=part.payoff,
                metrics=orjson.loads(part.metrics or "{}"),
                feedback_id=part.feedback_id or None,
                status="late" if part.late else "recorded",
                received_at=moment(part.received_at),
            )
            for part in accounts.feedback_of(decision_id, slot).values()
        ]
    allocation = None
    if decision.allocation is not None:
        allocation = StoredAllocation(**orjson.loads(decision.allocation), payoffs=choices[0].metrics or None)
        choices[0].metrics = {}
    offered = from_store(sets[decision.arm_set])
    offer = particulars.unpack(offered.arms, decision.context)
    return DecisionView(
        decision_id=decision_id,
        arm=choices[0].arm,
        probability=choices[0].probability,
        choices=choices,
        offered=orjson.loads(offered.json),
        context=particulars.context_of(decision.context),
        scores=dict(offer.scores) or None,
        **particulars.ruling_of(decision.context),
        unit=decision.unit,
        group=None if decision.control_share is None else "control" if decision.control else "policy",
        control_share=decision.control_share,
        scorer=decision.scorer,
        allocation=allocation,
        active=decision.active,
        closed=decision.closed or all(accounts.is_final(decision, each.slot) for each in choices),
        decided_at=moment(decision.decided_at),
        closes_at=moment(decision.closes_at),
        feedback=sorted(feedback, key=lambda each: each.received_at),
        **explanation_of(decision.probabilities)[1],
    )


async def change_page(database: Database, experiment_id: int, after: int, limit: int) -> ChangePage:
    async with database.read() as transaction:
        found = await changes.before(transaction, experiment_id, after, limit + 1)
    views = [
        ChangeView.model_validate(
            {"at": moment(each.number / 1e6), "kind": each.kind, "detail": orjson.loads(each.detail)}
        )
        for each in found[:limit]
    ]
    return ChangePage(changes=views, next=str(found[limit - 1].number) if len(found) > limit else None)
