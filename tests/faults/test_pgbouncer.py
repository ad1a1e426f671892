"""The service behind PgBouncer in transaction mode."""

import pytest

from tests.support.pgbouncer import PROGRAM, pgbouncer
from tests.support.server import Server, eventually
from tests.support.traffic import CHEAP, LEARNING, Ledger, Traffic, is_ready, read


@pytest.mark.skipif(PROGRAM is None, reason="PgBouncer is not installed")
def test_every_kind_of_transaction_works_through_pgbouncer_with_no_setting(postgres):
    with pgbouncer(postgres) as url, Server(url, database_timeout_seconds=30) as server:
        server.database_url = postgres.url(url.rpartition("/")[2])
        ledger = Ledger([server], server.create(**LEARNING))
        closing = Ledger(
            [server], server.create(**CHEAP, feedback={"window_seconds": 1, "default_payoff": 2})
        )
        with Traffic(ledger, clients=16) as traffic:
            closing.select_many(50)
            traffic.advance(100)
            exported = server.http.get(f"/experiments/{ledger.name}/decisions")
            copy = f"/experiments/{server.create(**LEARNING)}"
            headers = {"Content-Type": "application/x-ndjson"}
            imported = server.http.post(f"{copy}/import", content=exported.content, headers=headers)
            assert imported.json()["imported"] >= 100, imported.text
            assert read(server, f"{copy}/results")["arms"]
            assert server.http.delete(copy).status_code == 204
            assert is_ready(server)
            eventually(lambda: len(closing.log()) == 50)
        ledger.audit()
        closing.audit(default_payoff=2)
        assert not ledger.refusals
        assert '"level":"error"' not in server.log()
