"""Imports and exports that are cut short, or that run beside other work."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hbandit.contract.fields import moment
from hbandit.engine.experiments.kinds import decided_at
from tests.support.server import Server, eventually

UNIFORM = {"name": "uniform"}


@contextmanager
def stalled_import(server, name):
    """An upload that has had rows staged, and sends no more until the socket is given its last line."""
    rows = b"arm,payoff\n" + b"a,1\n" * 1100
    head = f"POST /experiments/{name}/import?format=csv HTTP/1.1\r\nHost: 127.0.0.1\r\n"
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall(f"{head}Content-Length: {len(rows) + 4}\r\n\r\n".encode() + rows)
        eventually(lambda: staged(server, name) == 1000)
        yield connection


def staged(server, name):
    own = f"experiment_id = (SELECT id FROM experiments WHERE name = '{name}')"
    return server.sql(f"SELECT count(*) FROM staged_rows WHERE {own}")[0][0]


def observations(server, name):
    return server.get(f"/experiments/{name}")["counts"]["observations"]


def test_a_kill_leaves_all_of_a_published_import_and_none_of_a_staged_one(database_url):
    # One wide row makes every move a few rows long, which leaves time for the kill.
    wide = {"context": {f"f{at}": "x" * 1000 for at in range(250)}}
    file = "\n".join(json.dumps({"arm": "a", "payoff": at} | (wide if at == 0 else {})) for at in range(2000))
    with Server(database_url) as server, ThreadPoolExecutor(1) as pool:
        unfinished, published = server.create(policy=UNIFORM), server.create(policy=UNIFORM)
        with stalled_import(server, unfinished):
            request = pool.submit(
                server.http.post, f"/experiments/{published}/import?format=jsonl", content=file
            )
            eventually(lambda: observations(server, published))
            server.kill()
        assert isinstance(request.exception(), httpx.TransportError)
        assert 0 < staged(server, published) < 2000
        server.sql("UPDATE imports SET touched_at = touched_at - 7200, rows_per_move = 500")

        server.start()
        eventually(lambda: not server.sql("SELECT 1 FROM staged_rows LIMIT 1"))
        log = server.http.get(f"/experiments/{published}/decisions").text.splitlines()
        assert [json.loads(line)["payoff"] for line in log] == list(range(2000))
        assert server.get(f"/experiments/{published}/state")["observations"] == 2000
        assert observations(server, unfinished) == 0


def test_a_stalled_upload_holds_nobody_up_and_a_broken_one_leaves_nothing(server):
    name = server.create(policy=UNIFORM, arms=["a"])
    with stalled_import(server, name):
        decision = server.post("/select", experiment=name)
        server.post("/feedback", experiment=name, decision_id=decision["decision_id"], payoff=1)
        other = server.http.post(f"/experiments/{name}/import?format=csv", content="arm,payoff\na,2\n")
        assert other.json()["imported"] == 1
    eventually(lambda: not staged(server, name))
    assert observations(server, name) == 2


def test_an_import_never_reaches_the_successor_of_a_deleted_experiment(server):
    name = server.create(policy=UNIFORM)
    with stalled_import(server, name) as connection:
        server.http.delete(f"/experiments/{name}")
        server.create(name=name, policy=UNIFORM)
        connection.sendall(b"a,1\n")
        assert connection.recv(12) == b"HTTP/1.1 404"
    assert observations(server, name) == 0


@pytest.fixture
def long_export(sqlite_server):
    """An experiment whose export is far longer than the buffers between server and client."""
    name = sqlite_server.create(policy=UNIFORM, arms=[f"{at:0250}" for at in range(200)])
    sqlite_server.post(
        "/select/batch", requests=[{"experiment": name, "decision_id": at} for at in range(1000)]
    )
    return name


def test_an_export_shows_things_as_they_stood_at_its_start(sqlite_server, long_export):
    with sqlite_server.http.stream("GET", f"/experiments/{long_export}/decisions") as answer:
        sqlite_server.post("/feedback", experiment=long_export, decision_id=999, payoff=1)
        rows = [(row["decision_id"], row["status"]) for row in map(json.loads, answer.iter_lines())]
    assert rows == sorted((str(at), "pending") for at in range(1000))


def test_an_export_that_loses_its_experiment_does_not_end_as_if_whole(sqlite_server, long_export):
    with sqlite_server.http.stream("GET", f"/experiments/{long_export}/decisions") as answer:
        sqlite_server.http.delete(f"/experiments/{long_export}")
        with pytest.raises(httpx.RemoteProtocolError):
            answer.read()
    eventually(lambda: "an export was cut short" in sqlite_server.log())


@given(st.floats(0, 4e9) | st.integers(0, 2**41).map(lambda tick: 1.7e9 + tick / 2**14))
def test_a_time_is_learned_as_an_export_shows_it(seconds):
    assert decided_at(SimpleNamespace(decided_at=seconds)) == moment(seconds).timestamp()
