"""Servers that these tests share. Each test leaves them running and healthy."""

from contextlib import ExitStack

import pytest

from tests.support.proxy import Proxy
from tests.support.server import FRESH_HBANDIT, HBANDIT, Server


@pytest.fixture(scope="session")
def _replicas(postgres):
    url = postgres.new_database()
    servers = [
        Server(url, command=each, database_timeout_seconds=2) for each in (HBANDIT, HBANDIT, FRESH_HBANDIT)
    ]
    with ExitStack() as stack:
        # All at once, so that they also race to migrate the empty database.
        for server in servers:
            stack.callback(server.kill)
            server.launch()
        yield [stack.enter_context(server) for server in servers]


@pytest.fixture
def replicas(_replicas):
    """Three replicas on one database. A test may kill them."""
    return [server.start() for server in _replicas]


@pytest.fixture(scope="session")
def _proxied(postgres, _replicas):
    with (
        Proxy(postgres) as proxy,
        Server(proxy.url(_replicas[0].database_url), database_timeout_seconds=1) as server,
    ):
        server.database_url = _replicas[0].database_url
        yield server, proxy


@pytest.fixture
def proxied(_proxied):
    """A fourth replica, which reaches the database through `proxy`."""
    return _proxied[0].start()


@pytest.fixture
def proxy(_proxied):
    yield _proxied[1]
    _proxied[1].heal()
