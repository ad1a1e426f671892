"""Two quick ways to give an experiment observations, and two to read what they show."""

import json


def results(server, name):
    return server.get(f"/experiments/{name}/results")


def warnings(server, name):
    return {warning["code"]: warning["message"] for warning in results(server, name)["warnings"]}


def import_rows(server, name, rows):
    answer = server.http.post(
        f"/experiments/{name}/import",
        content="\n".join(map(json.dumps, rows)),
        headers={"Content-Type": "application/x-ndjson"},
    )
    assert answer.status_code == 200, answer.text


def play(server, name, count, payoff_of, **offer):
    """Up to 1,000 decisions in one batch, then any feedback. Returns each arm and its payoff or None."""
    decisions = server.post("/select/batch", requests=[{"experiment": name, **offer}] * count)["results"]
    played = [(each["arm"], payoff_of(each["arm"])) for each in decisions]
    feedback = [
        {"experiment": name, "decision_id": each["decision_id"], "payoff": payoff}
        for each, (_, payoff) in zip(decisions, played, strict=True)
        if payoff is not None
    ]
    if feedback:
        answers = server.post("/feedback/batch", requests=feedback)["results"]
        assert answers == [{"status": "recorded"}] * len(feedback)
    return played
