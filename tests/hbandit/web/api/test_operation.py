"""What an operator relies on: metrics, logs, bounded queues, and experiments that leave each other alone."""

import json
from concurrent.futures import ThreadPoolExecutor

from prometheus_client.parser import text_string_to_metric_families

from tests.support.proxy import Proxy
from tests.support.server import FRESH_HBANDIT, Server, eventually
from tests.support.traffic import assert_refused, connect


def metric(text, name, **labels):
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())


def test_any_worker_reports_the_metrics_of_all(postgres):
    with Server(postgres.new_database(), "--workers", "2", command=FRESH_HBANDIT) as server:
        name = server.create(arms=["a", "b"])

        def play(_):
            with connect(server.url) as http:
                decision_id = http.post("/select", json={"experiment": name}).json()["decision_id"]
                http.post("/feedback", json={"experiment": name, "decision_id": decision_id, "payoff": 1})

        def both_workers_have_decided():
            with ThreadPoolExecutor(8) as threads:
                list(threads.map(play, range(16)))
            return len(server.sql("SELECT DISTINCT writer FROM decision_counts")) == 2

        eventually(both_workers_have_decided, seconds=60)
        ((decisions,),) = server.sql("SELECT count(*) FROM decisions")
        for _ in range(6):
            with connect(server.url) as http:
                text = http.get("/metrics").text
            assert metric(text, "hbandit_decisions_total") == decisions
            assert metric(text, "hbandit_observations_total") == decisions
            assert metric(text, "hbandit_feedback_total", status="recorded") == decisions
            assert metric(text, "hbandit_request_seconds_count", route="/select", status="200") == decisions
            assert name not in text


def test_logs_are_json_and_hold_no_key_and_no_context(database_url):
    with Server(database_url, admin_keys="private-key", log_level="debug") as server:
        request = {"experiment": server.create(arms=["a"]), "context": {"email": "private-address"}}
        server.post("/select", **request)
        assert server.http.post("/select", json={**request, "count": 0}).status_code == 422
        assert server.http.get("/", headers={"Authorization": "Bearer private-guess"}).status_code == 401
        server.sql("ALTER TABLE decisions RENAME TO misplaced")
        assert_refused(server.http.post("/select", json=request))
        log = eventually(lambda: '"status":503' in server.log() and server.log())
    lines = [json.loads(line) for line in log.splitlines() if not line.startswith("Database: ")]
    assert {"experiment created", "request", "the database failed"} <= {line["message"] for line in lines}
    assert "private" not in log


def test_a_full_queue_is_refused_while_the_commit_is_still_held(postgres):
    settings = {"queue_depth": 2, "database_timeout_seconds": 60}
    with Proxy(postgres) as proxy, Server(proxy.url(postgres.new_database()), **settings) as server:
        request = {"experiment": server.create(arms=["a"])}
        server.post("/select", **request)
        proxy.holding_commits = True
        with ThreadPoolExecutor(8) as threads:
            first = threads.submit(server.http.post, "/select", json=request)
            eventually(lambda: proxy.commits_held)
            others = [threads.submit(server.http.post, "/select", json=request) for _ in range(7)]
            eventually(lambda: sum(answer.done() for answer in others) == 5)
            for answer in others:
                assert not answer.done() or assert_refused(answer.result(), "overloaded")
            proxy.heal()
        assert sorted(answer.result().status_code for answer in [first, *others]) == [200] * 3 + [503] * 5
        assert server.get(f"/experiments/{request['experiment']}")["counts"]["decisions"] == 4


def test_a_light_experiment_is_served_many_times_during_one_heavy_request(sqlite_server):
    light = sqlite_server.create(arms=["a", "b"])
    heavy = sqlite_server.create(arms=[f"item-{number}" for number in range(20_000)])
    with ThreadPoolExecutor(1) as thread:
        batch = [{"experiment": heavy, "count": 100}] * 3
        answer, served = thread.submit(sqlite_server.post, "/select/batch", requests=batch), 0
        while not answer.done():
            served += bool(sqlite_server.post("/select", experiment=light))
    assert [len(result["choices"]) for result in answer.result()["results"]] == [100] * 3
    assert served >= 10
