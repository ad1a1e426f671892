"""Decisions in callers' processes, while those fork and exit and the service dies."""

import json
import subprocess
import sys
import threading
from collections import Counter

from hbandit import Client
from tests.support.corrections import exported
from tests.support.server import Server, eventually

FORKING = """
import json, os, sys
from hbandit import Client

client = Client(sys.argv[1])
home = client.local(sys.argv[2], refresh_seconds=0.01)

def play():
    decisions = [home.select() for _ in range(50)]
    for each in decisions:
        home.feedback(each.decision_id, 1)
        client.is_ready()
    os.write(1, json.dumps([[each.decision_id, each.arm] for each in decisions]).encode() + b"\\n")

play()
children = []
while len(children) < 3:
    home.feedback(home.select(["before the fork"]).decision_id, 1)
    if not (child := os.fork()):
        play()
        # As a worker of gunicorn ends: with no flush.
        sys.exit(home.refused)
    children.append(child)
play()
sys.exit(any(os.waitpid(child, 0)[1] for child in children))
"""


def test_forked_workers_draw_apart_and_each_decision_is_logged_once(sqlite_server):
    name = sqlite_server.create(local=True, arms=list("abcdefgh"), policy={"name": "uniform"})
    command = [sys.executable, "-W", "ignore", "-c", FORKING, sqlite_server.url, name]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    runs = [dict(json.loads(line)) for line in done.stdout.splitlines()]
    assert len({tuple(run.values())[5:20] for run in runs}) == 5
    rows = exported(sqlite_server, name)
    assert Counter(row["payoff"] for row in rows) == {1: 5 * 50 + 3}
    assert {row["decision_id"]: row["arm"] for row in rows}.items() >= {
        pair for run in runs for pair in run.items()
    }


def test_no_select_fails_and_each_is_logged_once_though_the_service_is_killed(database_url):
    with Server(database_url) as server, Client(server.url) as client:
        name = server.create(stated=False, local=True, arms=["a", "b", "c"])
        made, failures, stopping = {}, [], threading.Event()

        def visit():
            try:
                while not stopping.wait(0.005) and len(made) < 20_000:
                    decision = home.select(context={"x": len(made) % 3})
                    payoff = 1.0 + (decision.arm == "c")
                    home.feedback(decision.decision_id, payoff)
                    made[decision.decision_id] = decision.arm, decision.probability, payoff
            except Exception as error:
                failures.append(error)

        with client.local(name, refresh_seconds=0.02) as home:
            callers = [threading.Thread(target=visit) for _ in range(2)]
            for caller in callers:
                caller.start()
            try:
                for _ in range(2):
                    eventually(lambda: home.error is None and home.buffered < 100 < len(made))
                    server.kill()
                    eventually(lambda: home.error and home.buffered > 300)
                    server.start()
            finally:
                stopping.set()
                for caller in callers:
                    caller.join()
        assert (failures, home.dropped, home.refused) == ([], 0, 0)
        eventually(lambda: server.get(f"/experiments/{name}")["counts"]["observations"] == len(made))
        rows = exported(server, name)
        assert len(rows) == len(made) == server.get(f"/experiments/{name}")["counts"]["decisions"]
        assert {row["decision_id"]: (row["arm"], row["probability"], row["payoff"]) for row in rows} == made
        assert Counter(arm for arm, *_ in list(made.values())[-100:])["c"] > 60
