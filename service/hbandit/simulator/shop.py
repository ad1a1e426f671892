"""The demo's shop: `auto` chooses each visitor's offer, beside a control that offers nothing."""

from collections.abc import Callable

import numpy as np

from hbandit import Client, FeedbackRequest, SelectRequest
from hbandit.client.answers import VersusControlView
from hbandit.simulator.players import FEEDBACK_RULES, send

_OFFERS = ("no-offer", "free-shipping", "ten-percent-off", "gift-wrap")
# The chance of a purchase under each offer. No offer is best for both kinds of visitor.
_CHANCES = {"new": (0.12, 0.13, 0.23, 0.10), "returning": (0.20, 0.35, 0.19, 0.21)}
_USUAL_BASKET = 40.0
_BATCH = 100


def run_shop(
    client: Client, name: str, visitors: int, advance: Callable[[int], None]
) -> VersusControlView | None:
    """Create the experiment `name`, serve the visitors, and give the verdict."""
    client.create_experiment(
        name, arms=_OFFERS, control={"arm": _OFFERS[0], "share": 0.3}, feedback=FEEDBACK_RULES, seed=0
    )
    rng = np.random.default_rng(0)
    for first in range(0, visitors, _BATCH):
        kinds = {
            f"visitor-{number}": "new" if rng.random() < 0.6 else "returning"
            for number in range(first, min(first + _BATCH, visitors))
        }
        selects = [
            SelectRequest(experiment=name, decision_id=visitor, unit=visitor, context={"visitor": kind})
            for visitor, kind in kinds.items()
        ]
        reports = []
        for visitor, decision in zip(kinds, send(selects, client.select, client.select_batch), strict=True):
            buys = rng.random() < _CHANCES[kinds[visitor]][_OFFERS.index(decision.arm)]
            spent = round(buys * _USUAL_BASKET * rng.lognormal(0, 0.7), 2)
            reports.append(FeedbackRequest(experiment=name, decision_id=visitor, payoff=spent))
        send(reports, client.feedback, client.feedback_batch)
        advance(len(kinds))
    return client.results(name)["versus_control"]
