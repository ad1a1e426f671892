"""A policy's explanation as plain JSON."""

from typing import Any

from hbalgo.offer import Offer
from hbalgo.policy import Policy


def reasoning_of(policy: Policy[Any], offer: Offer, arm: str) -> dict[str, Any]:
    """`estimates` and `reasons` as answers have them, if the policy has any."""
    if (explanation := policy.explain(offer, arm)) is None:
        return {}
    estimates = explanation.estimates.items()
    return {
        "estimates": {key: {"mean": mean, "standard_error": error} for key, (mean, error) in estimates},
        "reasons": [{"feature": feature, "effect": effect} for feature, effect in explanation.reasons],
    }
