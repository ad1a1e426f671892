"""How each rule stands."""

import math

from hbalgo.rules import Rule
from hbandit.contract.results import ResultsView, WarningView
from hbandit.contract.rules import RuleResult
from hbandit.engine.rules.stewards import Stewardship

# Before so many observations, a cost may just not have come yet.
_PATIENCE = 100


async def rule_results(stewardship: Stewardship, view: ResultsView) -> list[RuleResult]:
    experiment, results = stewardship.experiment, []
    for rule, (standing, price) in zip(experiment.rules, await stewardship.standings(), strict=True):
        if price == math.inf or (price and experiment.policy["name"] != "auto"):
            price = _price_of_mixing(rule, view, experiment.sign)
        results.append(RuleResult(rule=rule.given, value=standing.value, holds=standing.holds, price=price))
    return results


def rule_warnings(results: list[RuleResult], view: ResultsView) -> list[WarningView]:
    """A misspelt metric would leave its rule holding while the money is spent."""
    unheard = {each.rule.get("metric") for each in results if each.price is None and not each.value}
    names = sorted(map(repr, unheard - {None, *(each.metric for each in view.metrics)}))
    if not names or view.observations < _PATIENCE:
        return []
    message = (
        f"No feedback has reported {' or '.join(names)}, so its rule limits nothing. "
        "Report it in the feedback's `metrics`, under just that name."
    )
    return [WarningView(code="unreported_metric", message=message)]


def _price_of_mixing(rule: Rule, view: ResultsView, sign: float) -> float | None:
    """Where no price steers the policy, one more unit moves traffic from the cheapest arm to all."""
    costs = {arm.arm: arm.mean for each in view.metrics if each.metric == rule.metric for arm in each.arms}
    if not (arms := [arm for arm in view.arms if arm.arm in costs and arm.mean is not None]):
        return None
    cheapest = min(arms, key=lambda arm: costs[arm.arm])
    cost = sum(arm.share * (costs[arm.arm] - costs[cheapest.arm]) for arm in arms)
    gain = sum(arm.share * ((arm.mean or 0) - (cheapest.mean or 0)) for arm in arms)
    return max(sign * gain / cost, 0.0) if cost > 0 else None
