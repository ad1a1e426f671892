"""Real databases and real servers. A test that uses `server` or `database_url` runs on both databases."""

import gc
import os

import pytest
from hypothesis import settings

from tests.support.citus import Outside
from tests.support.postgres import Cluster, find_binaries
from tests.support.server import FIRST_FEEDBACK_ONLY, HBANDIT, Server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Under the default rules, what is learned depends on when feedback comes. A test that is about that, or about
# the defaults themselves, passes `stated=False`.
Server.stated_rules = FIRST_FEEDBACK_ONLY
Server.command = HBANDIT

# These need Citus installed, so they run only when named: `pytest tests/citus`.
collect_ignore = ["citus"]

DATABASES = ["sqlite", "postgres"]
# `make test-quick` leaves out these, and each test that needs Postgres, a browser or a database of its own.
SLOW_PATHS = (
    *("benchmarks/", "compatibility/", "examples/", "faults/", "packaging/", "test_docs.py"),
    *("hbalgo/auto/", "hbandit/cli/", "hbandit/simulator/", "hbandit/web/dashboard/"),
    *("hbandit/web/api/test_results.py", "hbandit/web/test_guard.py"),
)
SLOW_FIXTURES = {"browser", "database_url", "postgres_installed"}
# Files of few but long tests. They start first, so that no process is left with one of them at the end.
LONG_PATHS = ("packaging/", "hbandit/web/test_openapi.py", "examples/", "hbandit/engine/", "faults/")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.nodeid.removeprefix("tests/").startswith(LONG_PATHS))
    # Otherwise every full collection walks all that the tests import.
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if (
            item.nodeid.removeprefix("tests/").startswith(SLOW_PATHS)
            or SLOW_FIXTURES & set(item.fixturenames)
            or parameters.get("server") == "postgres"
        ):
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"nothing may be skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def postgres_installed():
    if not find_binaries():
        pytest.skip("Postgres is not installed (no initdb found)")


@pytest.fixture(scope="session")
def postgres(postgres_installed):
    """A cluster that tests share. One that stops or fills Postgres makes its own."""
    url = os.environ.get("HBANDIT_TEST_DATABASE_URL")
    with Outside(url) if url else Cluster() as cluster:
        yield cluster


@pytest.fixture(params=DATABASES)
def database_url(request, tmp_path):
    """An empty database, for a test that starts its own `Server`."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/hbandit.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture(scope="session")
def sqlite_server(tmp_path_factory):
    with Server(f"sqlite:///{tmp_path_factory.mktemp('server')}/hbandit.db") as running:
        yield running


@pytest.fixture(scope="session")
def postgres_server(postgres):
    with Server(postgres.new_database()) as running:
        yield running


@pytest.fixture(params=DATABASES)
def server(request):
    """A server that tests share: use `server.create()` for a fresh experiment, and leave it running."""
    return request.getfixturevalue(f"{request.param}_server")
