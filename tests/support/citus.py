"""A throwaway Citus cluster on loopback, and databases on a server that the tests did not start."""

import asyncio
import uuid
from contextlib import ExitStack, contextmanager

import pytest
from sqlalchemy import make_url

from hbandit.engine.core import migrate
from hbandit.settings import ServiceSettings
from tests.support.postgres import Cluster, run_on_postgres

_SETTINGS = {
    "shared_preload_libraries": "citus",
    "citus.enable_statistics_collection": "off",
    "citus.local_hostname": "127.0.0.1",
    "citus.node_conninfo": "sslmode=disable",
    "citus.shard_count": 4,
    # Each database has a background process, and each replica's connection needs one to every worker.
    "max_worker_processes": 100,
    "max_connections": 300,
}


@contextmanager
def citus_nodes():
    """Yields a coordinator and two workers. Citus must be installed."""
    with ExitStack() as stack:
        nodes = [stack.enter_context(Cluster(**_SETTINGS)) for _ in range(3)]
        _join([(node.url(), "127.0.0.1", node.port) for node in nodes])
        yield nodes


def _join(nodes):
    """Each node is a URL, a host and a port. The first is the coordinator."""
    for url, *_ in nodes:
        run_on_postgres(url, "CREATE EXTENSION citus")
    (coordinator, *place), *workers = nodes
    run_on_postgres(coordinator, "SELECT citus_set_coordinator_host($1, $2)", *place)
    for _, *place in workers:
        run_on_postgres(coordinator, "SELECT citus_add_node($1, $2)", *place)


class Outside:
    """Stands in for a `Cluster`. If the URL's database is a Citus coordinator, so is each new one."""

    def __init__(self, url):
        self._url = make_url(url)
        self.port = self._url.port
        self._made = []
        self._nodes = []
        if run_on_postgres(url, "SELECT FROM pg_extension WHERE extname = 'citus'"):
            primaries = "SELECT nodename, nodeport FROM pg_dist_node WHERE noderole = 'primary'"
            self._nodes = run_on_postgres(url, f"{primaries} ORDER BY groupid")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name in self._made:
            self._on_every_node(f"DROP DATABASE {name} WITH (FORCE)")

    @property
    def folder(self):
        pytest.skip("needs a cluster of its own")

    def url(self, database=None, host=None, port=None):
        return self._url.set(database=database, host=host, port=port).render_as_string(hide_password=False)

    def new_database(self, options="", *, distributed=True):
        """On Citus its tables exist and are distributed, unless it is given `options` or told otherwise."""
        name = f"test_{uuid.uuid4().hex}"
        self._on_every_node(f"CREATE DATABASE {name} {options}")
        self._made.append(name)
        if self._nodes and not options:
            _join([(self.url(name, *node), *node) for node in self._nodes])
            if distributed:
                asyncio.run(migrate(ServiceSettings(database_url=self.url(name)), distribute=True))
        return self.url(name)

    def _on_every_node(self, statement):
        for node in self._nodes or [()]:
            run_on_postgres(self.url(None, *node), statement)
