"""Counts decisions that were made elsewhere under the rules. It blocks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson

from hbalgo import Offer, Policy
from hbalgo.rules import Governor
from hbalgo.rules.drawing import Drawing, uses_of
from hbalgo.rules.governor import Use
from hbandit.engine.local.checking import Arrival
from hbandit.engine.offers import particulars

# So many of a group are scored again, to find what they should cost and what the price is.
_SCORED = 16


def witness(governor: Governor, policy: Policy[Any], arrivals: Sequence[Arrival]) -> None:
    rng, costs = np.random.default_rng(), dict[int, float]()
    for number, (row, offered) in enumerate(arrivals):
        places = [offered.arms.index[arm] for arm, _ in orjson.loads(row["choices"])]
        uses = uses_of(governor.rules, Offer(offered.arms), places)
        if governor.guidance.aims and number % -(-len(arrivals) // _SCORED) == 0:
            offer = particulars.unpack(offered.arms, row["context"])
            drawing = Drawing(policy, offer, len(places), rng, governor)
            list(drawing.slots())
            uses |= (charges := drawing.charges(places))
            costs = {index: use.amount / use.size for index, use in charges.items()}
        else:
            uses |= {index: Use(len(places), cost * len(places)) for index, cost in costs.items()}
        governor.count(uses, particulars.ruling_of(row["context"], ["broke"]).get("broke", ()))
