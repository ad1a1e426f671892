"""The rows of "Which features matter" and "Why this decision?"."""

import json
from itertools import islice

from hbandit.contract.decisions import DecisionView, StoredChoice
from hbandit.contract.results import ResultsView
from hbandit.web.dashboard.numbers import number, percent

_BARS, _CHOICES, _RIVALS = 10, 12, 3

# A label, the bar's length and the figure beside it.
Bar = tuple[str, float, str]


def _named(feature: str) -> str:
    return {"id": "the arm itself", "scores": "your scores"}.get(feature, feature)


def importances(results: ResultsView) -> list[Bar]:
    return [
        (_named(each.feature), each.importance, percent(each.importance)) for each in results.features[:_BARS]
    ]


def effects(decision: DecisionView) -> list[Bar]:
    reasons = (decision.reasons or [])[:_BARS]
    return [
        (_named(each["feature"]), each["effect"], number(each["effect"], signed=True)) for each in reasons
    ]


def circumstances(decision: DecisionView) -> list[tuple[str, str]]:
    """The first fields of its context."""

    def shown(value: object) -> str:
        if isinstance(value, list):
            return f"a list of {len(value):,}"
        return value if isinstance(value, str) else json.dumps(value).removesuffix(".0")

    return [(name, shown(value)) for name, value in islice(decision.context.items(), _BARS)]


def best_arm(decision: DecisionView, sign: float) -> str:
    """The chosen one, where there is a tie."""
    estimates = decision.estimates or {}
    return max(estimates, key=lambda arm: (sign * estimates[arm]["mean"], arm == decision.arm))


def considered(decision: DecisionView, sign: float) -> list[tuple[str, StoredChoice | None]]:
    """The chosen arms, then the others that the policy or else the caller thought best."""
    chosen = {choice.arm: choice for choice in decision.choices}
    estimates = {arm: sign * each["mean"] for arm, each in (decision.estimates or {}).items()}
    worth = estimates or decision.scores or {}
    rivals = sorted((arm for arm in worth if arm not in chosen), key=lambda arm: -worth[arm])
    return [(arm, chosen.get(arm)) for arm in [*list(chosen)[:_CHOICES], *rivals[:_RIVALS]]]
