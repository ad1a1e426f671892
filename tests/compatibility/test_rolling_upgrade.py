"""Once a database is migrated, no earlier release writes to it. The releases run from git's history."""

import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from hbandit.store.tables import metadata
from tests.support import forks
from tests.support.pgbouncer import PROGRAM, pgbouncer
from tests.support.server import HBANDIT, Server, environment, eventually, run_sql, serving_with
from tests.support.traffic import CHEAP, Ledger, Traffic, assert_refused, is_ready

RELEASES = {"format-1": "b83c52f", "format-2": "bbe5806"}


@pytest.fixture(scope="session", params=RELEASES)
def release(request, tmp_path_factory):
    """The `command` of a released version."""
    folder = tmp_path_factory.mktemp(request.param)
    command = ["git", "archive", RELEASES[request.param], "service", "hbalgo", "migrations"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip("git's history is not here")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    paths = [str(folder / name) for name in ("service", "migrations", "")]
    return sys.executable, *serving_with(f"import sys; sys.path[:0] = {paths}")[1:]


def migrate(url):
    done = forks.run([*HBANDIT, "migrate"], environment(url))
    assert done.returncode == 0, done.stderr


def contents(url):
    return {name: sorted(map(repr, run_sql(url, f"SELECT * FROM {name}"))) for name in metadata.tables}


def assert_writes_nothing_after(upgrade, old, url):
    """`old` prunes every second. `url` reaches its database directly."""
    name = old.create(stated=False, arms=["a", "b"], feedback={"window_seconds": 600, "default_payoff": 0})
    for decision_id in ("open", "due", "old"):
        old.post("/select", experiment=name, decision_id=decision_id)
    old.post("/select", experiment=(deleted := old.create(stated=False, arms=["a"])))
    old.http.delete(f"/experiments/{deleted}").raise_for_status()
    upgrade()

    # Work for its closer, its retention and its tidying of imports. An operator's statements are let in.
    run_sql(url, "UPDATE decisions SET decided_at = 0, closes_at = 1 WHERE decision_id <> 'open'")
    run_sql(url, "UPDATE decisions SET closed = true WHERE decision_id = 'old'")
    before = contents(url)
    path = f"/experiments/{name}"
    for answer in (
        old.http.post("/select", json={"experiment": name}),
        old.http.post("/feedback", json={"experiment": name, "decision_id": "open", "payoff": 1}),
        old.http.post(f"{path}/import?format=csv", content="arm,payoff\na,1\n"),
        old.http.post("/experiments", json={"name": "another"}),
        old.http.patch(path, json={"status": "frozen"}),
        old.http.delete(path),
        old.http.get("/readyz"),
    ):
        assert answer.status_code == 503, answer.text
    time.sleep(2)
    assert contents(url) == before
    return name


def assert_release_is_fenced(release, url, direct_url, **settings):
    with Server(url, command=release, retention_days=0.0001, **settings) as old:
        name = assert_writes_nothing_after(lambda: migrate(url), old, direct_url)
        with Server(url) as new:
            assert (
                new.post("/feedback", experiment=name, decision_id="open", payoff=1)["status"] == "recorded"
            )
            assert new.post("/select", experiment=name)["arm"] and is_ready(new)


def test_a_release_that_runs_through_the_migration_writes_nothing_more(release, database_url):
    assert_release_is_fenced(release, database_url, database_url)


@pytest.mark.skipif(PROGRAM is None, reason="PgBouncer is not installed")
@pytest.mark.parametrize("release", ["format-2"], indirect=True)
def test_nor_does_it_through_the_connections_of_pgbouncer_that_the_new_release_uses(release, postgres):
    with pgbouncer(postgres) as url:
        assert_release_is_fenced(release, url, postgres.url(url.rpartition("/")[2]), pgbouncer=True)


def test_this_release_writes_nothing_under_the_next_schema(database_url):
    assert_fenced_by_the_next_schema(database_url)


def assert_fenced_by_the_next_schema(database_url):
    with Server(database_url, retention_days=0.0001) as server:
        name = assert_writes_nothing_after(
            lambda: server.sql("UPDATE hbandit_version SET version_num = '9999'"), server, database_url
        )
        assert_refused(server.http.post("/select", json={"experiment": name}), "schema_too_new")


def test_an_upgrade_under_traffic_loses_nothing_and_its_dump_restores(release, postgres):
    url = postgres.new_database()
    with Server(url, command=release) as old, ExitStack() as stack:
        ledger = Ledger([old], old.create(stated=False, **CHEAP))
        with Traffic(ledger, clients=4) as traffic:
            traffic.advance(20)
            ledger.servers.append(new := stack.enter_context(Server(url)))
            traffic.advance(20)
        ledger.servers = [new]
        ledger.audit()
        dump = postgres.folder / "upgraded.dump"
        postgres.run("pg_dump", "--format=custom", "--file", dump, url)
        # Over the tables with their triggers, and the rows alone into them.
        postgres.run("pg_restore", "--clean", "--single-transaction", "--dbname", url, dump)
        run_sql(url, f"TRUNCATE hbandit_version, {', '.join(metadata.tables)}")
        postgres.run("pg_restore", "--data-only", "--single-transaction", "--dbname", url, dump)
        eventually(lambda: is_ready(new))
        ledger.fill(5).audit()
