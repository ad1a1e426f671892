import io
import json
import pickle
import uuid

import numpy as np
import pytest

from hbalgo import Arm
from hbandit import Client, Conflict, Decision, HbanditError, InvalidRequest, NotFound, Unauthorized
from tests.support.server import Server

UNIFORM = {"name": "uniform"}


@pytest.fixture
def name(sqlite_server):
    return sqlite_server.create(policy=UNIFORM, arms=["a", "b", "c"])


def test_an_experiment_from_creation_to_deletion(client):
    name = f"v1.{uuid.uuid4().hex}"
    settings = {"policy": "uniform", "arms": ["a", "b"], "goal": "minimize", "seed": 0}
    created = client.create_experiment(name, **settings)
    assert (created["goal"], created["seed"]) == ("minimize", 0)
    assert client.create_experiment(name, **settings) == created
    assert name in [each["name"] for each in client.list_experiments()]

    changed = client.update_experiment(name, window_seconds=60, status="frozen")
    assert (changed["feedback"]["window_seconds"], changed["status"]) == (60, "frozen")
    assert changed["arms"] == ["a", "b"]

    assert client.delete_experiment(name) is None
    with pytest.raises(NotFound):
        client.get_experiment(name)


def test_select_then_feedback(client, name):
    decision = client.select(name, context={"basket": np.float32(2.5)}, count=2, explain=True)
    assert [choice.probability for choice in decision.choices] == pytest.approx([1 / 3, 1 / 2])
    assert decision.probabilities.keys() == {"a", "b", "c"}
    assert not decision.is_fallback

    assert client.feedback(name, decision.decision_id, np.int64(7), arm=decision.arm) == "recorded"
    assert client.feedback(name, decision.decision_id, 7, arm=decision.arm) == "duplicate"
    stored = client.get_decision(name, decision.decision_id)
    assert (stored["context"], stored["choices"][0]["payoff"]) == ({"basket": 2.5}, 7)
    assert client.state(name)["observations"] == 1
    assert client.is_ready()


def test_a_deferred_decision_is_learned_once_activated(client, name):
    decision = client.select(name, defer=True, fallback="a", timeout=60)
    client.feedback(name, decision.decision_id, 1)
    assert client.state(name)["observations"] == 0
    assert client.activate(name, decision.decision_id) == "recorded"
    assert client.state(name)["observations"] == 1


def test_every_way_to_write_arms(client, sqlite_server):
    name = sqlite_server.create(policy=UNIFORM, dimension=2)
    vectors = [{"id": "0", "features": [1, 0]}, {"id": "1", "features": [0, 1]}]
    for arms, sent in [
        (np.eye(2, dtype=np.float32), vectors),
        (np.asfortranarray(np.eye(2, dtype=int)), vectors),
        (dict(enumerate(np.eye(2))), vectors),
        ([Arm("0", np.array([1, 0])), vectors[1]], vectors),
        (np.arange(2), ["0", "1"]),
        (np.array(["x", "y"]), ["x", "y"]),
        ((arm for arm in "xy"), ["x", "y"]),
        ({"x": None, "y": {"new": np.True_}}, ["x", {"id": "y", "features": {"new": True}}]),
    ]:
        assert client.get_decision(name, client.select(name, arms).decision_id)["offered"] == sent


def test_ids_stay_text_in_a_path(client, name):
    for decision_id in ["a/b", "..", "../state", "50% ?#é", 0]:
        client.select(name, decision_id=decision_id)
        assert client.get_decision(name, decision_id)["decision_id"] == str(decision_id)


def test_a_name_cannot_reach_another_route(client, name):
    with pytest.raises(InvalidRequest, match="experiment"):
        client.get_experiment(f"{name}/state")


def test_batches_of_any_size_keep_their_order_and_their_errors(client, name):
    requests = [{"experiment": name, "decision_id": number} for number in range(1003)]
    requests[1001] = {"experiment": "absent"}
    decisions = client.select_batch(iter(requests))
    assert isinstance(decisions.pop(1001), NotFound)
    assert [each.decision_id for each in decisions] == [str(n) for n in range(1003) if n != 1001]

    payoffs = [("0", 1), (None, 1), ("1", float("nan")), ("0", 1)]
    first, skipped, invalid, again = client.feedback_batch(
        {"experiment": name, "decision_id": decision_id, "payoff": payoff} for decision_id, payoff in payoffs
    )
    assert (first, skipped, type(invalid), again) == ("recorded", "skipped", InvalidRequest, "duplicate")
    assert client.select_batch([]) == []


def test_a_log_is_exported_imported_and_evaluated(client, sqlite_server, name):
    client.feedback_batch(
        {"experiment": name, "decision_id": each.decision_id, "payoff": "abc".index(each.arm)}
        for each in client.select_batch([{"experiment": name}] * 200)
    )
    for log_format in ("jsonl", "csv"):
        log, copy = io.BytesIO(), sqlite_server.create(policy=UNIFORM, arms=["a", "b", "c"])
        client.export_decisions(name, log, log_format)
        log.seek(0)
        assert client.import_decisions(copy, log, log_format)["imported"] == 200
        assert client.import_decisions(copy, log.getvalue(), log_format)["duplicates"] == 200
    means = {each["arm"]: each["mean"] for each in client.results(copy)["arms"]}
    assert means == pytest.approx({"a": 0, "b": 1, "c": 2})
    assert 2 in [round(each["value"]) for each in client.evaluate(copy, arm="c")["estimates"]]


def test_a_refused_export_writes_nothing(client):
    target = io.BytesIO()
    with pytest.raises(NotFound):
        client.export_decisions("absent", target)
    assert target.getvalue() == b""


def test_errors_name_their_cause(client, name):
    client.select(name, decision_id="taken")
    for call, kind, words in [
        (lambda: client.select("absent", fallback="a", timeout=60), NotFound, "absent"),
        (lambda: client.select(name, ["x"], decision_id="taken"), Conflict, "decision_id"),
        (lambda: client.select(name, "abc"), InvalidRequest, "arms"),
        (lambda: client.select(name, []), InvalidRequest, "arms"),
        (lambda: client.select(name, fallback=[]), InvalidRequest, "fallback"),
        (lambda: client.select(name, context={"when": object()}), InvalidRequest, "JSON"),
        (lambda: client.feedback(name, "taken", np.inf), InvalidRequest, "payoff"),
        (
            lambda: client.create_experiment("n", feedback={"default_payoff": np.nan}),
            InvalidRequest,
            "default",
        ),
        (lambda: client.import_decisions(name, io.StringIO(json.dumps({}))), InvalidRequest, "rb"),
    ]:
        with pytest.raises(kind, match=words):
            call()


def test_errors_and_decisions_survive_pickling():
    error = pickle.loads(pickle.dumps(Conflict("why", "code", 409)))
    assert (type(error), str(error), error.code, error.status) == (Conflict, "why", "code", 409)
    assert pickle.loads(pickle.dumps(Decision("id", ()))) == Decision("id", ())


@pytest.mark.parametrize("url", ["localhost:8000", "ftp://localhost", "http://", "http://localhost:x"])
def test_a_bad_url_is_refused_at_once(connect, url):
    with pytest.raises(HbanditError, match="url"):
        connect(url)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with Server(f"sqlite:///{tmp_path_factory.mktemp('keys')}/db", admin_keys="A", client_keys="C") as server:
        yield server


def test_keys(connect, guarded):
    name = guarded.create(policy=UNIFORM, arms=["a"])
    assert connect(guarded.url, "C\n").select(name, fallback="b", timeout=60).arm == "a"
    assert connect(guarded.url, "A").get_experiment(name)["counts"]["decisions"] == 1
    for key, status in [(None, 401), ("C", 403)]:
        with pytest.raises(Unauthorized) as raised:
            connect(guarded.url, key).get_experiment(name)
        assert raised.value.status == status


@pytest.mark.parametrize("target", ["log.csv", io.StringIO()])
def test_an_export_needs_a_binary_file(sqlite_server, target):
    with Client(sqlite_server.url) as client, pytest.raises(InvalidRequest, match="wb"):
        client.export_decisions(sqlite_server.create(), target)


@pytest.mark.parametrize("decision_id", ["a/b", "a\nb", "a\n", "é ?#%"])
def test_any_decision_id_can_be_read_back(sqlite_server, decision_id):
    with Client(sqlite_server.url) as client:
        name = sqlite_server.create()
        client.select(name, {"c", "a", "d", "b"}, decision_id=decision_id)
        stored = client.get_decision(name, decision_id)
    assert (stored["decision_id"], stored["offered"]) == (decision_id, list("abcd"))
