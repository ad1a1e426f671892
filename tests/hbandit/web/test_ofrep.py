"""OpenFeature's own OFREP providers, unchanged, against a real server."""

import json

import pytest
from openfeature import api
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext

from tests.support.node import script
from tests.support.server import Server

FLAGS = "/ofrep/v1/evaluate/flags"
ARMS = ["none", "ten-off"]
USER = {"targetingKey": "user-1"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('ofrep')}/db"
    with Server(url, admin_keys="admin", client_keys="client") as running:
        yield running


def by_python(url, key, calls):
    provider = OFREPProvider(url, headers_factory=lambda: {"Authorization": f"Bearer {key}"})
    provider.session.trust_env = False
    api.set_provider_and_wait(provider)
    with provider.session:
        for flag, context, *rest in calls:
            fallback = rest[0] if rest else "fallback"
            kind = {str: "string", int: "integer", float: "float", bool: "boolean"}[type(fallback)]
            attributes = dict(context)
            given = EvaluationContext(attributes.pop("targetingKey", None), attributes)
            found = getattr(api.get_client(), f"get_{kind}_details")(flag, fallback, given)
            yield found.value, found.reason, found.error_code and found.error_code.value, found.flag_metadata
    api.shutdown()


def by_node(url, key, calls):
    for found in script("openfeature.js", url, key, calls):
        yield found["value"], found["reason"], found.get("errorCode"), found["flagMetadata"]


PROVIDERS = pytest.mark.parametrize("evaluate", [by_python, pytest.param(by_node, marks=pytest.mark.slow)])


@PROVIDERS
def test_a_flag_is_a_sticky_decision_that_takes_feedback_by_unit(server, evaluate):
    name = server.create(arms=ARMS)
    context = {**USER, "plan": {"seats": 3}, "tags": ["new"], "cart": [{"sku": "x"}], "email": None}
    first, again = evaluate(server.url, "client", [(name, context), (name, USER)])
    arm, reason, error, metadata = first
    assert (again, reason, error, metadata["group"]) == (first, "SPLIT", None, "policy")
    receipt = server.post("/feedback", experiment=name, unit="user-1", feedback_id="order", payoff=5)
    assert receipt == {"status": "recorded", "decision_id": metadata["decision_id"]}
    row = server.get(f"/experiments/{name}/decisions")
    assert (row["arm"], row["probability"], row["unit"]) == (arm, metadata["probability"], "user-1")
    assert row["context"] == {"plan.seats": 3, "tags": ["new"], "cart[0].sku": "x"}


@PROVIDERS
def test_a_flag_has_the_type_that_its_arms_were_given_in(server, evaluate):
    off = {"share": 1}
    cases = [
        ({"arms": [10]}, -1, 10),
        ({"arms": [{"id": 0.5, "features": {"a": 1}}]}, -1.5, 0.5),
        ({"arms": [1, 2.5], "control": off | {"arm": 1}}, -1.5, 1.0),
        ({"arms": [True]}, False, True),
        ({"arms": [True], "control": off | {"arm": False}}, True, False),
        ({"arms": ["10"]}, "fallback", "10"),
        ({"arms": [10, "none"], "control": off | {"arm": 10}}, "fallback", "10"),
        ({"arms": [2**60]}, "fallback", str(2**60)),
    ]
    calls = [(server.create(**settings), USER, fallback) for settings, fallback, _ in cases]
    found = [each[:3] for each in evaluate(server.url, "client", calls)]
    assert found == [(value, "SPLIT", None) for *_, value in cases]


def test_the_type_follows_the_arms_and_an_experiment_from_before_types_keeps_its_strings(server):
    def value_after(name, arms):
        server.http.patch(f"/experiments/{name}", json={"arms": arms}).raise_for_status()
        return server.post(f"{FLAGS}/{name}", context=USER)["value"]

    name = server.create(arms=[10])
    assert server.post("/select", experiment=name)["arm"] == "10"
    changes = [(["20"], 20), ([False], False), (["30"], "30"), ([0.5], 0.5)]
    assert [value_after(name, arms) for arms, _ in changes] == [value for _, value in changes]

    old = server.create(stated=False, arms=[10])
    earlier = "json_remove(definition, '$.arm_type', '$.says_sticky')"
    server.sql(f"UPDATE experiments SET definition = {earlier} WHERE name = '{old}'")
    assert server.post("/experiments", name=old, arms=[10])["arms"] == ["10"]
    assert value_after(old, [20]) == "20"


@PROVIDERS
def test_a_failure_gives_the_callers_default_and_the_protocols_code(server, evaluate):
    name = server.create(arms=ARMS)
    calls = [("missing", USER), ("no name", USER), (name, {}), (name, {"targetingKey": "x" * 257})]
    codes = ["FLAG_NOT_FOUND", "FLAG_NOT_FOUND", "TARGETING_KEY_MISSING", "INVALID_CONTEXT"]
    found = [*evaluate(server.url, "client", calls), *evaluate(server.url, "wrong", [(name, USER)])]
    assert [each[:3] for each in found] == [("fallback", "ERROR", code) for code in [*codes, "GENERAL"]]
    assert server.get(f"/experiments/{name}")["counts"]["decisions"] == 0


@pytest.mark.parametrize(
    "value",
    [
        "x" * 1025,
        "a\0b",
        1e300,
        10**30,
        ["tag"] * 257,
        [0.5] * 1025,
        [{"sku": "x", "price": 1}] * 200,
        [True] * 255,
        {"b" * 256: 1},
    ],
    ids=lambda value: str(value)[:12].replace("\0", ""),
)
def test_an_attribute_past_a_limit_is_left_out_and_named(server, value):
    name = server.create(arms=ARMS)
    context = {**USER, "a": value, "country": "DE", "user": {"plan": "pro", "token": "t" * 2000}}
    metadata = server.post(f"{FLAGS}/{name}", context=context)["metadata"]
    assert set(metadata["ignored"].split(", ")) == {"a", "user"}
    assert server.get(f"/experiments/{name}/decisions")["context"] == {"country": "DE", "user.plan": "pro"}


def decision_for(server, name):
    return server.post(f"{FLAGS}/{name}", context=USER)["metadata"]["decision_id"]


def test_a_flag_stays_for_the_window_and_a_plain_select_does_not(server):
    name = server.create(arms=ARMS, feedback={"window_seconds": 600, "revise_seconds": 9000})
    first = decision_for(server, name)
    for seconds, stays in [(300, True), (301, False)]:
        server.sql(f"UPDATE decisions SET decided_at = decided_at - {seconds} WHERE decision_id = '{first}'")
        assert (decision_for(server, name) == first) == stays
    assert "reused" not in server.post("/select", experiment=name, unit="user-1")


def test_an_experiment_may_say_that_its_flag_is_not_sticky(server):
    name = server.create(arms=ARMS)
    server.http.patch(f"/experiments/{name}", json={"sticky_seconds": 0}).raise_for_status()
    for each in (name, server.create(arms=ARMS, sticky_seconds=0)):
        assert decision_for(server, each) != decision_for(server, each)


def test_the_answer_names_the_controls_group(server):
    name = server.create(arms=ARMS, control={"arm": "old", "share": 1})
    answer = server.post(f"{FLAGS}/{name}", context=USER, later_addition=1)
    assert answer.pop("metadata")["group"] == "control"
    assert answer == {"key": name, "value": "old", "variant": "old", "reason": "SPLIT"}


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        ("{", "PARSE_ERROR", "not valid JSON"),
        ("[]", "PARSE_ERROR", "must be an object"),
        ("{}", "TARGETING_KEY_MISSING", "targetingKey"),
        ({"targetingKey": ""}, "TARGETING_KEY_MISSING", "targetingKey"),
        ({"targetingKey": ["a"]}, "INVALID_CONTEXT", "context.targetingKey: must be"),
        (["a"], "INVALID_CONTEXT", "must be an object"),
        (USER, "GENERAL", "arms"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_input_is_a_400_that_names_the_cause(server, body, code, words):
    name = server.create()
    content = body if isinstance(body, str) else json.dumps({"context": body})
    answer = server.http.post(f"{FLAGS}/{name}", content=content)
    failure = answer.json()
    assert words in failure.pop("errorDetails")
    assert (answer.status_code, failure) == (400, {"key": name, "errorCode": code})


def test_bulk_evaluation_is_refused_with_the_reason(server):
    answer = server.http.post(FLAGS, json={"context": USER})
    assert answer.status_code == 404
    assert "server-side provider" in answer.json()["errorDetails"]
