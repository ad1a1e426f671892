"""Bad input gets a 4xx that names the cause, and changes nothing."""

import json

import pytest

from hbandit.contract import limits

MENU = '"name": "menu", "moment_bound": 3, "theta_bound": 1'
# A route, the body's fields after `experiment`, and words that the answer must hold.
DECISION_FAULTS = [
    ("/select", '"arms": [', "not valid JSON"),
    ("/select", '"arms": []', "arms: must not be empty"),
    ("/select", '"arms": "a"', "arms: must be a list"),
    ("/select", '"arms": ["a", "a"]', "'a' is repeated"),
    ("/select", '"arms": [1, "1"]', "'1' is repeated"),
    ("/select", '"arms": [""]', "arms[0]: must not be empty"),
    ("/select", '"arms": [true]', "arms[0]: must be a string, an object or an integer"),
    ("/select", '"arms": ["a\\u0000"]', "arms[0]: must not contain the NUL"),
    ("/select", '"arms": ["\\ud800"]', "not valid JSON"),
    ("/select", f'"arms": ["{"a" * 257}"]', "arms[0]: must have at most 256 characters"),
    ("/select", '"arms": [{"features": [1, 2]}]', "arms[0].id: is required"),
    ("/select", '"arms": [{"id": "a", "features": [1, 2, 3]}]', "length 3, but the dimension is 2"),
    ("/select", '"arms": [{"id": "a", "features": [1, NaN]}]', "arms[0].features[1]: must be a finite"),
    ("/select", '"arms": [{"id": "a", "features": [1, 1e16]}]', "features[1]: must be at most 1e+15"),
    ("/select", f'"arms": {list(range(limits.ARMS + 1))}', "arms: must have at most 20000 items"),
    ("/select", '"context": {"x": 1e309}', "context.x: must be a finite"),
    ("/select", '"context": {"x": {"y": 1}}', "context.x: must be a string, a boolean or a number"),
    ("/select", '"context": {"x": [1, "a"]}', "context.x[1]: must be a number"),
    ("/select", '"context": {"x": ["a", 1]}', "context.x[1]: must be a string"),
    ("/select", '"context": {"x": [null]}', "context.x[0]: must be a"),
    ("/select", '"context": {"x": [true]}', "context.x[0]: must be a"),
    ("/select", '"context": {"x": [NaN]}', "context.x[0]: must be a finite"),
    ("/select", f'"context": {{"x": {[1] * 1025}}}', "context.x: must have at most 1024 items"),
    ("/select", f'"context": {{"x": {json.dumps(["a"] * 257)}}}', "context.x: must have at most 256 items"),
    ("/select", '"arms": [{"id": "a", "features": ["a"]}]', "arms[0].features[0]: must be a number"),
    ("/select", '"context": {"x\\u0000": 1}', "must not contain the NUL"),
    ("/select", f'"context": {"[" * 5000}', "not valid JSON"),
    ("/select", f'"context": {json.dumps(dict.fromkeys(range(257), 1))}', "at most 256 items"),
    ("/select", '"count": 0', "count: must be at least 1"),
    ("/select", '"count": "1"', "count: must be an integer"),
    ("/select", '"arm": "a"', "arm: is not a known field"),
    ("/feedback", '"decision_id": "d"', "payoff: is required"),
    ("/feedback", '"decision_id": "d", "payoff": NaN', "payoff: must be a finite"),
    ("/feedback", '"decision_id": "d", "payoff": 1e309', "payoff: must be a finite"),
    ("/feedback", f'"decision_id": "d", "payoff": {"9" * 400}', "payoff: must be"),
    ("/feedback", '"decision_id": "d", "payoff": -1e31', "payoff: must be at least -1e+30"),
    ("/feedback", '"decision_id": "d", "payoff": "1"', "payoff: must be a number"),
    ("/feedback", '"decision_id": "d", "payoff": true', "payoff: must be a number"),
    ("/feedback", '"decision_id": "d", "payoff": 1, "arm": "z"', "'z' was not chosen"),
    ("/feedback", '"decision_id": "d\\u0000", "payoff": 1', "decision_id: must not contain the NUL"),
]
EXPERIMENT_FAULTS = [
    ('"name": "-x"', "name: must be 1 to 64 letters"),
    ('"name": "x\\n"', "name: must be 1 to 64 letters"),
    ('"name": "x", "policy": {"name": "ucb"}', "policy: its name must be one of"),
    ('"name": "x", "policy": "auto"', "policy: must be an object"),
    (
        '"name": "x", "policy": {"name": "crt"}',
        "theta_bound, moment_order, moment_bound, horizon, dimension or arms: required by crt",
    ),
    ('"name": "x", "policy": {"name": "tsallis-inf"}', "loss_scale, payoff_ceiling: required by"),
    (f'"name": "x", "policy": {{{MENU}, "horizon": 9000, "moment_order": 1}}', "moment_order: must be"),
    (f'"name": "x", "policy": {{{MENU}, "horizon": 9000, "moment_order": 2}}', "dimension"),
    (f'"name": "x", "dimension": 2, "policy": {{{MENU}, "horizon": {10**30}, "moment_order": 2}}', "horizon"),
    ('"name": "x", "policy": {"name": "opttinf", "loss_scale": 1}', "auto"),
    ('"name": "x", "dimension": 100000', "dimension: must be at most 512"),
    ('"name": "x", "goal": "max"', "goal: must be 'maximize' or 'minimize'"),
    ('"name": "x", "feedback": {"window_seconds": 0.5}', "window_seconds: must be at least 1"),
    ('"name": "x", "feedback": {"default_payoff": NaN}', "default_payoff: must be a finite"),
    (f'"name": "x", "seed": {2**64}', "seed: must be below"),
]


def assert_problem(answer, status, words):
    assert (answer.status_code, answer.headers["content-type"]) == (status, "application/problem+json")
    assert answer.json()["status"] == status
    assert words in answer.json()["detail"]


@pytest.fixture(scope="module")
def name(sqlite_server):
    name = sqlite_server.create(arms=["a", "b"], dimension=2)
    sqlite_server.post("/select", experiment=name, decision_id="d")
    return name


@pytest.mark.parametrize(("path", "fields", "words"), DECISION_FAULTS, ids=range(len(DECISION_FAULTS)))
def test_bad_requests_alone_and_in_a_batch(sqlite_server, name, path, fields, words):
    body = f'{{"experiment": "{name}", {fields}}}'
    assert_problem(sqlite_server.http.post(path, content=body), 422, words)
    batch = sqlite_server.http.post(f"{path}/batch", content=f'{{"requests": [{body}]}}').json()
    assert words in (batch if words == "not valid JSON" else batch["results"][0]["error"])["detail"]
    assert sqlite_server.get(f"/experiments/{name}")["counts"] == {"decisions": 1, "observations": 0}


@pytest.mark.parametrize(("fields", "words"), EXPERIMENT_FAULTS, ids=range(len(EXPERIMENT_FAULTS)))
def test_impossible_experiments(sqlite_server, fields, words):
    assert_problem(sqlite_server.http.post("/experiments", content=f"{{{fields}}}"), 422, words)
    assert_problem(sqlite_server.http.get("/experiments/x"), 404, "'x' does not exist")


@pytest.mark.parametrize("body", [b"", b"[]", b"null", b"\xff\xfe"])
def test_a_body_that_is_no_object(sqlite_server, body):
    assert_problem(sqlite_server.http.post("/select", content=body), 422, "body: ")


def test_limits_of_size(sqlite_server, name):
    post = sqlite_server.http.post
    too_long = b" " * (limits.BODY_BYTES + 1)
    assert_problem(post("/select", content=too_long), 413, "16 MiB")
    assert_problem(post("/select", content=iter([too_long])), 413, "16 MiB")
    assert_problem(post("/select/batch", json={"requests": [{"experiment": name}] * 1001}), 422, "1000")


def test_unknown_things_in_a_url(server):
    name = server.create()
    assert_problem(server.http.get(f"/experiments/{name}/decisions/absent"), 404, "'absent'")
    assert_problem(server.http.get("/experiments/a%00b"), 422, "NUL")
    assert_problem(server.http.get("/experiments?after=%00"), 422, "NUL")
    assert_problem(server.http.get("/experiments?limit=0"), 422, "limit: must be at least 1")
    assert_problem(server.http.get("/experiments/%ff"), 404, "does not exist")
    assert_problem(server.http.get("/absent"), 404, "/docs")
    assert_problem(server.http.get("/select"), 405, "/docs")
