"""Enters the items of a correction request into a ledger. A refusal names its item."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import orjson

from hbalgo import InvalidInput
from hbalgo.allocation.period import check_return
from hbalgo.facts import Goal
from hbandit.contract.corrections import FinalPayoff
from hbandit.engine.experiments.periods import amount_of_returns
from hbandit.engine.settling.accounts import ChoiceKey
from hbandit.engine.settling.ledger import Ledger, slot_of
from hbandit.refusals import Invalid, NotFound, Refusal


class _Final(NamedTuple):
    """What is to stand for a choice, and the last item that had a say in it."""

    payoff: float | None
    metrics: str | None
    place: int


def set_payoffs(ledger: Ledger, items: Sequence[FinalPayoff], goal: Goal) -> int:
    """Returns how many choices changed."""
    arms = ledger.chosen_arms()
    finals: dict[ChoiceKey, _Final] = {}
    seen: dict[tuple[ChoiceKey, str | None], int] = {}
    for place, item in enumerate(items):
        with _naming(place):
            allocation = ledger.allocation_of(item.decision_id)
            key = _choice(item, arms) if allocation is None else (item.decision_id, 0)
            if allocation is not None and item.payoff is not None:
                check_return(item.payoff, "payoff", goal)
            # An allocation's items may each set one arm's return.
            first = seen.setdefault((key, item.arm if allocation else None), place)
            if items[first].payoff != item.payoff:
                raise Invalid(f"payoff: differs from that of payoffs[{first}], which is for the same choice")
            metrics = finals[key].metrics if key in finals else ledger.standing_metrics(key)
            if allocation is None:
                finals[key] = _Final(item.payoff, metrics, place)
            elif item.arm is None:
                finals[key] = _Final(item.payoff, None, place)
            else:
                row = ledger.observed.get(key)
                if (
                    metrics is None
                    and row is not None
                    and row.standing_payoff is not None
                    and key not in finals
                ):
                    raise Invalid("arm: this allocation has one total and no returns by arm; leave `arm` out")
                finals[key] = _Final(*_with_return(allocation, metrics, item.arm, item.payoff), place)
    count = 0
    for key, final in finals.items():
        with _naming(final.place):
            count += ledger.set_payoff(key, final.payoff, final.metrics)
    return count


def _choice(item: FinalPayoff, arms: Mapping[str, Mapping[int, str]]) -> ChoiceKey:
    if (slots := arms.get(item.decision_id)) is None:
        raise NotFound(
            "unknown_decision",
            f"decision_id: there is no decision {item.decision_id!r}, or retention has removed it",
        )
    return item.decision_id, list(slots)[slot_of(list(slots.values()), item.arm)]


def _with_return(
    allocation: str, metrics: str | None, arm: str, payoff: float | None
) -> tuple[float | None, str | None]:
    """The total and the returns, with one arm's set or made unknown. With none left, the period is void."""
    stored, returns = orjson.loads(allocation), orjson.loads(metrics or "{}")
    if stored["weights"] and arm not in stored["weights"] | stored["holdings"]:
        raise Invalid(f"arm: {arm!r} is not among the arms or the holdings of this allocation")
    known = {name: value for name, value in (returns | {arm: payoff}).items() if value is not None}
    return amount_of_returns(allocation, known) if known else (None, None)


@contextmanager
def _naming(place: int) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise Invalid(f"payoffs[{place}].{error}") from None
    except Refusal as refusal:
        refusal.detail = f"payoffs[{place}].{refusal.detail}"
        raise
