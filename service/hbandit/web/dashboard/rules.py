"""Each rule in words, with how much of it is used."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from hbandit.contract.rules import RuleResult
from hbandit.web.dashboard.numbers import counted, number, percent, set_share
from hbandit.web.dashboard.scales import short

_DIGITS = 10


class Use(NamedTuple):
    """`filled` is the share of the rule's upper limit that is used, if it has one."""

    figure: str
    filled: float | None


def in_words(rule: Mapping[str, Any]) -> str:
    match rule:
        case {"metric": metric, "budget": budget, "period": period}:
            return f"Spend {short(budget, _DIGITS)} of {metric!r} each {period}"
        case {"metric": metric, "max_mean": most}:
            return f"Keep the mean of {metric!r} at or below {short(most, _DIGITS)}"
        case {"feature": feature, "per_decision": most}:
            return f"At most {counted(most, 'choice')} with the same {feature!r} in a decision"
        case {"per_unit": most, "period": period}:
            return f"A unit gets one arm at most {counted(most, 'time')} each {period}"
    value = json.dumps(rule.get("value"), ensure_ascii=False).removesuffix(".0")
    who = repr(rule["arm"]) if "arm" in rule else f"arms whose {rule['feature']!r} is {value}"
    bounds = {"at least": "min_share", "at most": "max_share"}
    shares = " and ".join(f"{words} {set_share(rule[key])}" for words, key in bounds.items() if key in rule)
    return f"Give {who} {shares} of the decisions"


def use(result: RuleResult) -> Use:
    rule, value = result.rule, result.value
    if value is None:
        return Use("no decision yet", None)
    keys = ("budget", "max_mean", "max_share", "per_decision", "per_unit")
    limit = next((rule[key] for key in keys if key in rule), 0)
    filled = min(max(value / limit, 0), 1) if limit > 0 else None
    if "budget" in rule:
        return Use(f"{number(value)} this {rule['period']}".replace("this day", "today"), filled)
    if "max_mean" in rule:
        return Use(number(value), filled)
    return Use(
        percent(value) if rule.keys() & {"min_share", "max_share"} else f"at most {value:,.0f}", filled
    )
