"""What can be shown of sharding without Citus. The rest is in tests/citus."""

from tests.support import forks
from tests.support.server import HBANDIT, Server, environment, eventually, serving_with
from tests.support.traffic import CHEAP, Ledger

# The statements for Citus are plain Postgres too.
AS_IF_SHARDED = """
from hbandit.store import primary, schema
async def yes(*_): return True
primary._finds = schema._distribute = yes
"""


def test_distributing_without_citus_says_what_it_needs(tmp_path):
    done = forks.run([*HBANDIT, "migrate", "--distribute"], environment(f"sqlite:///{tmp_path}/a.db"))
    assert done.returncode == 1
    assert "CREATE EXTENSION citus" in done.stderr


def test_a_sharded_service_commits_each_experiment_apart_and_closes_windows(postgres):
    with Server(postgres.new_database(), command=serving_with(AS_IF_SHARDED)) as server:
        feedback = {"window_seconds": 1, "default_payoff": 3}
        ledgers = [Ledger([server], server.create(**CHEAP, feedback=feedback)) for _ in range(2)]
        mixed = [(ledger, ledger.select_request()) for ledger in ledgers * 3]
        results = server.post("/select/batch", requests=[request for _, request in mixed])["results"]
        for (ledger, request), result in zip(mixed, results, strict=True):
            ledger.decisions[request["decision_id"]] = result
            assert result["decision_id"] == request["decision_id"]
        assert len(set(server.sql("SELECT xmin::text FROM decision_counts"))) == 2
        assert server.get("/readyz") == {"status": "ok"}
        for ledger in ledgers:
            ledger.fill(2)
            eventually(lambda ledger=ledger: len(ledger.log()) == 5)
            ledger.audit(default_payoff=3)
