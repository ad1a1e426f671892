"""Feedback that comes before its decision, which another process has made and not yet sent.

It is kept as the request that it was, and entered again when the decision arrives or the wait is over.
"""

import hashlib
from collections.abc import Callable, Sequence
from typing import Literal

import orjson

from hbandit.contract import limits
from hbandit.contract.decisions import Activate, Feedback, Receipt
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.settling.attribution import Attributions
from hbandit.refusals import Conflict, Invalid, NotFound, Refusal
from hbandit.store import awaiting, experiments
from hbandit.store.awaiting import Pending
from hbandit.store.database import Transaction
from hbandit.store.experiments import Head

Report = Feedback | Activate
# Why requests are entered: callers sent them, their decisions may have arrived, or their wait is over.
Occasion = Literal["sent", "arrived", "over"]


def request_of(row: Pending) -> Report:
    return (Feedback if row.identity else Activate).model_validate_json(row.request)


class WaitingRoom:
    """`read` it under the experiment's lock, and `store` it in the same transaction."""

    def __init__(self, experiment: Experiment, head: Head, occasion: Occasion) -> None:
        self._experiment, self._head, self._occasion = experiment, head, occasion
        self._stored: dict[tuple[bytes, bytes], Pending] = {}
        self._rows: dict[tuple[bytes, bytes], Pending] = {}
        self._erased: dict[bytes, float] = {}
        self._now = 0.0

    async def read(self, transaction: Transaction, requests: Sequence[Report]) -> None:
        experiment_id, head = self._experiment.id, self._head
        self._now = await experiments.now(transaction)
        owners = set(map(self._owner, requests)) if head.pending or head.erased else set()
        if head.pending:
            self._stored = {
                row[:2]: row for row in await awaiting.pending(transaction, experiment_id, owners)
            }
            self._rows = dict(self._stored)
        if head.erased:
            self._erased = await awaiting.erasures(transaction, experiment_id, owners)

    def latest_time(self, request: Feedback) -> float | None:
        """Feedback by unit is for no decision after this."""
        row = self._rows.get(self._key(request))
        if request.reported_at is not None:
            return request.reported_at.timestamp()
        return None if row is None else row.received_at + limits.CLOCK_SECONDS

    def enter(self, request: Report, place: Callable[[], Receipt | None], strays: Attributions) -> Receipt:
        """`place` enters it in the ledger. For feedback by unit, it gives None if no decision can take it."""
        row = self._rows.get(self._key(request)) if self._rows else None
        if row is None and self._occasion != "sent":
            return {"status": "duplicate"}
        if isinstance(request, Feedback):
            if row and (payoff := orjson.loads(row.request)["payoff"]) != request.payoff:
                cause = f"this feedback is pending with the payoff {payoff}; give each part a `feedback_id`"
                raise Conflict("payoff_conflict", f"payoff: {cause}")
            erased_at = self._erased.get(self._owner(request)) if request.unit else None
            if erased_at and request.reported_at and request.reported_at.timestamp() <= erased_at:
                return {"status": "late"}
        may_wait = self._occasion != "over" and (row is not None or self._has_room)
        try:
            receipt = place()
        except NotFound:
            if not (row or self._experiment.local):
                raise
            receipt = {"status": "late"} if self._owner(request) in self._erased else None
        except Refusal:
            # What was acknowledged is kept, though its decision cannot take it.
            if row is None:
                raise
            receipt, may_wait = None, False
        if receipt is None:
            self._check(request)
            key = self._key(request)
            if may_wait:
                self._rows[key] = row or Pending(*key, self._now, request.model_dump_json(exclude_none=True))
                return {"status": "pending"}
            receipt = {"status": "late"}
            if isinstance(request, Feedback):
                receipt = strays.give_up(request, self._head, self._now, key)
        if row is not None:
            del self._rows[row[:2]]
        return receipt

    async def store(self, transaction: Transaction) -> None:
        gone = [row for key, row in self._stored.items() if self._rows.get(key) is not row]
        new = [row for key, row in self._rows.items() if self._stored.get(key) is not row]
        await awaiting.remove(transaction, self._experiment.id, self._head, gone)
        await awaiting.hold(transaction, self._experiment.id, self._head, new)

    @property
    def _has_room(self) -> bool:
        count = self._head.pending + len(self._rows) - len(self._stored)
        return self._experiment.local and count < limits.PENDING

    def _check(self, request: Report) -> None:
        """Refuse now what no decision could take."""
        if isinstance(request, Feedback) and self._occasion == "sent":
            if request.payoffs is not None:
                raise Invalid("payoffs: is for allocations; report each choice with `payoff` and `arm`")
            if request.feedback_id is None and self._experiment.feedback.aggregate == "sum":
                raise Invalid("feedback_id: is required under `sum`, so that a retry is not added twice")

    def _owner(self, request: Report) -> bytes:
        unit = request.unit if isinstance(request, Feedback) else None
        return awaiting.owner(self._experiment.id, unit=unit, decision_id=request.decision_id)

    def _key(self, request: Report) -> tuple[bytes, bytes]:
        """An activation's identity is empty."""
        if isinstance(request, Activate):
            return self._owner(request), b""
        # The ledger tells later whether two that a client marked for retries are one payoff.
        identity = [request.feedback_id, None if request.unit else request.arm]
        return self._owner(request), hashlib.blake2b(orjson.dumps(identity), digest_size=16).digest()
