"""A coordinator and two workers of these tests' own. They need Citus installed."""

import gzip
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from hbandit.store.tables import metadata
from tests.compatibility.test_rolling_upgrade import (
    assert_fenced_by_the_next_schema,
    assert_release_is_fenced,
    release,  # noqa: F401
)
from tests.support.citus import Outside, citus_nodes
from tests.support.server import Server, environment, eventually, run_sql
from tests.support.traffic import CHEAP, LEARNING, Ledger, Traffic, assert_refused, is_ready

RELEASED = Path(__file__).parents[1] / "compatibility/format-1"


@pytest.fixture(scope="module")
def nodes():
    with citus_nodes() as running:
        yield running


@pytest.fixture(scope="module")
def citus(nodes):
    return Outside(nodes[0].url())


@pytest.fixture(scope="module")
def replica(citus):
    with Server(citus.new_database()) as server:
        yield server


def ledger_on(worker, server):
    """Of a new experiment whose rows that worker holds."""
    while True:
        name = server.create(**LEARNING)
        [(key,)] = server.sql(f"SELECT id FROM experiments WHERE name = '{name}'")
        shard = f"get_shard_id_for_distribution_column('log_heads', {key})"
        if server.sql(f"SELECT nodeport FROM pg_dist_shard_placement WHERE shardid = {shard}") == [
            (worker.port,)
        ]:
            return Ledger([server], name)


def migrate(url, *flags):
    subprocess.run([sys.executable, "-m", "hbandit", "migrate", *flags], env=environment(url), check=True)


def test_a_select_and_a_feedback_touch_one_shard_and_no_workers_clock(nodes, citus):
    url = citus.new_database()
    database = url.rpartition("/")[2]
    run_sql(url, f"ALTER DATABASE {database} SET citus.multi_task_query_log_level = error")
    run_sql(url, f"ALTER DATABASE {database} SET citus.log_remote_commands = on")
    run_sql(url, f"ALTER DATABASE {database} SET log_min_messages = notice")
    with Server(url) as server:
        # Citus now refuses any statement that needs several shards, as this list does.
        assert_refused(server.http.get("/experiments"))
        name = server.create(arms=["a", "b"])
        # More often than Postgres plans a statement anew.
        for number in range(8):
            offer = {"experiment": name, "decision_id": number, "unit": f"user-{number}"}
            assert server.post("/select", **offer) == server.post("/select", **offer)
            feedback = {"experiment": name, "decision_id": number, "payoff": number}
            assert server.post("/feedback", **feedback) == {"status": "recorded"}
            assert server.post("/feedback", **feedback) == {"status": "duplicate"}
    sent = (nodes[0].folder / "log").read_text().splitlines()
    sent = [line for line in sent if "issuing" in line]
    assert any("INSERT INTO public.observations_" in line for line in sent)
    assert any("ISOLATION LEVEL REPEATABLE READ" in line for line in sent)
    assert not any("clock_timestamp" in line or "read_intermediate_result" in line for line in sent)


def test_a_worker_crashing_loses_nothing_and_stops_only_its_own_experiments(nodes, replica):
    hit, spared = (ledger_on(worker, replica) for worker in nodes[1:])
    with Traffic(hit) as traffic:
        traffic.advance(40)
        nodes[1].stop("immediate")
        try:
            traffic.await_refusal("database_unavailable")
            for _ in range(5):
                spared.play(replica.http)
            assert not spared.refusals
            assert is_ready(replica)
            assert_refused(replica.http.post("/experiments", json={"name": "needs-every-node"}))
        finally:
            nodes[1].start()
        traffic.advance(40)
    hit.audit()
    spared.audit()
    assert "Traceback" not in replica.log()


def test_the_coordinator_crashing_loses_nothing_acknowledged(nodes, replica):
    ledger = Ledger([replica], replica.create(**LEARNING))
    with Traffic(ledger) as traffic:
        traffic.advance(40)
        nodes[0].stop("immediate")
        try:
            traffic.await_refusal("database_unavailable")
            assert_refused(replica.http.get("/readyz"))
        finally:
            nodes[0].start()
        traffic.advance(40)
    ledger.audit()
    assert "Traceback" not in replica.log()


def test_the_wait_for_a_lock_on_a_worker_is_limited(replica):
    ledger = Ledger([replica], replica.create(**CHEAP))
    (decision_id,) = ledger.select_many(1)
    [(key,)] = ledger.rows("log_heads", "experiment_id")
    lock = f"SELECT 1 FROM log_heads WHERE experiment_id = {key} FOR UPDATE"
    with ThreadPoolExecutor(1) as threads:
        held = threads.submit(replica.sql, f"DO $$ BEGIN PERFORM ({lock}); PERFORM pg_sleep(6); END $$")
        eventually(lambda: replica.sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
        answer = replica.http.post("/feedback", json=ledger.feedback_request(decision_id))
        assert answer.json()["code"] == "experiment_busy"
        held.result()


def test_a_released_database_is_upgraded_and_distributed_whole(nodes, citus):
    url = citus.new_database(distributed=False)
    dump = nodes[0].folder / "dump.sql"
    dump.write_bytes(gzip.decompress((RELEASED / "postgres.sql.gz").read_bytes()))
    nodes[0].run("psql", "--no-psqlrc", "--set", "ON_ERROR_STOP=1", "--file", dump, url)
    recorded = json.loads(gzip.decompress((RELEASED / "postgres.json.gz").read_bytes()))
    counts = "SELECT (SELECT count(*) FROM decisions), (SELECT count(*) FROM observations)"
    before = run_sql(url, counts)
    migrate(url, "--distribute")
    assert run_sql(url, counts) == before

    # As a table that a later migration adds.
    run_sql(url, "SELECT undistribute_table('voids')")
    migrate(url)
    groups = dict(run_sql(url, "SELECT table_name::text, colocation_id FROM citus_tables"))
    assert groups.keys() == metadata.tables.keys()
    assert {name for name, group in groups.items() if group != groups["log_heads"]} == {"experiments"}
    with Server(url) as server:
        for select, answer in recorded["selects"]:
            assert server.post("/select", **select).items() >= answer.items()


@pytest.mark.parametrize("release", ["format-2"], indirect=True)
def test_a_release_on_distributed_tables_writes_nothing_after_the_migration(release, nodes, citus):  # noqa: F811
    url = citus.new_database(distributed=False)
    subprocess.run([*release, "migrate", "--distribute"], env=environment(url), check=True)
    assert_release_is_fenced(release, url, url)

    # The triggers do not keep shards from moving, or a worker from joining.
    worker = f"'127.0.0.1', {nodes[2].port}"
    run_sql(url, f"SELECT citus_drain_node({worker}, 'block_writes')")
    run_sql(url, "CALL citus_cleanup_orphaned_resources()")
    run_sql(url, f"SELECT citus_remove_node({worker})")
    run_sql(url, f"SELECT citus_add_node({worker})")
    run_sql(url, "SELECT replicate_reference_tables('block_writes')")


def test_a_replica_writes_nothing_under_the_next_schema(citus):
    assert_fenced_by_the_next_schema(citus.new_database())
