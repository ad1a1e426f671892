"""A caller's scores, features that are merged, and explanations, from the select to the export."""

import json

import numpy as np
import pytest

from hbandit import Client
from tests.hbandit.web.api.test_units import Site
from tests.support.corrections import exported

SCORES = {"film-7": 0.93, "film-8": 0.41, "film-9": -3.0}
WORTH = {"a": 4.0, "b": 3.0, "c": 2.0, "d": 1.0}


def refusal(server, path, **body):
    answer = server.http.post(path, json=body)
    return answer.status_code, answer.json()["detail"]


def pages(server, name, count, seed=0, scored=True):
    """Two slots, of which the second pays half. Only the scores and the price tell the arms apart."""
    rng, requests, worths = np.random.default_rng(seed), [], []
    for number in range(count):
        worths.append(dict(zip(WORTH, rng.permutation(list(WORTH.values())).tolist(), strict=True)))
        arms = [{"id": arm, "features": {"price": worth}} for arm, worth in worths[-1].items()]
        offer = {"arms": arms, "scores": worths[-1] if scored else None, "context": {"noise": rng.random()}}
        requests.append({"experiment": name, "decision_id": f"{seed}-{number}", "count": 2, **offer})
    reports = [
        {
            "experiment": name,
            "decision_id": decision["decision_id"],
            "arm": choice["arm"],
            "payoff": worth[choice["arm"]] / (1 + slot) * rng.uniform(0.8, 1.2),
        }
        for decision, worth in zip(
            server.post("/select/batch", requests=requests)["results"], worths, strict=True
        )
        for slot, choice in enumerate(decision["choices"])
    ]
    results = server.post("/feedback/batch", requests=reports)["results"]
    assert {each["status"] for each in results} == {"recorded"}


def test_scores_alone_are_the_offer_and_are_kept(server):
    site = Site(server, arms=["other"])
    server.post(f"{site.path}/arms", put=[{"id": "film-8", "features": {"year": 1998}}])
    select = {"experiment": site.name, "scores": SCORES, "count": 5, "decision_id": "d", "context": {"x": 1}}
    answer = server.post("/select", **select)
    assert {choice["arm"] for choice in answer["choices"]} == set(SCORES)
    stored = site.decision("d")
    assert stored["offered"] == ["film-7", {"id": "film-8", "features": {"year": 1998}}, "film-9"]
    assert (stored["scores"], stored["context"]) == (SCORES, {"x": 1})
    assert server.post("/select", **select | {"scores": dict(reversed(SCORES.items()))}) == answer
    assert refusal(server, "/select", **select | {"scores": SCORES | {"film-7": 1}})[0] == 409


def test_scores_may_have_any_size(sqlite_server):
    scores = {"a": 1.7e18, "b": 1.5e308, "c": 1e308, "d": -1e308}
    name = sqlite_server.create()
    odds = sqlite_server.post("/select", experiment=name, scores=scores, explain=True)["probabilities"]
    assert max(odds, key=odds.get) == "b"


@pytest.mark.parametrize(
    ("fields", "detail"),
    [
        ({"scores": {}}, "scores: must not be empty"),
        ({"scores": [1]}, "scores: must be an object"),
        ({"scores": {"a": "1"}}, "scores.a: must be a number"),
        ({"scores": {"a": None}}, "scores.a: must be a number"),
        ({"scores": {"z": 1}, "arms": ["a"]}, "scores: 'z' is not among the offered arms"),
        ({"scores": dict.fromkeys(range(20_001), 1)}, "scores: must have at most 20000 items"),
    ],
    ids=range(6),
)
def test_bad_scores(sqlite_server, fields, detail):
    status, found = refusal(sqlite_server, "/select", experiment=sqlite_server.create(arms=["a"]), **fields)
    assert status == 422 and found.startswith(detail)


@pytest.mark.parametrize("registered", [True, False])
def test_named_features_are_merged_over_those_that_an_arm_inherits(server, registered):
    known = [{"id": arm, "features": {"price": 2.0, "genre": "war"}} for arm in "abcd"]
    site = Site(server, arms=None if registered else known)
    if registered:
        server.post(f"{site.path}/arms", put=known)
    sent = {"a": {"price": 1.0, "new": True}, "b": {"genre": None}, "c": {}, "z": {"x": 1.0, "y": None}}
    arms = [*({"id": arm, "features": features} for arm, features in sent.items()), "d"]
    decision_id = server.post("/select", experiment=site.name, arms=arms)["decision_id"]
    assert [arm["features"] for arm in site.decision(decision_id)["offered"]] == [
        {"price": 1.0, "genre": "war", "new": True},
        {"price": 2.0},
        {"price": 2.0, "genre": "war"},
        {"x": 1.0},
        {"price": 2.0, "genre": "war"},
    ]
    many = [{"id": "a", "features": dict.fromkeys(range(255), 1)}]
    assert "has over 256" in refusal(server, "/select", experiment=site.name, arms=many)[1]


@pytest.mark.parametrize("query", ["format=jsonl", "format=csv&offered=once", "format=parquet"])
def test_importing_an_export_gives_the_same_scores_features_and_state(server, query):
    names = [server.create(feedback={"default_payoff": None}) for _ in range(2)]
    for name in names:
        server.post(f"/experiments/{name}/arms", put=[{"id": "a", "features": {"genre": "war"}}])
    pages(server, names[0], 60)
    removed = {"arms": [{"id": "a", "features": {"genre": None, "x": 1}}, "b"], "scores": {"b": 0.1}}
    for decision_id in ("learned", "pending"):
        server.post("/select", experiment=names[0], decision_id=decision_id, **removed)
    server.post("/feedback", experiment=names[0], decision_id="learned", payoff=1)
    file = server.http.get(f"/experiments/{names[0]}/decisions?{query}").content
    path = f"/experiments/{names[1]}/import?{query.partition('&')[0]}"
    server.http.post(path, content=file).raise_for_status()
    before, after = (
        [(row["offered"], row["context"], row["scores"]) for row in exported(server, name)] for name in names
    )
    assert before[-1] == ([{"id": "a", "features": {"x": 1}}, "b"], {}, {"b": 0.1})
    assert after == before[:-1] and sorted(after[0][2].values()) == [1, 2, 3, 4]
    assert server.get(f"/experiments/{names[0]}/state") == server.get(f"/experiments/{names[1]}/state")


def test_an_imported_row_s_scores_are_its_offer(sqlite_server):
    name = sqlite_server.create()
    row = json.dumps({"arm": "film-8", "payoff": 1, "scores": SCORES})
    sqlite_server.http.post(f"/experiments/{name}/import?format=jsonl", content=row).raise_for_status()
    (found,) = exported(sqlite_server, name)
    assert (found["offered"], found["scores"]) == (list(SCORES), SCORES)


def test_an_erasure_removes_a_unit_s_scores_and_explanations(server):
    site = Site(server, arms=None)
    server.post("/select", experiment=site.name, scores=SCORES, unit="u", decision_id="d", explain=True)
    site.feedback("d", 1)
    server.post(f"{site.path}/corrections", erase={"unit": "u"})
    assert [site.decision("d")[field] for field in ("scores", "estimates", "reasons")] == [None] * 3
    assert [row["scores"] for row in exported(server, site.name)] == [None]


def test_evaluating_the_scores_and_a_policy_without_a_feature(sqlite_server):
    name = sqlite_server.create(policy={"name": "uniform"}, seed=1, feedback={"default_payoff": None})
    for seed in range(2):
        pages(sqlite_server, name, 400, seed)
    with Client(sqlite_server.url) as client:
        ranked = client.evaluate(name, scores=True)
        seeing = client.evaluate(name, policy="auto", without=["scores"])
        blind = client.evaluate(name, policy="auto", without=["scores", "price"])
    assert (ranked["slots"], ranked["observations"]) == (2, 1600)
    assert "sum of its slots" in ranked["assumption"]
    assert ranked["logged_mean"] == pytest.approx(2.5 * 1.5, rel=0.05)
    assert [each["value"] for each in ranked["estimates"]] == pytest.approx([4 + 3 / 2] * 3, rel=0.15)
    assert blind["estimates"][1]["value"] == pytest.approx(2.5 * 1.5, rel=0.12)
    assert seeing["estimates"][1]["value"] > 4.8


def test_evaluations_that_make_no_sense(sqlite_server):
    site = Site(sqlite_server)
    site.feedback(sqlite_server.post("/select", experiment=site.name)["decision_id"], 1)
    for body, detail in (
        ({"scores": True}, "scores: no offer in the log has any"),
        ({"scores": False}, "give either"),
        ({"scores": True, "arm": "a"}, "give either"),
        ({"scores": True, "without": ["x"]}, "without: goes with `policy`"),
    ):
        status, found = refusal(sqlite_server, f"{site.path}/evaluate", **body)
        assert status == 422 and detail in found


def test_auto_starts_by_following_the_scores_and_explains_itself(server):
    name = server.create(goal="minimize", seed=1)
    requests = [{"experiment": name, "scores": SCORES, "decision_id": number} for number in range(100)]
    arms = [each["arm"] for each in server.post("/select/batch", requests=requests)["results"]]
    assert arms.count("film-7") > 60

    name = server.create(seed=1, sticky_seconds=60, feedback={"default_payoff": None})
    for seed in range(4):
        pages(server, name, 100, seed, scored=False)
    arms = {"a": {"price": 4.0}, "b": {"price": 1.0}}
    with Client(server.url) as client:
        first, retry, reused = (
            client.select(name, arms, {"noise": 0.5}, decision_id=key, unit="u", explain=True)
            for key in "dde"
        )
        unasked, results = client.select(name, arms, unit="u"), client.results(name)
        assert client.get_decision(name, "d")["estimates"] == first.estimates
    assert first.estimates["a"]["mean"] == pytest.approx(4, rel=0.25)
    assert first.estimates["b"]["mean"] < 2 and 0 < first.estimates["a"]["standard_error"] < 1
    assert first.reasons[0]["feature"] == "price"
    assert first == retry and (reused.reused, reused.reasons) == (True, first.reasons)
    assert (unasked.estimates, unasked.reasons) == (None, None)
    assert results["features"][0]["feature"] == "price"
    assert [each["effect"] for each in results["slots"]] == pytest.approx([1, 0.5], abs=0.2)
