"""Reading and changing catalogues."""

import asyncio
from functools import partial

import orjson

from hbalgo import Offer
from hbandit.contract import limits
from hbandit.contract.catalogue import CataloguePage, ChangeCatalogue
from hbandit.contract.fields import ArmObject
from hbandit.engine.experiments.arms import canonical, to_arm_set
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.learning.live import LiveModel
from hbandit.engine.learning.models import Models
from hbandit.engine.offers.mirror import Mirrors
from hbandit.refusals import Invalid, NotFound
from hbandit.store import catalogue, changes, experiments
from hbandit.store.database import Database

_CHANGE_SECONDS = 30


class Catalogues:
    def __init__(self, database: Database, models: Models, mirrors: Mirrors) -> None:
        self._database = database
        self._models = models
        self._mirrors = mirrors

    async def change(self, name: str, request: ChangeCatalogue) -> int:
        """Returns the catalogue's new size."""
        return await self._models.using(name, partial(self._change, request))

    async def _change(self, request: ChangeCatalogue, model: LiveModel) -> int:
        arms = await asyncio.to_thread(_checked_changes, model.experiment, request)
        async with self._database.write(_CHANGE_SECONDS) as transaction:
            experiment, head = await model.lock(transaction)
            size = (await catalogue.change(transaction, experiment.id, arms)).size
            if size > limits.CATALOGUE:
                raise Invalid(f"put: a catalogue holds at most {limits.CATALOGUE:,} arms; delete some first")
            if not experiment.has_catalogue:
                await changes.add(transaction, experiment.id, head, "patch", {"catalogue": True})
                await experiments.move_head(transaction, experiment.id, head)
                await experiments.change(
                    transaction,
                    experiment.id,
                    changed=canonical(experiment.changed | {"catalogue": True}).decode(),
                )
        self._mirrors.expire(experiment.id)
        return size

    async def get(self, experiment_id: int, arm_id: str) -> ArmObject:
        async with self._database.read() as transaction:
            found = await catalogue.by_ids(transaction, experiment_id, [arm_id])
        if not found:
            raise NotFound("unknown_arm", f"id: the catalogue has no arm {arm_id!r}; add it with PUT")
        arm: ArmObject = orjson.loads(found[arm_id])
        return arm

    async def page(self, experiment_id: int, after: str, limit: int) -> CataloguePage:
        async with self._database.read() as transaction:
            found = await catalogue.page(transaction, experiment_id, after, limit)
            last = next(reversed(found), None)
            has_more = last is not None and await catalogue.page(transaction, experiment_id, last, 1)
            size = (await catalogue.head(transaction, experiment_id)).size
        return CataloguePage(
            arms=list(map(orjson.loads, found.values())), size=size, next=last if has_more else None
        )


def _checked_changes(experiment: Experiment, request: ChangeCatalogue) -> dict[str, bytes | None]:
    if request.put and experiment.kind.has_offers:
        experiment.blank_policy.check_offer(Offer(to_arm_set(request.put)))
    arms: dict[str, bytes | None] = {arm["id"]: canonical(arm) for arm in request.put}
    if both := arms.keys() & request.delete:
        raise Invalid(f"delete: {min(both)!r} is also in `put`; leave it out of one")
    return arms | dict.fromkeys(request.delete)
