"""The database crashes, stalls, or loses answers: callers get 503, and service resumes by itself."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.support.postgres import Cluster, run_on_postgres
from tests.support.server import Server, eventually
from tests.support.traffic import CHEAP, LEARNING, Ledger, Traffic, assert_refused, is_ready, read

WINDOW = 3
DEFAULTING = {**CHEAP, "feedback": {"window_seconds": WINDOW, "default_payoff": 0}}


@pytest.fixture(scope="module")
def cluster(postgres_installed):
    with Cluster() as own:
        yield own


@pytest.fixture(scope="module")
def replica(cluster):
    with Server(cluster.new_database(), database_timeout_seconds=1) as server:
        yield server


@contextmanager
def setting(cluster, name, value):
    def reload(statement):
        before = run_on_postgres(cluster.url(), f"SHOW {name}")
        run_on_postgres(cluster.url(), statement)
        cluster.run("pg_ctl", "reload", "-D", cluster.data)
        eventually(lambda: run_on_postgres(cluster.url(), f"SHOW {name}") != before)

    reload(f"ALTER SYSTEM SET {name} = {value}")
    try:
        yield
    finally:
        reload(f"ALTER SYSTEM RESET {name}")


def await_end_of_windows(ledger):
    ended = f"SELECT max(closes_at) + 0.5 < date_part('epoch', now()) FROM decisions WHERE {ledger.own_rows}"
    eventually(lambda: ledger.servers[0].sql(ended) == [(True,)])


def assert_retry_is_in_time(ledger, ids):
    # A caller that heeds Retry-After.
    time.sleep(1)
    ledger.report_many(ids[:-1])
    assert set(ledger.statuses.values()) <= {"recorded", "duplicate"}
    eventually(lambda: len(ledger.log()) == len(ids))
    ledger.audit(default_payoff=0)


def test_postgres_crashing_loses_nothing_acknowledged(cluster, replica):
    ledger = Ledger([replica], replica.create(**LEARNING))
    with Traffic(ledger, clients=16) as traffic:
        for _ in range(2):
            traffic.advance(60)
            cluster.stop("immediate")
            try:
                traffic.await_refusal("database_unavailable")
                assert_refused(replica.http.get("/readyz"))
                assert replica.http.get("/healthz").status_code == 200
            finally:
                cluster.start()
        traffic.advance(60)
    assert is_ready(replica)
    ledger.audit()
    assert "Traceback" not in replica.log()


def test_a_read_only_database_is_not_ready_and_its_windows_wait(cluster, replica):
    ledger = Ledger([replica], replica.create(**DEFAULTING))
    ids = ledger.select_many(5)
    logged = len(replica.log())
    with setting(cluster, "default_transaction_read_only", "on"):
        assert_refused(replica.http.post("/feedback", json=ledger.feedback_request(ids[0])))
        assert_refused(replica.http.get("/readyz"))
        assert read(replica, f"/experiments/{ledger.name}")["counts"]["decisions"] == 5
        await_end_of_windows(ledger)
        time.sleep(WINDOW / 2)
        assert "answers again" not in replica.log()[logged:]
    assert_retry_is_in_time(ledger, ids)


def test_nothing_is_acknowledged_while_the_synchronous_standby_is_away(cluster, replica):
    ledger = Ledger([replica], replica.create(**CHEAP)).fill(3)
    (decision_id,) = ledger.select_many(1)
    with setting(cluster, "synchronous_standby_names", "absent"):
        eventually(lambda: not is_ready(replica))
        # The first attempt commits on the primary alone, so the retry must not call it a duplicate.
        for _ in range(2):
            assert (
                replica.http.post("/feedback", json=ledger.feedback_request(decision_id)).status_code == 503
            )
        assert_refused(replica.http.get("/readyz"))
    ledger.report_many([decision_id])
    ledger.audit()


def test_an_answer_lost_after_the_commit_is_a_503_and_the_retry_changes_nothing(proxied, proxy):
    ledger = Ledger([proxied], proxied.create(**CHEAP)).fill(1)
    request = {**ledger.select_request(), "explain": True}
    decision_id = request["decision_id"]
    proxy.answers_to_lose = 1000
    eventually(
        lambda: assert_refused(proxied.http.post("/select", json=request)) and len(stored(ledger)) == 2
    )
    proxy.heal()
    before = ledger.decisions[decision_id] = ledger.send(proxied.http, "/select", request)

    feedback = ledger.feedback_request(decision_id)
    proxy.answers_to_lose = 1000
    eventually(
        lambda: assert_refused(proxied.http.post("/feedback", json=feedback)) and len(ledger.log()) == 2
    )
    proxy.heal()
    ledger.report_many([decision_id])
    assert ledger.statuses[decision_id] == "duplicate"
    request = ledger.select_request() | {"arms": request["arms"], "explain": True}
    after = ledger.decisions[request["decision_id"]] = ledger.send(proxied.http, "/select", request)
    assert after["probabilities"] != before["probabilities"]
    ledger.audit()


def stored(ledger):
    return ledger.rows("decisions", "decision_id")


def test_answers_lost_under_traffic_are_learned_once(replicas, proxied, proxy):
    ledger = Ledger([proxied, replicas[0]], proxied.create(**LEARNING))
    with Traffic(ledger) as traffic:
        for _ in range(5):
            proxy.answers_to_lose = 3
            traffic.advance(20)
            eventually(lambda: proxy.answers_to_lose == 0)
    assert ledger.refusals["database_unavailable"]
    ledger.audit()


def test_a_stalled_database_gets_every_route_a_503_while_it_is_still_stalled(proxied, proxy):
    ledger = Ledger([proxied], proxied.create(**CHEAP))
    with Traffic(ledger) as traffic:
        traffic.advance(20)
        proxy.stalled = True
        try:
            traffic.await_refusal("database_unavailable")
            path = f"/experiments/{ledger.name}"
            calls = [
                *(
                    ("GET", path + end, None)
                    for end in ("", "/state", "/results", "/decisions", "/decisions/1")
                ),
                ("GET", "/readyz", None),
                ("GET", "/experiments", None),
                ("POST", "/experiments", {"name": "never-made"}),
                ("POST", "/select", {"experiment": "not-cached"}),
                ("PATCH", path, {"status": "frozen"}),
                ("DELETE", path, None),
            ]
            with ThreadPoolExecutor(len(calls)) as threads:
                for answer in threads.map(lambda call: proxied.http.request(*call[:2], json=call[2]), calls):
                    assert_refused(answer)
            assert proxied.http.get("/healthz").status_code == 200
        finally:
            proxy.heal()
        traffic.advance(20)
    assert is_ready(proxied)
    ledger.audit()
    assert "Traceback" not in proxied.log()


@pytest.mark.parametrize(("path", "fields"), [("select", {}), ("feedback", {"decision_id": 1, "payoff": 1})])
def test_a_batch_waits_out_a_stall_once_not_once_for_each_experiment(proxied, proxy, path, fields):
    # At a second each, these would outlast the client's patience many times over.
    requests = [{"experiment": f"other-{number}", **fields} for number in range(1000)]
    proxy.stalled = True
    results = proxied.post(f"/{path}/batch", requests=requests)["results"]
    assert [result["error"]["code"] for result in results] == ["database_unavailable"] * 1000


def test_readiness_returns_with_the_database(proxied, proxy):
    proxy.refusing = True
    assert_refused(proxied.http.post("/experiments", json={"name": "never-made"}))
    assert_refused(proxied.http.get("/readyz"))
    proxy.heal()
    eventually(lambda: proxied.http.post("/experiments", json={"name": "made-after"}).is_success)
    # The second, since the first may share a probe that began during the outage.
    assert is_ready(proxied) or is_ready(proxied)
    assert proxied.sql("SELECT * FROM decision_counts WHERE experiment_id = 0") == []


def test_feedback_refused_in_an_outage_is_not_learned_as_the_default(cluster, replica):
    ledger = Ledger([replica], replica.create(**DEFAULTING))
    ids = ledger.select_many(5)
    cluster.stop("immediate")
    try:
        assert_refused(replica.http.post("/feedback", json=ledger.feedback_request(ids[0])))
        time.sleep(WINDOW)
    finally:
        cluster.start()
    assert_retry_is_in_time(ledger, ids)


def test_feedback_that_met_no_replica_is_not_learned_as_the_default(replica):
    ledger = Ledger([replica], replica.create(**DEFAULTING))
    ids = ledger.select_many(5)
    replica.kill()
    await_end_of_windows(ledger)
    replica.start()
    assert_retry_is_in_time(ledger, ids)


def test_windows_wait_after_another_replica_held_the_experiment(cluster, replica):
    ledger = Ledger([replica], replica.create(**DEFAULTING))
    ids = ledger.select_many(5)
    # This replica is sent no feedback meanwhile: others would have been the ones to refuse it.
    lock = f"SELECT FROM log_heads WHERE {ledger.own_rows} FOR UPDATE"
    replica.sql(f"SELECT pg_sleep({WINDOW + 1.5}) FROM ({lock}) AS held")
    assert_retry_is_in_time(ledger, ids)
