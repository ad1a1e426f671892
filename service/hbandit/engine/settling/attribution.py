"""Finds the decision for feedback that names a unit, and remembers it for the retries."""

from collections import defaultdict
from collections.abc import Sequence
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
        self._latest: dict[tuple[str | None, str | None], str] = {}
        self._new: list[Attribution] = []
        self._now = 0.0

    @classmethod
    async def read(cls, transaction: Transaction, experiment_id: int, requests: Sequence[Feedback]) -> Self:
        self = cls()
        by_arm: defaultdict[str | None, set[str]] = defaultdict(set)
        for request in requests:
            by_arm[request.arm].add(_key(request)[0])
        for arm, wanted in by_arm.items():
            found = await units.latest(transaction, experiment_id, wanted, active=True, arm=arm)
            self._latest |= {(unit, arm): decision_id for unit, decision_id in found.items()}
        if requests:
            self._made = await units.attributed(transaction, experiment_id, set(map(_key, requests)))
            self._now = await experiments.now(transaction)
        return self

    def decision_for(self, request: Feedback) -> str | None:
        return self._latest.get((request.unit, request.arm))

    def record(self, ledger: Ledger, request: Feedback, head: Head) -> Receipt:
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
        receipt: Receipt = {"status": "unattributed"}
        if decision_id is not None and ledger.can_take(decision_id, request):
            receipt = {"status": ledger.record(decision_id, request), "decision_id": decision_id}
            made = Attribution(*_key(request), request.payoff, decision_id, self._now)
        else:
            head.unattributed += 1
            # Nothing else holds this feedback.
            metrics = canonical(request.metrics).decode() if request.metrics else None
            made = Attribution(
                *_key(request), request.payoff, None, head.stamp(self._now), request.arm, metrics
            )
        self._made[_key(request)] = made
        self._new.append(made)
        return receipt

    async def store(self, transaction: Transaction, experiment_id: int) -> None:
        await units.attribute(transaction, experiment_id, self._new)


def _key(request: Feedback) -> tuple[str, str]:
    assert request.unit is not None and request.feedback_id is not None
    return request.unit, request.feedback_id
