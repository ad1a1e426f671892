"""Retention removes old rows and leaves the model and the results as they were."""

from tests.support.server import Server, eventually, serving_with
from tests.support.traffic import CHEAP, Ledger, read

HALF_OF_THE_INTERVALS = """
from hbandit.engine.learning import live
live.LiveModel.snapshot_interval //= 2
live.LiveSummary.snapshot_interval //= 2
"""
TIMES = {
    "decisions": ["decided_at", "closes_at"],
    # Not `decided_at`, which results are a function of.
    "observations": ["settled_at"],
    "arm_sets": ["offered_at"],
}


def age(ledger, tables=TIMES):
    """Move all that has happened ten days back."""
    for table in tables:
        changes = ", ".join(f"{column} = {column} - 864000" for column in TIMES[table])
        ledger.servers[0].sql(f"UPDATE {table} SET {changes} WHERE {ledger.own_rows}")


def count(ledger, table):
    return ledger.rows(table, "count(*)")[0][0]


def test_pruning_keeps_the_model_the_results_and_all_that_is_open(database_url):
    with Server(database_url, command=serving_with(HALF_OF_THE_INTERVALS), retention_days=0.0001) as server:
        long = Ledger([server], server.create(**CHEAP))
        short = Ledger([server], server.create(**CHEAP))
        held = Ledger([server], server.create(**CHEAP, feedback={"window_seconds": 30 * 86_400}))
        server.post("/select", experiment=short.name, arms=["offered-once"])
        long.fill(5010), short.fill(30), held.fill(5)
        pending = held.select_many(5)
        eventually(
            lambda: {(4000, "policy"), (5000, "summary")} <= set(long.rows("snapshots", "position, kind"))
        )
        log, results = long.log(), read(server, f"/experiments/{long.name}/results")
        for ledger in (long, short, held):
            age(ledger)

        # Down to the older of the summary's two snapshots. With none, the whole log is the model.
        eventually(lambda: count(long, "observations") == 2510, seconds=120)
        eventually(lambda: count(long, "decisions") == count(short, "decisions") == 0)
        assert count(short, "observations") == 30
        server.restart()
        after = read(server, f"/experiments/{long.name}/results")
        assert (after["arms"], after["winner"]) == (results["arms"], results["winner"])
        assert short.state(server)["state"] == short.replay(short.log())
        long.fill(5)
        long.audit(log=log + long.log()[-5:])
        held.report_many(pending)
        assert set(held.statuses.values()) == {"recorded"}
        held.audit()

        pruned = next(iter(long.decisions))
        assert server.http.post("/feedback", json=long.feedback_request(pruned)).status_code == 404
