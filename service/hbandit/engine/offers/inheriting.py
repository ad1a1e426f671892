"""From the arms that a request names to those on offer, with the features that they inherit."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from hbandit.contract import limits
from hbandit.contract.fields import WireArm
from hbandit.contract.parsing import Check, UnreadArms
from hbandit.engine.experiments.arms import HEAVY_BYTES, MANY_ARMS, canonical
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.offers.arms import Offered, as_sent, merged, offered
from hbandit.engine.offers.mirror import Mirrors
from hbandit.engine.runtime.tasks import Tasks
from hbandit.refusals import Invalid
from hbandit.store import catalogue
from hbandit.store.database import Database

T = TypeVar("T")

# How the canonical JSON of an arm begins if it has features.
_FEATURED = (b'{"features":{', b'{"features":[')


class OwnArms(NamedTuple):
    """An experiment's `arms`, and by id the JSON of those that have features."""

    offered: Offered | None = None
    featured: Mapping[str, bytes] = {}

    @classmethod
    def of(cls, experiment: Experiment) -> "OwnArms":
        if not experiment.arms:
            return cls()
        own = as_sent(experiment.arms)
        own.stands = True
        return cls(own, {arm.id: arm.json for arm in own.known if arm.vector or arm.named})


def inheriting(
    sent: Offered | Collection[str], registered: Mapping[str, bytes], own: OwnArms, *, merges: bool
) -> Offered:
    """An arm inherits from the catalogue or, failing that, from the experiment's arms. Raises `Invalid`.

    `sent` may be bare ids. Unless it `merges`, an arm that has features keeps just those.
    """
    if not isinstance(sent, Offered):
        inherited = _inherited(sent, registered, own)
        return offered([text or canonical(key) for key, text in zip(sent, inherited, strict=True)])
    if not (registered or own.featured or sent.removes):
        return sent
    pairs = zip(sent.known, _inherited(sent.ids, registered, own), strict=True)
    if sent.are_bare or not merges:
        return offered([(arm.is_bare and text) or arm.json for arm, text in pairs])
    return merged([(arm, text or arm.json) for arm, text in pairs])


def _inherited(ids: Collection[str], registered: Mapping[str, bytes], own: OwnArms) -> Iterable[bytes | None]:
    found = map(registered.get, ids)
    if not own.featured:
        return found
    return (
        text if text and text.startswith(_FEATURED) else own.featured.get(arm_id, text)
        for arm_id, text in zip(ids, found, strict=True)
    )


class Offers:
    """Large offers are worked on in a thread."""

    def __init__(self, database: Database, tasks: Tasks) -> None:
        self._database = database
        self.mirrors = Mirrors(database, tasks)
        self._own: WeakKeyDictionary[Experiment, OwnArms] = WeakKeyDictionary()

    async def sent(self, arms: Sequence[WireArm] | UnreadArms, check: Check | None = None) -> Offered:
        """Raises `Invalid`."""
        is_large = arms.size > HEAVY_BYTES // 4 if isinstance(arms, UnreadArms) else len(arms) > MANY_ARMS
        return await asyncio.to_thread(_digested, arms, check) if is_large else as_sent(arms)

    async def own(self, experiment: Experiment) -> OwnArms:
        if (own := self._own.get(experiment)) is None:
            own = self._own[experiment] = await _paced(
                partial(OwnArms.of, experiment), len(experiment.arms or ()) > MANY_ARMS
            )
        return own

    async def on_offer(
        self, experiment: Experiment, sent: Offered | Collection[str] | None, *, merges: bool = True
    ) -> Offered:
        """The arms or the ids that were sent, or the experiment's, or else the whole catalogue.

        Raises `Invalid` or `InvalidInput`.
        """
        own = await self.own(experiment)
        if sent is None and own.offered is not None:
            if not experiment.has_catalogue:
                return await _checked(own.offered)
            # The catalogue is newer than the features that the experiment's own arms have.
            sent = own.offered.ids
        ids = sent.ids if isinstance(sent, Offered) else sent
        registered = self.mirrors.arms(experiment.id) if experiment.has_catalogue else {}
        if registered is None:
            registered = await self._look_up(experiment.id, ids)
        if sent is None or ids is None:
            if not 0 < len(registered) <= limits.ARMS:
                cause = f"the catalogue has over {limits.ARMS:,}" if registered else "the experiment has none"
                raise Invalid(f"arms: is required, since {cause}")
            sent = ids = sorted(registered)
        is_large = len(ids) > MANY_ARMS or (isinstance(sent, Offered) and sent.is_heavy)
        return await _checked(
            await _paced(partial(inheriting, sent, registered, own, merges=merges), is_large)
        )

    async def _look_up(self, experiment_id: int, ids: Collection[str] | None) -> dict[str, bytes]:
        """Those arms; or with None all, or more than an offer can have."""
        known: dict[str, bytes] = {}
        async with self._database.read() as transaction:
            if ids is not None:
                return await catalogue.by_ids(transaction, experiment_id, set(ids))
            while len(known) <= limits.ARMS and (
                more := await catalogue.page(
                    transaction, experiment_id, next(reversed(known), ""), limits.ARMS + 1
                )
            ):
                known |= more
        return known


def _digested(arms: Sequence[WireArm] | UnreadArms, check: Check | None) -> Offered:
    sent = as_sent(arms, check)
    _ = sent.digest
    return sent


async def _checked(arms: Offered) -> Offered:
    if arms.checked is None:
        await _paced(lambda: arms.arms, arms.is_heavy)
    return arms


async def _paced(work: Callable[[], T], is_large: bool) -> T:
    return await asyncio.to_thread(work) if is_large else work()
