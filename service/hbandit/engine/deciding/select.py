"""Select and allocate: draw from the live model, take no experiment lock, and answer after the commit."""

from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import partial
from time import monotonic
from typing import Any, Protocol
from weakref import WeakKeyDictionary

import numpy as np

from hbalgo import InvalidInput
from hbandit.contract import limits
from hbandit.contract.allocations import Allocate, Allocation
from hbandit.contract.decisions import Activate, Select, Selection
from hbandit.contract.parsing import UnreadArms
from hbandit.engine.deciding import allocating, drawing
from hbandit.engine.deciding.decision_writer import DecisionWriter, Outdated
from hbandit.engine.deciding.drafts import Draft, Ruled, stored_selection
from hbandit.engine.deciding.repeats import UsedUp
from hbandit.engine.deciding.units import Reused
from hbandit.engine.experiments.arms import HEAVY_BYTES, MANY_ARMS
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.experiments.kinds import ALLOCATING, CHOOSING, Kind
from hbandit.engine.learning.live import LiveModel
from hbandit.engine.learning.models import Models
from hbandit.engine.offers.arms import Offered
from hbandit.engine.offers.inheriting import Offers
from hbandit.engine.rules.stewards import Stewards
from hbandit.engine.runtime.company import Company
from hbandit.engine.runtime.pacer import Pacer
from hbandit.refusals import DatabaseUnavailable, Invalid, NotFound, Refusal, Unavailable
from hbandit.store import decisions
from hbandit.store.database import Database

Request = Select | Allocate
# A request, its fingerprint, and its arms or why it has none.
_Prepared = tuple[Request, int | None, Offered | Invalid]

_SLICE_BYTES = 4 * 2**20
_COMPANY = 64
_ARM_BYTES, _SENT_ARM_BYTES = 1000, 8


class _Drafting(Protocol):
    """The module that makes drafts for one kind of request."""

    def fingerprint_of(self, sent_arms_digest: bytes, request: Any) -> int: ...
    def is_heavy(self, request: Any, arms: Offered) -> bool: ...
    def draft_of(
        self,
        model: LiveModel,
        experiment: Experiment,
        request: Any,
        fingerprint: int,
        arms: Offered,
        unseeded: np.random.Generator,
    ) -> Draft: ...


_DRAFTING: dict[Kind, _Drafting] = {CHOOSING: drawing, ALLOCATING: allocating}


def _unit_of(request: Request) -> tuple[str, str | None]:
    return request.experiment, getattr(request, "unit", None)


class Selector:
    def __init__(
        self,
        database: Database,
        models: Models,
        offers: Offers,
        stewards: Stewards,
        writer: DecisionWriter,
        activate: Callable[[Sequence[Activate]], Awaitable[Sequence[object]]],
    ) -> None:
        self._database = database
        self._models = models
        self._offers = offers
        self._stewards = stewards
        self._writer = writer
        self._activate = activate
        # A company enters the writer's queue whole, so it must be small beside that.
        self._company = Company(self._select_slice, min(_COMPANY, writer.depth // 16))
        # For the models whose policy publishes, so that choosing never waits for learning.
        self._pacers: WeakKeyDictionary[LiveModel, Pacer] = WeakKeyDictionary()
        # Seeded by the operating system, so that replicas never repeat each other's draws.
        self._unseeded = np.random.default_rng()

    async def select(self, request: Request) -> Selection:
        # A long list of arms is slow to read, and nobody should wait for that.
        sent: Any = request.arms or getattr(request, "scores", None) or ()
        is_short = sent.size < HEAVY_BYTES // 4 if isinstance(sent, UnreadArms) else len(sent) < MANY_ARMS
        joins = is_short and isinstance(request, Select)
        result = await self._company.serve(request.experiment if joins else None, request)
        if isinstance(result, Refusal):
            raise result
        return result

    async def allocate(self, request: Allocate) -> Allocation:
        selection = await self.select(request)
        return {"decision_id": selection["decision_id"], "weights": selection["probabilities"]}

    async def select_many(self, requests: Sequence[Select]) -> list[Selection | Refusal]:
        """One result for each request, in order."""
        return [result async for results in self.select_in_slices(requests) for result in results]

    async def select_in_slices(self, requests: Sequence[Select]) -> AsyncIterator[list[Selection | Refusal]]:
        """Short requests can make large offers and answers, so only a slice is in memory at a time."""
        start = size = 0
        for end, request in enumerate(requests, start=1):
            try:
                size += await self._growth(request)
            except Unavailable as refusal:
                # Otherwise each request in turn would wait out the same timeout.
                yield [refusal] * (len(requests) - start)
                return
            if size > _SLICE_BYTES or end == len(requests):
                yield await self._select_slice(requests[start:end])
                start, size = end, 0

    async def _growth(self, request: Select) -> int:
        """About how many bytes of arms and probabilities the request makes, beyond those that it holds."""
        try:
            experiment = (await self._models.find(request.experiment)).experiment
        except NotFound:
            return 0
        sent: Any = request.arms or request.scores
        if isinstance(sent, UnreadArms):
            inherits = experiment.has_catalogue or experiment.arms
            return sent.size * (_ARM_BYTES if inherits else 40) // _SENT_ARM_BYTES
        if sent or experiment.has_catalogue:
            return len(sent or experiment.arms or range(limits.ARMS)) * _ARM_BYTES
        return len(experiment.arms or ()) * 100 * request.explain

    async def _select_slice(self, requests: Sequence[Request]) -> list[Selection | Refusal]:
        results: dict[int, Selection | Refusal] = {}
        outage: DatabaseUnavailable | None = None
        used_up: dict[int, UsedUp] = {}
        while len(results) < len(requests):
            by_name: defaultdict[str, list[int]] = defaultdict(list)
            # Each of a unit's decisions may use up another arm, so those that are drawn again take turns.
            first = {_unit_of(requests[at]): at for at in sorted(used_up.keys() - results, reverse=True)}
            for place, request in enumerate(requests):
                if place not in results and (place not in used_up or first[_unit_of(request)] == place):
                    by_name[request.experiment].append(place)
            drafts: dict[int, Draft] = {}
            for name, places in by_name.items():
                try:
                    # Otherwise each experiment in turn would wait out the same timeout.
                    if outage is not None:
                        raise outage
                    drawn = await self._models.using(
                        name,
                        partial(self._draw, [requests[at] for at in places], list(map(used_up.get, places))),
                    )
                except Refusal as refusal:
                    drawn = [refusal] * len(places)
                    outage = refusal if isinstance(refusal, DatabaseUnavailable) else None
                for place, each in zip(places, drawn, strict=True):
                    if isinstance(each, Draft):
                        drafts[place] = each
                    else:
                        results[place] = each
            written = await self._writer.submit(list(drafts.values())) if drafts else ()
            deferred: dict[int, Activate] = {}
            for place, result in zip(drafts, written, strict=True):
                if (ruled := drafts[place].ruled) and result is not drafts[place].answer:
                    ruled.take_back()
                if isinstance(result, UsedUp):
                    used_up[place] = result
                elif isinstance(result, Outdated):
                    used_up.pop(place, None)
                    self._models.expire(requests[place].experiment)
                elif isinstance(result, Reused):
                    results[place] = result.answer
                    if result.needs_activation:
                        deferred[place] = Activate(
                            experiment=requests[place].experiment, decision_id=result.answer["decision_id"]
                        )
                else:
                    results[place] = result
            if deferred:
                outcomes = zip(deferred, await self._activate(list(deferred.values())), strict=True)
                results |= {place: outcome for place, outcome in outcomes if isinstance(outcome, Refusal)}
        return [results[place] for place in range(len(requests))]

    async def _draw(
        self, requests: list[Request], used_up: list[UsedUp | None], model: LiveModel
    ) -> list[Draft | Selection | Refusal]:
        began = monotonic()
        await model.freshen()
        experiment = model.experiment
        if isinstance(requests[0], Allocate) != ((kind := experiment.kind) is ALLOCATING):
            # It may have been created again under its name.
            await model.catch_up(began)
            raise Invalid(f"experiment: {experiment.name!r} {kind.doing}; send this to {kind.route}")
        prepared = [await self._prepare(experiment, request) for request in requests]
        drafting = _DRAFTING[experiment.kind]
        heavy = any(
            isinstance(arms, Offered) and drafting.is_heavy(request, arms) for request, _, arms in prepared
        )

        governor = (
            await self._stewards.of(model, experiment).ready(len(requests)) if experiment.rules else None
        )
        pacer, ready = model.pacer, None
        if kind.has_offers and (published := model.learner.published()) is not None:
            valid = [(request, arms) for request, _, arms in prepared if isinstance(arms, Offered)]
            ready = drawing.readied(published, governor, valid)
            pacer = self._pacers.get(model) or self._pacers.setdefault(model, Pacer())

        def draw(place: int) -> Draft | Selection | Refusal:
            request, fingerprint, arms = prepared[place]
            if isinstance(arms, Invalid):
                return arms
            assert fingerprint is not None
            draft_of: Callable[..., Draft] = (
                drafting.draft_of if ready is None else partial(drawing.draft_of, ready=next(ready))
            )
            if governor is not None:
                draft_of = partial(draft_of, ruled=Ruled(governor, *used_up[place] or [{}]))
            try:
                return draft_of(model, experiment, request, fingerprint, arms, self._unseeded)
            except InvalidInput as error:
                return Invalid(str(error))
            except Invalid as refusal:
                return refusal

        drawn = await pacer.map(draw, range(len(prepared)), heavy=heavy)
        if any(isinstance(each, Invalid) for each in drawn):
            # Before blaming the request, rule out a change of the experiment's arms.
            await model.catch_up(began)
            if model.experiment is not experiment:
                for each in drawn:
                    if isinstance(each, Draft) and each.ruled:
                        each.ruled.take_back()
                return await self._draw(requests, [None] * len(requests), model)
            await self._replay_refused(experiment, prepared, drawn)
        return drawn

    async def _prepare(self, experiment: Experiment, request: Request) -> _Prepared:
        fingerprint = None
        try:
            check = (
                partial(drawing.check_outline, experiment, request) if isinstance(request, Select) else None
            )
            sent = None if request.arms is None else await self._offers.sent(request.arms, check)
            fingerprint = _DRAFTING[experiment.kind].fingerprint_of(sent.digest if sent else b"", request)
            if sent is None and isinstance(request, Select) and request.scores is not None:
                if not request.scores:
                    raise Invalid("scores: must not be empty, since without `arms` its keys are the offer")
                return request, fingerprint, await self._offers.on_offer(experiment, request.scores.keys())
            return request, fingerprint, await self._offers.on_offer(experiment, sent)
        except InvalidInput as error:
            return request, fingerprint, Invalid(str(error))
        except Invalid as refusal:
            return request, fingerprint, refusal

    async def _replay_refused(
        self, experiment: Experiment, prepared: list[_Prepared], drawn: list[Draft | Selection | Refusal]
    ) -> None:
        """A retry gets its stored choices even if the experiment's arms no longer allow the request."""
        refused = {
            place: request.decision_id
            for place, (request, fingerprint, _) in enumerate(prepared)
            if request.decision_id and fingerprint is not None and isinstance(drawn[place], Invalid)
        }
        if not refused:
            return
        async with self._database.read() as transaction:
            stored = await decisions.by_ids(transaction, experiment.id, set(refused.values()))
        for place, decision_id in refused.items():
            request, fingerprint, _ = prepared[place]
            if decision_id in stored and stored[decision_id].fingerprint == fingerprint:
                drawn[place] = stored_selection(stored[decision_id], request.explain)
