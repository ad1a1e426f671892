"""A real standby takes over, while the former primary still accepts connections."""

import pytest

from tests.support.postgres import Cluster, Standby, run_on_postgres
from tests.support.proxy import Proxy
from tests.support.server import Server, eventually

pytestmark = pytest.mark.usefixtures("postgres_installed")


def hand_over(primary, standby):
    """A clean stop sends the standby all that was committed. The former primary comes back read-only."""
    primary.stop()
    standby.promote()
    (primary.data / "standby.signal").touch()
    primary.start()


def refusals_before_success(server, name):
    statuses = (server.http.post("/select", json={"experiment": name}).status_code for _ in range(10))
    return list(iter(statuses.__next__, 200))


def record_a_decision(server):
    name = server.create(arms=["a", "b"])
    server.post("/select", experiment=name, decision_id="before")
    return name


def assert_nothing_is_lost(server, name):
    assert server.post("/feedback", experiment=name, decision_id="before", payoff=1) == {"status": "recorded"}
    assert server.get("/readyz") == {"status": "ok"}


def replayed(primary, standby):
    ((written,),) = run_on_postgres(primary.url(), "SELECT pg_current_wal_lsn()")
    eventually(lambda: run_on_postgres(standby.url(), "SELECT pg_last_wal_replay_lsn()")[0][0] >= written)


def url_of(*ports):
    return f"postgresql://hbandit@{','.join(f'127.0.0.1:{port}' for port in ports)}/postgres?sslmode=disable"


def test_a_former_primary_that_turns_read_only_under_open_connections():
    with (
        Cluster() as primary,
        Standby(primary) as standby,
        Server(url_of(standby.port, primary.port) + "&target_session_attrs=read-write") as server,
    ):
        name = record_a_decision(server)
        replayed(primary, standby)
        standby.promote()
        run_on_postgres(primary.url(), "ALTER SYSTEM SET default_transaction_read_only = on")
        run_on_postgres(primary.url(), "SELECT pg_reload_conf()")
        eventually(lambda: run_on_postgres(primary.url(), "SHOW transaction_read_only") == [("on",)])
        assert refusals_before_success(server, name) in ([], [503])
        assert_nothing_is_lost(server, name)
        assert run_on_postgres(standby.url(), "SELECT count(*) FROM decisions") == [(2,)]


def test_an_address_that_follows_the_primary_late():
    with (
        Cluster() as primary,
        Standby(primary) as standby,
        Proxy(primary) as address,
        Server(address.url(primary.url())) as server,
    ):
        name = record_a_decision(server)
        hand_over(primary, standby)
        for _ in range(3):
            assert server.http.post("/select", json={"experiment": name}).status_code == 503
        address.upstream = standby.port
        assert refusals_before_success(server, name) in ([], [503])
        assert_nothing_is_lost(server, name)


def test_a_former_primary_that_goes_silent():
    with (
        Cluster() as primary,
        Standby(primary) as standby,
        Proxy(primary) as network,
        Server(
            url_of(network.port, standby.port) + "&connect_timeout=1", database_timeout_seconds=2
        ) as server,
    ):
        name = record_a_decision(server)
        replayed(primary, standby)
        network.stalled = True
        standby.promote()
        assert refusals_before_success(server, name) in ([], [503], [503, 503])
        assert_nothing_is_lost(server, name)
