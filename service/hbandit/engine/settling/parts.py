"""Adding up the feedback of one choice."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import orjson

from hbalgo import InvalidInput
from hbalgo.allocation.period import check_fractions
from hbalgo.facts import Goal
from hbalgo.offer import MAX_PAYOFF
from hbandit.contract import limits
from hbandit.contract.decisions import Feedback
from hbandit.engine.experiments.arms import canonical
from hbandit.engine.experiments.periods import check_returns, period_of
from hbandit.refusals import Invalid
from hbandit.store.decisions import Decision
from hbandit.store.feedback import FeedbackRow


class Amount(NamedTuple):
    """A payoff, and its metrics as JSON."""

    payoff: float
    metrics: str | None = None


def amount_of(request: Feedback, decision: Decision) -> Amount:
    """Refuses feedback that is not of the decision's kind."""
    if decision.allocation is None:
        if request.payoffs is not None or request.payoff is None:
            raise Invalid("payoffs: is for allocations; report each choice with `payoff` and `arm`")
        return Amount(request.payoff, canonical(request.metrics).decode() if request.metrics else None)
    if request.arm is not None or request.metrics:
        raise Invalid(f"{'metrics' if request.metrics else 'arm'}: is not for allocations; send `payoffs`")
    if request.payoffs is None:
        assert request.payoff is not None
        return Amount(request.payoff)
    if request.payoff is not None:
        raise Invalid("payoffs: give each arm's return or the whole allocation's `payoff`, not both")
    return amount_of_returns(decision.allocation, request.payoffs)


def amount_of_returns(allocation: str, payoffs: Mapping[str, float]) -> Amount:
    metrics = canonical(payoffs).decode()
    try:
        return Amount(period_of(allocation, None, metrics).total, metrics)
    except InvalidInput as error:
        raise Invalid(str(error)) from None


def total(parts: Iterable[FeedbackRow]) -> Amount:
    """Of the timely ones. Exact, so that a refund cancels its purchase whatever the order and sizes."""
    timely = [part for part in parts if not part.late]
    metrics = _metrics(timely)
    return Amount(math.fsum(part.payoff for part in timely), canonical(metrics).decode() if metrics else None)


def check_reported(parts: Collection[FeedbackRow], goal: Goal) -> None:
    """Refuses an allocation's parts if they add up to what is no return."""
    amount = total(parts)
    try:
        check_returns(*amount, goal)
        check_fractions(orjson.loads(amount.metrics or "{}").values())
    except InvalidInput as error:
        raise Invalid(str(error)) from None


def check_total(parts: Collection[FeedbackRow], allocates: bool) -> None:
    timely = [part for part in parts if not part.late]
    if allocates and len({part.metrics is None for part in timely}) > 1:
        raise Invalid("payoffs: an allocation's parts must all have `payoffs`, or all have `payoff`")
    if abs(math.fsum(part.payoff for part in timely)) > MAX_PAYOFF:
        raise Invalid(f"payoff: this choice's payoffs would add up to more than {MAX_PAYOFF:g} in size")
    metrics = _metrics(timely)
    if len(metrics) > limits.METRICS_PER_CHOICE and not allocates:
        raise Invalid(f"metrics: a choice's parts may have {limits.METRICS_PER_CHOICE} names in all")
    if large := [name for name, value in metrics.items() if abs(value) > MAX_PAYOFF]:
        raise Invalid(f"metrics.{large[0]}: would add up to more than {MAX_PAYOFF:g} in size")


def _metrics(parts: Iterable[FeedbackRow]) -> dict[str, float]:
    values = defaultdict(list)
    for part in parts:
        for name, value in orjson.loads(part.metrics).items() if part.metrics else ():
            values[name].append(value)
    return {name: math.fsum(each) for name, each in values.items()}
