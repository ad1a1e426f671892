"""Asks a live model for a decision's choices. A policy that fails does not fail the request."""

import numpy as np

from hbalgo import Choice, InvalidInput, Offer, create_policy
from hbalgo.offer import Floats
from hbalgo.policy import choose_and_explain
from hbandit.engine.learning.live import LiveModel


def draw_safely(
    model: LiveModel, offer: Offer, count: int, rng: np.random.Generator
) -> tuple[list[Choice], Floats]:
    """The choices, and the first one's distribution. Raises `InvalidInput` for an offer that will not do."""
    if model.model.name.policy != model.experiment.policy_key:
        # The policy that is being rebuilt will have to learn from this offer too.
        model.experiment.blank_policy.check_offer(offer)
    try:
        choices, first = choose_and_explain(model.learner, offer, count, rng)
        if not all(choice.probability > 0 for choice in choices):
            raise ArithmeticError("a probability is not a positive number")
    except InvalidInput:
        raise
    except Exception:
        model.failed_to_choose()
        return choose_and_explain(create_policy("uniform"), offer, count, rng)
    return choices, first
