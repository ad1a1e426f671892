"""Catalogues: changing them, and giving a select's bare ids their features."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import orjson

from hbalgo import Offer
from hbandit.contract import limits
from hbandit.contract.catalogue import CataloguePage, ChangeCatalogue
from hbandit.contract.fields import ArmObject, WireArm
from hbandit.engine.deciding.mirror import Mirrors
from hbandit.engine.experiments.arms import MANY_ARMS, canonical, to_arm_set
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.learning.live import LiveModel
from hbandit.engine.learning.models import Models
from hbandit.engine.runtime.tasks import Tasks
from hbandit.refusals import Invalid, NotFound
from hbandit.store import catalogue, changes, experiments
from hbandit.store.database import Database

_CHANGE_SECONDS = 30


class Catalogues:
    def __init__(self, database: Database, models: Models, tasks: Tasks) -> None:
        self._database = database
        self._models = models
        self._mirrors = Mirrors(database, tasks)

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

    async def with_features(
        self, experiment: Experiment, sent: Sequence[WireArm] | None
    ) -> Sequence[WireArm]:
        """The arms that were sent, or the experiment's, or else the whole catalogue. Raises `Invalid`.

        Bare ids get their features from the catalogue or, failing that, from the experiment's arms.
        """
        arms = await self._from_catalogue(experiment, sent) if experiment.has_catalogue else sent
        if arms is None:
            return experiment.arms or ()
        return (
            experiment.with_features(arms)
            if len(arms) <= MANY_ARMS
            else await asyncio.to_thread(experiment.with_features, arms)
        )

    async def _from_catalogue(
        self, experiment: Experiment, sent: Sequence[WireArm] | None
    ) -> Sequence[WireArm]:
        known = self._mirrors.arms(experiment.id)
        # The catalogue is newer than the features that the experiment's own arms have.
        arms = sent or [arm if isinstance(arm, str) else arm["id"] for arm in experiment.arms or ()]
        if not arms:
            known = await self._whole(experiment.id) if known is None else known
            if len(known) > limits.ARMS:
                raise Invalid(f"arms: is required, since the catalogue has over {limits.ARMS:,}")
            arms = sorted(known)
        elif known is None:
            async with self._database.read() as transaction:
                known = await catalogue.by_ids(
                    transaction, experiment.id, {key for arm in arms if (key := _bare_id(arm))}
                )
        return (
            _featured(arms, known)
            if len(arms) <= MANY_ARMS
            else await asyncio.to_thread(_featured, arms, known)
        )

    async def _whole(self, experiment_id: int) -> dict[str, bytes]:
        """Or more than an offer can have."""
        known: dict[str, bytes] = {}
        async with self._database.read() as transaction:
            while len(known) <= limits.ARMS and (
                more := await catalogue.page(
                    transaction, experiment_id, next(reversed(known), ""), limits.ARMS + 1
                )
            ):
                known |= more
        return known


def _checked_changes(experiment: Experiment, request: ChangeCatalogue) -> dict[str, bytes | None]:
    if request.put and not experiment.allocates:
        experiment.blank_policy.check_offer(Offer(to_arm_set(request.put)))
    arms: dict[str, bytes | None] = {arm["id"]: canonical(arm) for arm in request.put}
    if both := arms.keys() & request.delete:
        raise Invalid(f"delete: {min(both)!r} is also in `put`; leave it out of one")
    return arms | dict.fromkeys(request.delete)


def _bare_id(arm: WireArm) -> str | None:
    return arm if isinstance(arm, str) else arm["id"] if arm.get("features") is None else None


def _featured(arms: Iterable[WireArm], known: Mapping[str, bytes]) -> list[WireArm]:
    return [orjson.loads(found) if (found := known.get(_bare_id(arm) or "")) else arm for arm in arms]
