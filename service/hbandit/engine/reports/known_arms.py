"""The arms that an experiment is known to have, also before any has been observed."""

import asyncio
from collections.abc import Collection

from hbandit.contract.fields import WireArm
from hbandit.engine.offers.arms import from_store
from hbandit.engine.reports.overview import Overview
from hbandit.engine.reports.results import Reading
from hbandit.store import arm_sets, catalogue, decisions, traces
from hbandit.store.database import Database

_OF_CATALOGUE, _DECISIONS = 200, 5


async def known_arms(database: Database, overview: Overview, sought: Collection[str] = ()) -> list[str]:
    """Its own and the results'. Where there are none, or some are `sought`, those on offer lately too."""
    arms: list[WireArm] = list(overview.experiment.arms or ())
    if isinstance(overview.reading, Reading):
        arms += [*(each.arm for each in overview.reading.view.arms), *(overview.reading.weights or ())]
    if sought or not arms:
        async with database.read() as transaction:
            newest = await traces.page(transaction, overview.id, 0, overview.now, 1, newest=True)
            ids = [each.decision_id for each in newest[-_DECISIONS:]]
            found = await decisions.by_ids(transaction, overview.id, ids, briefly=True)
            sets = await arm_sets.first_sets(
                transaction, overview.id, [each.arm_set for each in found.values()]
            )
            arms += await catalogue.page(transaction, overview.id, "", _OF_CATALOGUE)
            arms += await catalogue.by_ids(transaction, overview.id, sought)
        for stored in sets.values():
            arms += (await asyncio.to_thread(from_store, stored)).ids
    return list(dict.fromkeys(arm if isinstance(arm, str) else arm["id"] for arm in arms))
