"""Both of Microsoft's PyPI clients, unchanged, against a real server."""

import json
import warnings
from contextlib import closing

import numpy as np
import pytest

from tests.support.node import script
from tests.support.server import Server, eventually

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    from azure.ai.personalizer import PersonalizerClient as NewClient
    from azure.cognitiveservices.personalizer import PersonalizerClient as OldClient
    from azure.cognitiveservices.personalizer import models
    from azure.core.credentials import AzureKeyCredential
    from azure.core.exceptions import HttpResponseError
    from msrest.authentication import CognitiveServicesCredentials
    from msrest.exceptions import HttpOperationError

ACTIONS = [{"id": drink, "features": [{"drink": {"kind": drink}}]} for drink in ("tea", "juice", "soup")]
UNIFORM = {"name": "uniform"}


class New:
    error = HttpResponseError

    def __init__(self, endpoint, key):
        self.client = NewClient(endpoint, AzureKeyCredential(key))
        self.rank, self.activate, self.close = self.client.rank, self.client.activate, self.client.close

    def reward(self, event_id, value):
        self.client.reward(event_id, {"value": value})

    @staticmethod
    def cause(error):
        return error.error


class Old:
    error = HttpOperationError

    def __init__(self, endpoint, key):
        self.client = OldClient(endpoint, CognitiveServicesCredentials(key))
        self.reward, self.close = self.client.events.reward, self.client.close
        self.activate = self.client.events.activate

    def rank(self, request):
        return self.client.rank(models.RankRequest.from_dict(request)).serialize(keep_readonly=True)

    @staticmethod
    def cause(error):
        # This client reads an error's body for Rank only.
        if isinstance(error, models.ErrorResponseException):
            return error.error.error
        return models.ErrorResponse.from_dict(error.response.json()).error


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('personalizer')}/db"
    with Server(url, admin_keys="admin", client_keys="client") as running:
        yield running


@pytest.fixture(params=[New, Old])
def connect(request, server, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    return lambda name, key="client": closing(request.param(f"{server.url}/experiments/{name}", key))


def observations(server, name):
    return server.get(f"/experiments/{name}")["counts"]["observations"]


def test_a_preference_that_depends_on_the_context_is_learned(server, connect):
    rng, liked, hits = np.random.default_rng(0), {"cold": "soup", "hot": "juice"}, []
    with connect(server.create(seed=1)) as azure:
        for visit in range(160):
            weather = ["cold", "hot"][rng.integers(2)]
            context = [{"place": {"weather": weather}}]
            answer = azure.rank({"actions": ACTIONS, "contextFeatures": context, "eventId": str(visit)})
            hits.append(answer["rewardActionId"] == liked[weather])
            azure.reward(answer["eventId"], 1e6 * (hits[-1] + 0.2 * rng.standard_t(2)))
    # Without the context, the most that can be had is a half.
    assert np.mean(hits[-60:]) > 0.75


def test_the_ranking_leads_with_the_choice_and_ends_with_the_excluded(server, connect):
    with connect(server.create(policy=UNIFORM)) as azure:
        request = {"actions": ACTIONS, "excludedActions": ["tea", "absent"], "eventId": "e"}
        answer = azure.rank(request)
        assert azure.rank(request) == answer
        assert azure.rank({"actions": ACTIONS})["eventId"]
    assert answer["ranking"][0] == {"id": answer["rewardActionId"], "probability": 0.5}
    assert answer["ranking"][2] == {"id": "tea", "probability": 0}


@pytest.mark.parametrize("event_id", ["2026/12/a b%2F?é", "x/reward"])
def test_a_deferred_event_waits_for_activation_and_a_second_reward_is_ignored(server, connect, event_id):
    name = server.create(stated=False, policy=UNIFORM)
    with connect(name) as azure:
        azure.rank({"actions": ACTIONS, "eventId": event_id, "deferActivation": True})
        azure.reward(event_id, -250.0)
        azure.reward(event_id, 9.0)
        assert observations(server, name) == 0
        azure.activate(event_id)
    (row,) = map(json.loads, server.http.get(f"/experiments/{name}/decisions").iter_lines())
    assert (row["decision_id"], row["payoff"], row["observation_number"]) == (event_id, -250, 1)


@pytest.mark.parametrize("rewards", [(1.0, 1.0), (1.0, 0.0), (-1.0, -1.0)])
def test_with_no_settings_an_event_with_no_reward_counts_as_0(server, connect, rewards):
    name = server.create(stated=False, policy=UNIFORM)
    with connect(name) as azure:
        for visit in range(40):
            event_id = azure.rank({"actions": ACTIONS})["eventId"]
            if visit % 2:
                azure.reward(event_id, rewards[visit // 2 % 2])
    eventually(lambda: observations(server, name) == 40)
    results = server.get(f"/experiments/{name}/results")
    assert (results["mean"], results["silence"]["counted_as"]) == (pytest.approx(sum(rewards) / 4), 0)


def test_under_sum_rewards_add_up_and_a_retried_request_counts_once(server, connect):
    name = server.create(policy=UNIFORM, feedback={"aggregate": "sum"})
    with connect(name) as azure:
        azure.rank({"actions": ACTIONS, "eventId": "e"})
        azure.reward("e", 5.0)
        azure.reward("e", 5.0)
    for _ in range(2):
        path, headers = f"/experiments/{name}/personalizer/events/e/reward", {"x-ms-client-request-id": "r"}
        assert server.http.post(path, json={"value": 7}, headers=headers).status_code == 204
    feedback = server.get(f"/experiments/{name}/decisions/e")["feedback"]
    assert sorted(each["payoff"] for each in feedback) == [5, 5, 7]


@pytest.mark.parametrize("version", ["v1.0", "v1.1-preview.1", "v1.1-preview.2", "v1.1-preview.3"])
def test_every_version_is_served(server, version):
    name = server.create(policy=UNIFORM)
    path = f"/experiments/{name}/personalizer/{version}"
    rank = {"actions": ACTIONS, "eventId": "e", "deferActivation": True}
    calls = [("rank", rank), ("events/e/activate", None), ("events/e/reward", {"value": 1})]
    statuses = [
        server.http.post(f"{path}/{call}?api-version=x", json=body).status_code for call, body in calls
    ]
    assert (statuses, observations(server, name)) == ([201, 204, 204], 1)


def test_features_are_flattened(server, connect):
    name = server.create(policy=UNIFORM)
    context = [
        {"user": {"age": 30, "_id": "private", "tags": ["new"], "none": None}, "_trace": {"a": 1}},
        {"taste": [0.5, -1], "seen": [{"genre": "x"}, {"genre": "y"}], "mobile": True},
    ]
    with connect(name) as azure:
        azure.rank({"actions": [{"id": "a", "features": []}], "contextFeatures": context, "eventId": "e"})
    assert server.get(f"/experiments/{name}/decisions/e")["context"] == {
        "user.age": 30,
        "user.tags=new": True,
        "taste[0]": 0.5,
        "taste[1]": -1,
        "seen.genre": "x",
        "seen.genre#2": "y",
        "mobile": True,
    }


def test_a_long_vector_is_an_embedding(server, connect):
    name, vector = server.create(), np.random.default_rng(0).normal(size=384).tolist()
    features = [{"text": {"vector": vector, "language": "de"}}]
    with connect(name) as azure:
        azure.rank(
            {"actions": [{"id": "a", "features": features}], "contextFeatures": features, "eventId": "e"}
        )
    decision, stored = (
        server.get(f"/experiments/{name}/decisions/e"),
        {"text.vector": vector, "text.language": "de"},
    )
    assert decision["context"] == decision["offered"][0]["features"] == stored


def test_the_clients_can_read_our_errors(server, connect):
    name = server.create(policy=UNIFORM)
    for experiment, key, call, code, words in [
        (name, "wrong", lambda azure: azure.rank({"actions": ACTIONS}), "unauthorized", "key"),
        ("absent", "client", lambda azure: azure.rank({"actions": ACTIONS}), "unknown_experiment", "absent"),
        (name, "client", lambda azure: azure.rank({"actions": ACTIONS * 2}), "invalid_input", "actions: "),
        (name, "client", lambda azure: azure.reward("absent", 1.0), "unknown_decision", "eventId: "),
        (name, "client", lambda azure: azure.activate("absent"), "unknown_decision", "eventId: "),
    ]:
        with connect(experiment, key) as azure, pytest.raises(azure.error) as raised:
            call(azure)
        assert azure.cause(raised.value).code == code
        assert words in azure.cause(raised.value).message


def ranking_with(features):
    return f'{{"actions": [{{"id": "a"}}], "contextFeatures": [{features}]}}'


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("rank", "{", 422, "not valid JSON"),
        ("rank", '{"actions": []}', 422, "actions: must not be empty"),
        ("rank", '{"actions": [{"id": "a"}], "excludedActions": ["a"]}', 422, "excludedActions"),
        ("rank", '{"actions": [{"id": "a"}], "event_id": "e"}', 422, "event_id"),
        ("rank", ranking_with('{"x": NaN}'), 422, "contextFeatures.x"),
        ("rank", ranking_with(f'{{"x": {10**400}}}'), 422, "contextFeatures.x"),
        ("rank", ranking_with(r'{"x": "\u0000"}'), 422, "NUL"),
        ("rank", ranking_with(f'{{"x": {[0] * 300_000}}}'), 422, "contextFeatures"),
        ("rank", ranking_with(json.dumps({"x": [True] * 257})), 422, "over 256 features"),
        ("rank", ranking_with('{"name":' * 100 + "1" + "}" * 100), 422, "full name"),
        ("v1.0/events/e/reward", '{"value": 1e309}', 422, "value"),
        (f"events/{'e' * 257}/activate", "", 422, "eventId"),
        ("multislot/rank", "{}", 404, "routes"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_is_named_in_personalizers_shape(server, path, body, status, words):
    name = server.create(policy=UNIFORM)
    answer = server.http.post(f"/experiments/{name}/personalizer/{path}", content=body)
    assert (answer.status_code, answer.json()["error"].keys()) == (status, {"code", "message"})
    assert words in answer.json()["error"]["message"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("client", "endpoint"), [("rest", "{}/experiments/{}"), ("cognitiveservices", "{}?experiment={}")]
)
def test_microsofts_npm_clients_rank_activate_and_reward(server, client, endpoint):
    name = server.create(policy=UNIFORM)
    request = {"actions": ACTIONS, "excludedActions": ["soup"], "eventId": "visit 7", "deferActivation": True}
    ranked = script("personalizer.cjs", client, endpoint.format(server.url, name), "client", request)
    assert [action["probability"] for action in ranked["ranking"]] == [0.5, 0.5, 0]
    row = server.get(f"/experiments/{name}/decisions")
    assert (row["decision_id"], row["arm"]) == ("visit 7", ranked["rewardActionId"])
    assert (row["payoff"], row["status"]) == (54.9, "observed")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("client", "path", "remedy"),
    [
        ("multislot", "/experiments/drinks", "/select with `count`"),
        ("cognitiveservices", "/experiments/drinks", "?experiment=NAME"),
        ("cognitiveservices", "", "?experiment=NAME"),
    ],
)
def test_an_npm_client_is_told_what_to_do_instead(server, client, path, remedy):
    answer = script("personalizer.cjs", client, server.url + path, "admin", {"actions": ACTIONS})
    assert remedy in answer["error"]["message"]
