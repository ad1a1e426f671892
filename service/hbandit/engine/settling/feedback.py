"""Feedback and activation: lock, read, commit, and only then learn."""

import asyncio
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from time import monotonic
from weakref import WeakValueDictionary

from cachetools import TTLCache

from hbandit import metrics
from hbandit.contract import limits
from hbandit.contract.decisions import Activate, Feedback, Receipt
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.learning.live import LiveModel
from hbandit.engine.learning.models import Models
from hbandit.engine.runtime.group_commit import GroupCommit
from hbandit.engine.runtime.tasks import Tasks
from hbandit.engine.settling.attribution import Attributions
from hbandit.engine.settling.ledger import Ledger
from hbandit.engine.settling.sizing import TRANSACTION_BYTES, how_many_fit, whole
from hbandit.engine.settling.waiting import Occasion, Report, WaitingRoom, request_of
from hbandit.refusals import DatabaseUnavailable, NotFound, Refusal, Unavailable
from hbandit.store import awaiting, decisions, experiments
from hbandit.store.database import Database
from hbandit.store.experiments import Head

# A batch that spans many experiments must leave connections for everyone else.
_EXPERIMENTS_AT_ONCE = 4
# Past this much, the oldest pending feedback gives way, so that strays never crowd out what is only early.
_CROWDED = 0.9


class FeedbackDesk:
    def __init__(self, database: Database, models: Models, tasks: Tasks, depth: int) -> None:
        self._database = database
        self._models = models
        self._tasks = tasks
        self._depth = depth
        # By experiment. A group lives for as long as a request waits on it.
        self._groups: WeakValueDictionary[str, GroupCommit[Report, Receipt]] = WeakValueDictionary()
        self._refused_at: TTLCache[str, float] = TTLCache(100_000, ttl=decisions.GRACE_SECONDS)

    async def report(self, request: Report) -> Receipt:
        (result,) = await self._submit(request.experiment, [request])
        if isinstance(result, Refusal):
            raise result
        return result

    async def report_many(self, requests: Sequence[Report]) -> list[Receipt | Refusal]:
        """One result for each request, in order."""
        by_name: defaultdict[str, list[Report]] = defaultdict(list)
        for request in requests:
            by_name[request.experiment].append(request)
        turns = asyncio.Semaphore(_EXPERIMENTS_AT_ONCE)
        outage: list[Refusal] = []

        async def submit(name: str) -> Sequence[Receipt | Refusal]:
            async with turns:
                # Otherwise each experiment in turn would wait out the same timeout.
                results = outage[:1] * len(by_name[name]) or await self._submit(name, by_name[name])
            if isinstance(results[0], DatabaseUnavailable):
                outage.append(results[0])
            return results

        results = dict(zip(by_name, map(iter, await asyncio.gather(*map(submit, by_name))), strict=True))
        return [next(results[request.experiment]) for request in requests]

    async def _submit(self, name: str, requests: Sequence[Report]) -> Sequence[Receipt | Refusal]:
        group = self._groups.get(name)
        if group is None:
            commit = partial(self._commit, name)
            group = self._groups[name] = GroupCommit("feedback", commit, self._tasks, self._depth)
        results = await group.submit(requests)
        if isinstance(results[0], Unavailable):
            self.note_refusal(name)
        return results

    def note_refusal(self, name: str) -> None:
        self._refused_at[name] = monotonic()

    def calm_seconds(self, name: str) -> float:
        """How long feedback has got through. Silence waits for this, since a retry may be on its way."""
        return min(self._database.healthy_seconds, monotonic() - self._refused_at.get(name, -math.inf))

    async def release(self, experiment: Experiment, arrived: Iterable[tuple[str | None, str]]) -> None:
        """Enter what was pending for these decisions, each a unit and an id, which are committed."""
        owners = set()
        for unit, decision_id in arrived:
            owners.add(awaiting.owner(experiment.id, decision_id=decision_id))
            owners.add(awaiting.owner(experiment.id, unit=unit, decision_id=decision_id))
        async with self._database.read() as transaction:
            rows = await awaiting.pending(transaction, experiment.id, owners)
        rows.sort(key=lambda row: row.received_at)
        for start in range(0, len(rows), limits.BATCH):
            requests = list(map(request_of, rows[start : start + limits.BATCH]))
            await self._commit(experiment.name, requests, "arrived")

    async def end_waiting(self) -> None:
        """Give pending feedback its last try, once it has waited for a window."""
        async with self._database.read() as transaction:
            found = await awaiting.experiments_with_pending(transaction)
        for name, experiment_id, window_seconds, count in found:
            excess = count - int(_CROWDED * limits.PENDING)
            # After an outage, the decisions that it waits for are on their way.
            if excess > 0 or self.calm_seconds(name) >= min(window_seconds, decisions.GRACE_SECONDS):
                with suppress(Refusal):
                    await self._end_waiting(name, experiment_id, window_seconds, excess)

    async def _end_waiting(self, name: str, experiment_id: int, window_seconds: float, excess: int) -> None:
        while True:
            async with self._database.read() as transaction:
                through = math.inf if excess > 0 else await experiments.now(transaction) - window_seconds
                most = min(excess, limits.BATCH) if excess > 0 else limits.BATCH
                rows = await awaiting.oldest(transaction, experiment_id, through, most)
            if rows:
                await self._commit(name, list(map(request_of, rows)), "over")
            if len(rows) < limits.BATCH:
                return
            excess -= len(rows)

    async def _commit(
        self, name: str, requests: list[Report], occasion: Occasion = "sent"
    ) -> Sequence[Receipt | Refusal]:
        results: list[Receipt | Refusal] = []
        try:
            while len(results) < len(requests):
                results += await self._models.using(
                    name, partial(self._settle, requests[len(results) :], occasion)
                )
        except NotFound as refusal:
            results += [refusal] * (len(requests) - len(results))
        return results

    async def _settle(
        self, requests: list[Report], occasion: Occasion, model: LiveModel
    ) -> list[Receipt | Refusal]:
        """Answers as many of the first requests as one transaction should take."""
        async with self._database.write() as transaction:
            experiment, head = await model.lock(transaction)
            waiting = None
            if experiment.local or head.pending or occasion != "sent":
                waiting = WaitingRoom(experiment, head, occasion)
                await waiting.read(transaction, requests)
            by_unit = [each for each in requests if isinstance(each, Feedback) and each.unit is not None]
            attributions = await Attributions.read(
                transaction, experiment.id, by_unit, waiting.latest_time if waiting else None
            )
            ids = [
                each.decision_id
                if isinstance(each, Activate)
                else each.decision_id or attributions.decision_for(each) or ""
                for each in requests
            ]
            calm_seconds = self.calm_seconds(experiment.name)
            briefs = await decisions.by_ids(transaction, experiment.id, set(ids), calm_seconds, briefly=True)
            taken = how_many_fit((briefs[key].size if key in briefs else 0 for key in ids), TRANSACTION_BYTES)
            known = [briefs[key] for key in ids[:taken] if key in briefs]
            decided = await whole(transaction, experiment.id, known, calm_seconds)
            ledger = await Ledger.open(transaction, experiment, decided, head)
            results = [_enter(ledger, attributions, waiting, request, head) for request in requests[:taken]]
            await attributions.store(transaction, experiment.id)
            if waiting is not None:
                await waiting.store(transaction)
            appended = await ledger.store(transaction)
        statuses = Counter(
            result["status"]
            for request, result in zip(requests, results, strict=False)
            if isinstance(request, Feedback) and not isinstance(result, Refusal)
        )
        for status, count in statuses.items() if occasion == "sent" else ():
            metrics.FEEDBACK.labels(status).inc(count)
        await self._models.committed(model, head, appended)
        return results


def _enter(
    ledger: Ledger, attributions: Attributions, waiting: WaitingRoom | None, request: Report, head: Head
) -> Receipt | Refusal:
    try:
        if waiting is not None:
            return waiting.enter(request, partial(_place, ledger, attributions, request), attributions)
        if (receipt := _place(ledger, attributions, request)) is not None:
            return receipt
        assert isinstance(request, Feedback)
        return attributions.give_up(request, head)
    except Refusal as refusal:
        return refusal


def _place(ledger: Ledger, attributions: Attributions, request: Report) -> Receipt | None:
    if isinstance(request, Activate):
        return {"status": ledger.activate(request.decision_id)}
    if request.decision_id is None:
        return attributions.record(ledger, request)
    return {"status": ledger.record(request.decision_id, request)}
