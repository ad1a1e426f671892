"""Two quick ways to give an experiment observations."""

import json


def import_rows(server, name, rows):
    answer = server.http.post(
        f"/experiments/{name}/import",
        content="\n".join(map(json.dumps, rows)),
        headers={"Content-Type": "application/x-ndjson"},
    )
    assert answer.status_code == 200, answer.text


def play(server, name, count, payoff_of, **offer):
    """Up to 1,000 decisions in one batch, then their feedback. Returns each arm and payoff."""
    decisions = server.post("/select/batch", requests=[{"experiment": name, **offer}] * count)["results"]
    feedback = [
        {"experiment": name, "decision_id": each["decision_id"], "payoff": payoff_of(each["arm"])}
        for each in decisions
    ]
    assert server.post("/feedback/batch", requests=feedback)["results"] == [{"status": "recorded"}] * count
    return [(each["arm"], given["payoff"]) for each, given in zip(decisions, feedback, strict=True)]
