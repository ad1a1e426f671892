"""The rows of "Which features matter" and "Why this decision?"."""

from hbandit.contract.decisions import DecisionView, StoredChoice
from hbandit.contract.results import ResultsView
from hbandit.web.dashboard.numbers import number, percent

_BARS, _CHOICES, _RIVALS = 10, 12, 3

# A label, the bar's length and the figure beside it.
Bar = tuple[str, float, str]


def importances(results: ResultsView) -> list[Bar]:
    return [(each.feature, each.importance, percent(each.importance)) for each in results.features[:_BARS]]


def effects(decision: DecisionView) -> list[Bar]:
    reasons = (decision.reasons or [])[:_BARS]
    return [(each["feature"], each["effect"], number(each["effect"], signed=True)) for each in reasons]


def considered(decision: DecisionView, sign: float) -> list[tuple[str, StoredChoice | None]]:
    """The chosen arms, then the others that the policy or else the caller thought best."""
    chosen = {choice.arm: choice for choice in decision.choices}
    estimates = {arm: sign * each["mean"] for arm, each in (decision.estimates or {}).items()}
    worth = estimates or decision.scores or {}
    rivals = sorted((arm for arm in worth if arm not in chosen), key=lambda arm: -worth[arm])
    return [(arm, chosen.get(arm)) for arm in [*list(chosen)[:_CHOICES], *rivals[:_RIVALS]]]
