"""Starting, migrating and stopping."""

import signal
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.support import forks
from tests.support.server import HBANDIT, Server, environment, eventually, run_sql
from tests.support.traffic import CHEAP, Ledger, Traffic, assert_refused, connect, is_ready


def hbandit(database_url, *arguments):
    return forks.run([*HBANDIT, *arguments], environment(database_url))


def stopped_cleanly(server):
    # uvicorn raises the signal again once it has shut down.
    assert server.process.wait(60) in (0, -signal.SIGTERM)
    return "Application shutdown complete" in server.log()


def refuses_connections(server):
    try:
        with connect(server.url) as http:
            http.get("/healthz")
    except httpx.TransportError as error:
        return isinstance(error, httpx.ConnectError)
    return False


def test_processes_that_migrate_at_the_same_instant_take_turns(database_url):
    # Forked once all is imported, so that they really do collide.
    script = """
import asyncio, multiprocessing
from hbandit.engine.core import migrate
from hbandit.settings import ServiceSettings

def run(_):
    start.wait()
    return asyncio.run(migrate(ServiceSettings()))

context = multiprocessing.get_context("fork")
start = context.Barrier(4)
with context.Pool(4) as pool:
    print(*pool.map(run, range(4), chunksize=1))
"""
    done = forks.run([forks.WARM_PYTHON, "-c", script], environment(database_url))
    assert done.returncode == 0, done.stderr
    ((revision,),) = run_sql(database_url, "SELECT version_num FROM hbandit_version")
    assert done.stdout.split() == [revision] * 4


def test_a_newer_schema_is_refused_with_the_remedy(replicas):
    server = replicas[0]
    ((revision,),) = server.sql("SELECT version_num FROM hbandit_version")
    server.sql("UPDATE hbandit_version SET version_num = '9999'")
    try:
        assert_refused(server.http.get("/readyz"), "schema_too_new")
        done = hbandit(server.database_url, "serve", "--port", "0")
    finally:
        server.sql(f"UPDATE hbandit_version SET version_num = '{revision}'")
    assert done.returncode == 1
    assert "schema 9999" in done.stderr and "upgrade hbandit" in done.stderr
    assert "Traceback" not in done.stderr
    assert is_ready(server)


def test_sigterm_answers_the_request_in_flight(postgres, proxy):
    url = postgres.new_database()
    with Server(proxy.url(url), database_timeout_seconds=60) as server, ThreadPoolExecutor(1) as threads:
        server.database_url = url
        ledger = Ledger([server], server.create(**CHEAP))
        (decision_id,) = ledger.select_many(1)
        proxy.holding_commits = True
        answer = threads.submit(server.post, "/feedback", **ledger.feedback_request(decision_id))
        eventually(lambda: proxy.commits_held)
        server.process.terminate()
        eventually(lambda: refuses_connections(server))
        proxy.heal()
        assert answer.result() == {"status": "recorded"}
        assert stopped_cleanly(server)
        assert len(ledger.log()) == 1


def test_with_a_shutdown_delay_a_replica_serves_on_while_it_is_not_ready(replicas):
    with Server(replicas[0].database_url, shutdown_delay_seconds=3) as server:
        ledger = Ledger([replicas[0], server], server.create(**CHEAP))
        with Traffic(ledger, clients=4) as traffic:
            traffic.advance(10)
            server.process.terminate()
            eventually(lambda: not is_ready(server))
            assert_refused(server.http.get("/readyz"), "shutting_down")
            assert server.post("/select", experiment=server.create(**CHEAP), arms=["a"])["arm"] == "a"
            assert stopped_cleanly(server)
            traffic.advance(10)
        assert '"level":"error"' not in server.log()
    ledger.servers.pop()
    ledger.audit()


def test_sigterm_ends_a_replica_whose_database_is_stalled(proxied, proxy):
    name = proxied.create(**CHEAP)
    # Leaves idle connections in the pool, which must be closed too.
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(proxied.get, [f"/experiments/{name}"] * 16))
    proxy.stalled = True
    proxied.process.terminate()
    assert stopped_cleanly(proxied)


def test_a_start_gives_up_on_a_database_that_stalls_after_the_handshake(proxied, proxy):
    proxy.stall_on = b"version()"
    variables = environment(proxy.url(proxied.database_url), database_timeout_seconds=0.5)
    done = forks.run([*HBANDIT, "migrate"], variables)
    assert (done.returncode, "cannot use the database" in done.stderr, proxy.stalled) == (1, True, True)


def test_sqlite_loses_nothing_acknowledged_when_the_server_is_killed(tmp_path):
    with Server(f"sqlite:///{tmp_path}/hbandit.db") as server:
        ledger = Ledger([server], server.create(**CHEAP))
        with Traffic(ledger) as traffic:
            traffic.advance(50)
            server.restart()
            traffic.advance(20)
        assert ledger.refusals["no_answer"]
        ledger.audit()
