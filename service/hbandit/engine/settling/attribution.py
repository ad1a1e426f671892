"""Finds the decision for feedback that names a unit, and remembers it for the retries."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Self

from hbandit.contract.decisions import Feedback, Receipt
from hbandit.engine.experiments.arms import canonical
from hbandit.engine.settling.ledger import Ledger
from hbandit.refusals import Conflict, Invalid
from hbandit.store import experiments, units
from hbandit.store.database import Transaction
from hbandit.store.experiments import Head
from hbandit.store.units import Attribution


class Attributions:
    """Read it under the experiment's lock, and `store` it in the same transaction."""

    def __init__(self) -> None:
        self._made: dict[tuple[str, str], Attribution] = {}
        # By the `id` of the request.
        self._latest: dict[int, str | None] = {}
        self._new: list[Attribution] = []
        self._now = 0.0

    @classmethod
    async def read(
        cls,
        transaction: Transaction,
        experiment_id: int,
        requests: Sequence[Feedback],
        latest_time: Callable[[Feedback], float | None] | None,
    ) -> Self:
        self = cls()
        by_arm: defaultdict[str | None, dict[int, tuple[str, float | None]]] = defaultdict(dict)
        for request in requests:
            by_arm[request.arm][id(request)] = _key(request)[0], latest_time(request) if latest_time else None
        for arm, wanted in by_arm.items():
            found = await units.latest(transaction, experiment_id, wanted.values(), active=True, arm=arm)
            self._latest |= {request: found.get(asked) for request, asked in wanted.items()}
        if requests:
            self._made = await units.attributed(transaction, experiment_id, set(map(_key, requests)))
            self._now = await experiments.now(transaction)
        return self

    def decision_for(self, request: Feedback) -> str | None:
        return self._latest.get(id(request))

    def record(self, ledger: Ledger, request: Feedback) -> Receipt | None:
        """None if no decision can take it."""
        if request.payoff is None:
            raise Invalid("payoffs: is for allocations, which have no units; send it with `decision_id`")
        if (made := self._made.get(_key(request))) is not None:
            if made.payoff != request.payoff:
                cause = f"feedback_id {made.feedback_id!r} of this unit already has the payoff {made.payoff}"
                raise Conflict("payoff_conflict", f"payoff: {cause}; use a new id")
            if made.decision_id is None:
                return {"status": "unattributed"}
            return {"status": "duplicate", "decision_id": made.decision_id}
        decision_id = self.decision_for(request)
        if decision_id is None or not ledger.can_take(decision_id, request):
            return None
        status = ledger.record(decision_id, request)
        self._add(Attribution(*_key(request), request.payoff, decision_id, self._now))
        return {"status": status, "decision_id": decision_id}

    def give_up(self, request: Feedback, head: Head, now: float = 0, key: Sequence[bytes] = ()) -> Receipt:
        """Keep feedback that nothing else holds. With no unit, it needs the time and its pending key."""
        assert request.payoff is not None
        head.unattributed += 1
        metrics = canonical(request.metrics).decode() if request.metrics else None
        named = None if request.unit else canonical([request.decision_id, request.feedback_id]).decode()
        own = _key(request) if request.unit else (key[0].hex(), f"{key[1].hex()}={request.payoff!r}")
        received_at = head.stamp(now or self._now)
        self._add(Attribution(*own, request.payoff, None, received_at, request.arm, metrics, named))
        return {"status": "unattributed"}

    def _add(self, made: Attribution) -> None:
        self._made[made.unit, made.feedback_id] = made
        self._new.append(made)

    async def store(self, transaction: Transaction, experiment_id: int) -> None:
        await units.attribute(transaction, experiment_id, self._new)


def _key(request: Feedback) -> tuple[str, str]:
    assert request.unit is not None and request.feedback_id is not None
    return request.unit, request.feedback_id
