"""Shell commands that call this very service."""

import json
import shlex
from typing import Any

from hbandit.contract.experiments import ExperimentView

# Always the same, so that the feedback finds its decision, and a second run adds nothing.
_TRIAL = "never-learned-trial"


def create(url: str, has_keys: bool) -> str:
    body = {"name": "checkout-offer", "arms": ["none", "free-shipping", "ten-off"]}
    return _curl(f"{url}/experiments", has_keys, body)


def call(url: str, has_keys: bool, experiment: ExperimentView, allocates: bool) -> str:
    """One decision and its feedback, neither of which is ever learned."""
    decision = {"experiment": experiment.name, "decision_id": _TRIAL}
    offer: dict[str, Any] = dict(decision)
    if experiment.arms is None:
        offer["arms"] = ["a", "b"]
        if size := experiment.dimension:
            offer["arms"] = [{"id": "a", "features": [0] * size}, {"id": "b", "features": [1] * size}]
    feedback = {**decision, "payoff": 0 if allocates else 1}
    if experiment.feedback.aggregate == "sum":
        feedback["feedback_id"] = "part-1"
    report = _curl(f"{url}/feedback", has_keys, feedback)
    if allocates:
        # An allocation cannot be deferred, but with no return it teaches nothing.
        unsent = report.replace(_TRIAL, "ITS-ID").replace(" \\\n ", "")
        return f"{_curl(f'{url}/allocate', has_keys, offer)}\n\n# {unsent}"
    return f"{_curl(f'{url}/select', has_keys, offer | {'defer': True})}\n\n{report}"


def _curl(url: str, has_keys: bool, body: dict[str, Any]) -> str:
    key = ' -H "Authorization: Bearer $HBANDIT_KEY"' if has_keys else ""
    return f"curl {shlex.quote(url)}{key} \\\n  --json {shlex.quote(json.dumps(body))}"
