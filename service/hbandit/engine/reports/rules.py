"""How each rule stands."""

import math

from hbalgo.rules import Rule
from hbandit.contract.results import ResultsView
from hbandit.contract.rules import RuleResult
from hbandit.engine.rules.stewards import Stewardship


async def rule_results(stewardship: Stewardship, view: ResultsView) -> list[RuleResult]:
    experiment, results = stewardship.experiment, []
    for rule, (standing, price) in zip(experiment.rules, await stewardship.standings(), strict=True):
        if price == math.inf or (price and experiment.policy["name"] != "auto"):
            price = _price_of_mixing(rule, view, experiment.sign)
        results.append(RuleResult(rule=rule.given, value=standing.value, holds=standing.holds, price=price))
    return results


def _price_of_mixing(rule: Rule, view: ResultsView, sign: float) -> float | None:
    """Where no price steers the policy, one more unit moves traffic from the cheapest arm to all."""
    costs = {arm.arm: arm.mean for each in view.metrics if each.metric == rule.metric for arm in each.arms}
    if not (arms := [arm for arm in view.arms if arm.arm in costs and arm.mean is not None]):
        return None
    cheapest = min(arms, key=lambda arm: costs[arm.arm])
    cost = sum(arm.share * (costs[arm.arm] - costs[cheapest.arm]) for arm in arms)
    gain = sum(arm.share * ((arm.mean or 0) - (cheapest.mean or 0)) for arm in arms)
    return max(sign * gain / cost, 0.0) if cost > 0 else None
