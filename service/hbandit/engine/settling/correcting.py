"""Correction requests. Each is one transaction, which also writes its entry in the record of changes."""

import logging
from collections.abc import Sequence
from functools import partial

from hbandit.contract.corrections import Correct, Corrected, FinalPayoff
from hbandit.engine.learning.live import LiveModel
from hbandit.engine.learning.models import Models
from hbandit.engine.settling.final_payoffs import set_payoffs
from hbandit.engine.settling.ledger import Ledger
from hbandit.engine.settling.sizing import CORRECTION_SECONDS, whole
from hbandit.engine.settling.voiding import void_stretch
from hbandit.store import awaiting, changes, corrections, decisions, experiments, imports, observations, units
from hbandit.store.database import Database
from hbandit.store.observations import Correction, Source

logger = logging.getLogger(__name__)


class Corrector:
    def __init__(self, database: Database, models: Models) -> None:
        self._database = database
        self._models = models

    async def correct(self, name: str, request: Correct) -> Corrected:
        answer = await self._models.using(name, partial(self._correct, request))
        logger.info("corrected", extra={"experiment": name, "choices": answer["corrected"]})
        self._models.expire(name)
        return answer

    async def _correct(self, request: Correct, model: LiveModel) -> Corrected:
        if request.void is not None:
            head, count = await void_stretch(self._database, model.experiment.id, request.void)
            await self._models.committed(model, head, [])
            return {"corrected": count}
        if request.erase is not None:
            return await self._erase(request.erase.unit, model)
        assert request.payoffs is not None
        return await self._set_payoffs(request.payoffs, model)

    async def _set_payoffs(self, items: Sequence[FinalPayoff], model: LiveModel) -> Corrected:
        ids = {item.decision_id for item in items}
        async with self._database.write(CORRECTION_SECONDS) as transaction:
            experiment, head = await model.lock(transaction)
            briefs = await decisions.by_ids(transaction, experiment.id, ids, briefly=True)
            decided = await whole(transaction, experiment.id, list(briefs.values()), 0)
            ledger = await Ledger.open(transaction, experiment, decided, head, ids)
            count = set_payoffs(ledger, items, experiment.problem.goal)
            await changes.add(
                transaction, experiment.id, head, "correction", {"payoffs": len(items), "corrected": count}
            )
            appended = await ledger.store(transaction)
        await self._models.committed(model, head, appended)
        return {"corrected": count}

    async def _erase(self, unit: str, model: LiveModel) -> Corrected:
        async with self._database.write(CORRECTION_SECONDS) as transaction:
            experiment, head = await model.lock(transaction)
            ids = await units.decision_ids(transaction, experiment.id, unit)
            decided = await decisions.by_ids(transaction, experiment.id, ids, briefly=True)
            ledger = await Ledger.open(transaction, experiment, decided, head)
            rows = await observations.of_unit(transaction, experiment.id, unit)
            rows = await corrections.applied(transaction, experiment.id, rows, head.corrected)
            # Version 0.1 gave no unit to an imported row that filled in a decision.
            rows += [
                row for row in ledger.observed.values() if row.unit is None and row.source == Source.IMPORT
            ]
            voided = sum(row.standing_payoff is not None for row in rows)
            count = voided + ledger.erase_unobserved()
            its_ids = {*ids, *(row.decision_id for row in rows if row.decision_id is not None)}
            count += await imports.erase(transaction, experiment.id, unit, its_ids)
            await units.erase(transaction, experiment.id, unit, ids, [row.position for row in rows])
            if experiment.was_local:
                now = await experiments.now(transaction)
                await awaiting.erase(transaction, experiment.id, head, now, unit=unit, ids=its_ids)
            # The rows are void already. These make the models that learned them be rebuilt.
            relearned = [row.position for row in rows if row.position > head.base]
            await corrections.add(
                transaction,
                experiment.id,
                head,
                dict.fromkeys(relearned, Correction(0, None, None, final=True)),
            )
            head.voided += voided
            await changes.add(
                transaction, experiment.id, head, "correction", {"erase": True, "corrected": count}
            )
            head.erased = max(head.changed, head.corrected)
            appended = await ledger.store(transaction)
        await self._models.committed(model, head, appended)
        return {"corrected": count, "relearned": not head.base}
