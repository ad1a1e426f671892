"""Why a decision was made, also if its select did not ask."""

from typing import Any, NamedTuple

from hbalgo import InvalidInput, Offer
from hbalgo.reasoning import reasoning_of
from hbandit.contract.decisions import DecisionView
from hbandit.engine.experiments.arms import to_arm_set
from hbandit.engine.learning.live import LiveModel
from hbandit.engine.learning.models import Models
from hbandit.engine.reports.history import decision_view
from hbandit.store import observations
from hbandit.store.database import Database
from hbandit.store.experiments import ExperimentRow


class Explained(NamedTuple):
    """`is_hindsight`: the estimates and reasons are today's, since the select kept none."""

    decision: DecisionView
    is_hindsight: bool = False


async def explained(database: Database, models: Models, row: ExperimentRow, decision_id: str) -> Explained:
    decision = await decision_view(database, row, decision_id)
    if decision.estimates or decision.group == "control" or decision.allocation:
        return Explained(decision)

    async def ask(live: LiveModel) -> dict[str, Any]:
        def reasoning() -> dict[str, Any]:
            offer = Offer(to_arm_set(decision.offered), decision.context, decision.scores)
            try:
                live.learner.check_offer(offer)
            except InvalidInput:
                return {}
            return reasoning_of(live.learner, offer, decision.arm)

        await live.freshen()
        return await live.pacer.in_thread(reasoning)

    found = await models.using(row.name, ask)
    return Explained(decision.model_copy(update=found), bool(found))


async def latest_learned(database: Database, experiment_id: int, position: int) -> str | None:
    """The id of the decision of the observation at `position`, unless that was imported."""
    async with database.read() as transaction:
        rows = await observations.briefly_between(transaction, experiment_id, position - 1, position, 1)
    return rows[0].decision_id if rows and rows[0].source != observations.Source.IMPORT else None
