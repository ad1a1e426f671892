"""Shell commands that call this very service."""

import json
import shlex
from typing import Any

from hbandit.contract.experiments import ExperimentView


def create(url: str, has_keys: bool) -> str:
    body = {"name": "checkout-offer", "arms": ["none", "free-shipping", "ten-off"]}
    return _curl(f"{url}/experiments", has_keys, body)


def call(url: str, has_keys: bool, experiment: ExperimentView) -> str:
    """One decision and its feedback."""
    decision = {"experiment": experiment.name, "decision_id": f"try-{experiment.counts.decisions + 1}"}
    select: dict[str, Any] = dict(decision)
    if experiment.arms is None:
        select["arms"] = ["a", "b"]
        if size := experiment.dimension:
            select["arms"] = [{"id": "a", "features": [0] * size}, {"id": "b", "features": [1] * size}]
    feedback = {**decision, "payoff": 1}
    if experiment.feedback.aggregate == "sum":
        feedback["feedback_id"] = "part-1"
    return f"{_curl(f'{url}/select', has_keys, select)}\n\n{_curl(f'{url}/feedback', has_keys, feedback)}"


def _curl(url: str, has_keys: bool, body: dict[str, Any]) -> str:
    key = ' -H "Authorization: Bearer $HBANDIT_KEY"' if has_keys else ""
    return f"curl {shlex.quote(url)}{key} \\\n  --json {shlex.quote(json.dumps(body))}"
