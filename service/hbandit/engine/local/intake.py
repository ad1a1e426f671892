"""Takes in decisions that were made elsewhere, under the experiment's lock.

The lock orders them with erasures, with feedback that waits for them, and with the sweep.
"""

import asyncio
import math
import secrets
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from hbalgo import InvalidInput, create_policy
from hbandit import metrics
from hbandit.contract import limits
from hbandit.contract.fields import WireArm, moment
from hbandit.contract.local import DecisionBatch, DecisionReceipt, MadeDecision
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.learning.live import LiveModel
from hbandit.engine.learning.models import Models
from hbandit.engine.local.checking import Arrival, arrival_of
from hbandit.engine.local.publishing import allowed, local_experiment
from hbandit.engine.local.witnessing import witness
from hbandit.engine.offers.arms import as_sent
from hbandit.engine.offers.keeping import Keeper, Kept
from hbandit.engine.rules.stewards import Stewards
from hbandit.engine.runtime.group_commit import GroupCommit
from hbandit.engine.runtime.tasks import Tasks
from hbandit.engine.settling.feedback import FeedbackDesk
from hbandit.refusals import Conflict, Invalid, Refusal, Unavailable
from hbandit.settings import ServiceSettings
from hbandit.store import awaiting, decisions, experiments, units
from hbandit.store.database import Database, Transaction
from hbandit.store.experiments import Head
from hbandit.store.schedule import Schedule

Taken = DecisionReceipt | Refusal

# Short requests can make large offers, so only about so many bytes of them are in memory at a time.
_SLICE_BYTES = 8 * 2**20
_FULL_GROUP = 250
_FUTURE_SECONDS = 5


class _Restored(Exception):
    """The database lacks decisions that this replica committed, and so perhaps their arms."""


class Intake:
    def __init__(
        self,
        database: Database,
        models: Models,
        keeper: Keeper,
        desk: FeedbackDesk,
        stewards: Stewards,
        tasks: Tasks,
        settings: ServiceSettings,
    ) -> None:
        self._database, self._models, self._keeper, self._desk = database, models, keeper, desk
        self._stewards = stewards
        depth, retention_days = settings.queue_depth, settings.retention_days
        self._new_lane = partial(
            GroupCommit[Arrival, Taken], tasks=tasks, depth=depth, full_group=_FULL_GROUP
        )
        # A retry must find what retention would remove, or it would be logged twice.
        self._oldest_seconds = min(limits.LOCAL_AGE_SECONDS, 86_400 * (retention_days or math.inf))
        self._writer_id = secrets.randbits(63)
        # By experiment. A lane lives for as long as a request waits on it.
        self._lanes: WeakValueDictionary[int, GroupCommit[Arrival, Taken]] = WeakValueDictionary()

    async def take(self, batch: DecisionBatch, valid: Sequence[MadeDecision]) -> list[Taken]:
        """One result for each valid request, in order."""
        by_name: defaultdict[str, list[MadeDecision]] = defaultdict(list)
        for made in valid:
            by_name[made.experiment].append(made)
        names = dict.fromkeys([*by_name, *(each.experiment for each in batch.activations)])
        found = {name: await self._models.using(name, local_experiment) for name in names}
        seen = await asyncio.to_thread(_by_id, batch.arms) if batch.arms else {}
        results = {name: iter(await self._take(found[name], seen, own)) for name, own in by_name.items()}
        for outcome in await self._desk.report_many(batch.activations):
            if isinstance(outcome, Refusal):
                raise outcome
        return [next(results[made.experiment]) for made in valid]

    async def _take(
        self, experiment: Experiment, seen: Mapping[str, bytes], requests: Sequence[MadeDecision]
    ) -> list[Taken]:
        if (lane := self._lanes.get(experiment.id)) is None:
            lane = self._lanes[experiment.id] = self._new_lane("local", partial(self._commit, experiment))
        results: list[Taken] = []
        while len(results) < len(requests):
            checked = await asyncio.to_thread(_check_some, experiment, seen, requests[len(results) :])
            arrivals = [each for each in checked if isinstance(each, Arrival)]
            written = iter(await lane.submit(arrivals) if arrivals else ())
            results += [next(written) if isinstance(each, Arrival) else each for each in checked]
            if outage := next((each for each in results if isinstance(each, Unavailable)), None):
                raise outage
        return results

    async def _commit(self, experiment: Experiment, arrivals: list[Arrival]) -> list[Taken]:
        while True:
            try:
                return await self._models.using(
                    experiment.name, partial(self._write, experiment.id, arrivals)
                )
            except _Restored:
                continue

    async def _write(self, experiment_id: int, arrivals: list[Arrival], model: LiveModel) -> list[Taken]:
        async with self._database.write() as transaction:
            experiment, head = await model.lock(transaction)
            if allowed(experiment).id != experiment_id:
                raise Unavailable("replaced", "the experiment has just been created again; retry")
            now = await experiments.now(transaction)
            erased = await _erased(transaction, experiment.id, head, [each.row for each in arrivals], now)
            verdicts = [self._verdict(experiment, each.row, now, erased) for each in arrivals]
            new = [each for each, verdict in zip(arrivals, verdicts, strict=True) if verdict is None]
            first = {each.row["decision_id"]: each for each in reversed(new)}
            kept = self._keeper.of(experiment.id, self._writer_id)
            inserted = await self._insert(transaction, experiment, kept, list(first.values()), now)
            won = {id(row) for row in inserted}
            lost = {each.row["decision_id"] for each in new if id(each.row) not in won}
            stored = await decisions.by_ids(transaction, experiment.id, lost, briefly=True) if lost else {}
            if inserted and experiment.is_swept:
                _schedule(head, [row["decided_at"] for row in inserted], now)
            await experiments.move_head(transaction, experiment.id, head)
        if inserted:
            kept.committed(len(inserted))
        metrics.DECISIONS.inc(len(inserted))
        if experiment.rules and (
            own := [each for each in new if id(each.row) in won and not each.row["control"]]
        ):
            policy = (model.loaded and model.learner.published()) or create_policy("uniform")
            await asyncio.to_thread(
                witness, self._stewards.of(model, experiment).counting(len(own)), policy, own
            )
        # Also for a retry, since the first try may have been cut off just here.
        if head.pending:
            owners = [(each.row["unit"], each.row["decision_id"]) for each in new]
            await self._desk.release(experiment, owners)
        return [
            verdict or ({"status": "recorded"} if id(row) in won else _retried(row, stored))
            for (row, _), verdict in zip(arrivals, verdicts, strict=True)
        ]

    def _verdict(
        self, experiment: Experiment, row: Mapping[str, Any], now: float, erased: set[int]
    ) -> Taken | None:
        """None if it is to be stored."""
        if id(row) in erased:
            return {"status": "dropped"}
        if row["decided_at"] > now + _FUTURE_SECONDS:
            return Invalid(f"decided_at: is in the future; it is {moment(now):%FT%TZ} by the service's clock")
        oldest = max(now - self._oldest_seconds, experiment.created_at - _FUTURE_SECONDS)
        if row["decided_at"] < oldest:
            return Invalid(f"decided_at: is too long ago; the earliest is {moment(oldest):%FT%TZ}", "too_old")
        return None

    async def _insert(
        self, transaction: Transaction, experiment: Experiment, kept: Kept, new: list[Arrival], now: float
    ) -> list[dict[str, Any]]:
        """Returns the rows whose ids were new."""
        window = experiment.feedback.window_seconds
        # The feedback of a decision that an outage has held up is just behind it.
        earliest_end = now + min(window, decisions.GRACE_SECONDS)
        keys, left = await kept.store(transaction, [each.arms for each in new]), [each.row for each in new]
        for row, key in zip(left, keys, strict=True):
            row["turn"] = None if row["unit"] is None else units.turn_at(row["decided_at"])
            row["decided_at"] = min(row["decided_at"], now)
            row["arm_set"], row["closes_at"] = key, max(row["decided_at"] + window, earliest_end)
        inserted: list[dict[str, Any]] = []
        while left:
            added = await decisions.insert(transaction, left, dated=True)
            inserted += [row for row in left if (experiment.id, row["decision_id"]) in added]
            unsure = {row["decision_id"]: row for row in left if row["turn"]}
            unsure = {key: row for key, row in unsure.items() if (experiment.id, key) not in added}
            known = await decisions.by_ids(transaction, experiment.id, unsure, briefly=True) if unsure else {}
            # Another decision of the unit has this very microsecond.
            left = [row for key, row in unsure.items() if key not in known]
            for place, row in enumerate(left, 1):
                row["turn"] += place
        _, counted = await decisions.count(transaction, self._writer_id, {experiment.id: len(inserted)})
        if (before := counted[experiment.id] - len(inserted)) != kept.decisions:
            self._keeper.start_again(experiment.id, self._writer_id, before)
            raise _Restored
        return inserted


def _by_id(arms: Sequence[WireArm]) -> dict[str, bytes]:
    seen = as_sent(arms)
    if seen.removes or len(set(seen.ids)) < len(seen.ids):
        raise Invalid("arms: must have each id once, and no feature that is null")
    return dict(zip(seen.ids, seen.texts, strict=True))


def _check_some(
    experiment: Experiment, seen: Mapping[str, bytes], requests: Sequence[MadeDecision]
) -> list[Arrival | Invalid]:
    """The first requests, up to a slice."""
    checked: list[Arrival | Invalid] = []
    size = 0
    for made in requests:
        try:
            checked.append(arrival := arrival_of(experiment, seen, made))
        except InvalidInput as error:
            checked.append(Invalid(str(error)))
        except Invalid as refusal:
            # A new one, without the traceback and all that its frames hold.
            checked.append(Invalid(refusal.detail))
        else:
            if (size := size + arrival.arms.json_bytes + 100 * len(arrival.arms.ids)) > _SLICE_BYTES:
                break
    return checked


async def _erased(
    transaction: Transaction, experiment_id: int, head: Head, rows: Sequence[Mapping[str, Any]], now: float
) -> set[int]:
    """The `id` of each row that is dated before its unit's erasure. Their feedback goes with them."""
    if not head.erased:
        return set()
    owners = {row["unit"]: awaiting.owner(experiment_id, unit=row["unit"]) for row in rows if row["unit"]}
    times = await awaiting.erasures(transaction, experiment_id, owners.values())
    erased_at = {unit: times[owner] for unit, owner in owners.items() if owner in times}
    erased = [row for row in rows if row["decided_at"] <= erased_at.get(row["unit"], -math.inf)]
    await awaiting.erase(transaction, experiment_id, head, now, ids={row["decision_id"] for row in erased})
    return set(map(id, erased))


def _schedule(head: Head, times: Sequence[float], now: float) -> None:
    schedule = Schedule.load(head.schedule)
    schedule.note_arrivals(times, now)
    head.schedule = schedule.dump()
    if schedule.redo:
        # Not at once, since their feedback is just behind them.
        head.look_by(now + 1)


def _retried(row: Mapping[str, Any], stored: Mapping[str, decisions.Decision]) -> Taken:
    earlier = stored[row["decision_id"]]
    if (earlier.fingerprint, earlier.choices) == (row["fingerprint"], row["choices"]):
        return {"status": "duplicate"}
    return Conflict(
        "decision_conflict",
        f"decision_id: {earlier.decision_id!r} was used for another offer or other choices; use a new id",
    )
