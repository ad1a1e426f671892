"""Adding up the feedback of one choice."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

import orjson

from hbalgo.offer import MAX_PAYOFF
from hbandit.engine.experiments.arms import canonical
from hbandit.refusals import Invalid
from hbandit.store.feedback import FeedbackRow


class Amount(NamedTuple):
    """A payoff, and its metrics as JSON."""

    payoff: float
    metrics: str | None = None


def total(parts: Iterable[FeedbackRow]) -> Amount:
    """Of the timely ones. Exact, so that a refund cancels its purchase whatever the order and sizes."""
    timely = [part for part in parts if not part.late]
    metrics = _metrics(timely)
    return Amount(math.fsum(part.payoff for part in timely), canonical(metrics).decode() if metrics else None)


def check_total(parts: Collection[FeedbackRow]) -> None:
    timely = [part for part in parts if not part.late]
    if abs(math.fsum(part.payoff for part in timely)) > MAX_PAYOFF:
        raise Invalid(f"payoff: this choice's payoffs would add up to more than {MAX_PAYOFF:g} in size")
    metrics = _metrics(timely)
    if large := [name for name, value in metrics.items() if abs(value) > MAX_PAYOFF]:
        raise Invalid(f"metrics.{large[0]}: would add up to more than {MAX_PAYOFF:g} in size")


def _metrics(parts: Iterable[FeedbackRow]) -> dict[str, float]:
    values = defaultdict(list)
    for part in parts:
        for name, value in orjson.loads(part.metrics).items() if part.metrics else ():
            values[name].append(value)
    return {name: math.fsum(each) for name, each in values.items()}
