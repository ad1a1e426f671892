"""Rules, as the dashboard tells them."""

import html
import re

from tests.support.results import results

RULES = [
    {"metric": "discount", "budget": 10_000, "period": "month"},
    {"metric": "discount", "max_mean": 0.002},
    {"arm": "<b>", "max_share": 0.9, "min_share": 0.05},
    {"feature": "brand", "value": "x", "max_share": 0.95},
    {"feature": "brand", "per_decision": 1},
    {"per_unit": 3, "period": "day"},
]


def text_of(server, part, **query):
    found = re.search(rf'id="{part}">(.*?)</section>', server.http.get("/", params=query).text, re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", found[1])).split())


def test_each_kind_of_rule_is_told_with_its_use_and_a_pin_is_the_reason(sqlite_server):
    server = sqlite_server
    arms = [{"id": arm, "features": {"brand": brand}} for arm, brand in [("<b>", "x"), ("plain", "y")]]
    name = server.create(arms=arms)
    assert server.http.patch(f"/experiments/{name}", json={"rules": RULES}).status_code == 200
    assert text_of(server, "changes", experiment=name).count(";") == len(RULES) - 1
    told = text_of(server, "rules", experiment=name)
    for words in [
        "Spend 10,000 of 'discount' each month",
        "Keep the mean of 'discount' at or below 0.002",
        "Give '<b>' at least 5% and at most 90% of the decisions",
        "Give arms whose 'brand' is \"x\" at most 95% of the decisions",
        "At most 1 choice with the same 'brand' in a decision",
        "A unit gets one arm at most 3 times each day",
    ]:
        assert words in told

    server.post("/select", experiment=name, decision_id="d", unit="u", pins={"0": "<b>"})
    server.post("/feedback", experiment=name, decision_id="d", payoff=30, metrics={"discount": 2500})
    assert not results(server, name)["rules"][1]["holds"]
    told = text_of(server, "rules", experiment=name)
    assert "2,500 this month" in told and "0.002 not met" in told
    assert "<b> was pinned by the request." in text_of(server, "why", experiment=name, decision="d")
