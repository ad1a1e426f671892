"""The backups that docs/operations.md describes, taken under traffic and restored."""

from tests.support.server import Server
from tests.support.traffic import CHEAP, LEARNING, Ledger, Traffic, read


def rewound(ledger, server, acknowledged):
    """The ledger as far as a restored database has it, which must include the rounds `acknowledged`."""
    kept = Ledger([server], ledger.name)
    kept.requests, kept.payoffs = ledger.requests, ledger.payoffs
    kept.decisions = {key: ledger.decisions[key] for (key,) in kept.rows("decisions", "decision_id")}
    kept.statuses = {row[1]: ledger.statuses[row[1]] for row in kept.log()}
    assert acknowledged <= set(kept.statuses) < set(ledger.statuses)
    return kept


def dump(postgres, url):
    file = postgres.folder / f"{url.rpartition('/')[2]}.dump"
    postgres.run("pg_dump", "--format=custom", "--file", file, url)
    return file


def test_a_dump_taken_under_traffic_restores_to_a_working_service(postgres, replicas):
    ledger = Ledger(replicas, replicas[0].create(**LEARNING))
    with Traffic(ledger) as traffic:
        traffic.advance(50)
        acknowledged = set(ledger.statuses.copy())
        file = dump(postgres, replicas[0].database_url)
        traffic.advance(30)
    url = postgres.new_database()
    postgres.run("pg_restore", "--single-transaction", "--dbname", url, file)
    with Server(url) as server:
        rewound(ledger, server, acknowledged).fill(10).audit()


def test_a_sqlite_copy_taken_under_traffic_restores_to_a_working_service(sqlite_server, tmp_path):
    ledger = Ledger([sqlite_server], sqlite_server.create(**LEARNING))
    with Traffic(ledger) as traffic:
        traffic.advance(50)
        acknowledged = set(ledger.statuses.copy())
        sqlite_server.sql(f"VACUUM INTO '{tmp_path}/backup.db'")
        traffic.advance(30)
    with Server(f"sqlite:///{tmp_path}/backup.db") as server:
        rewound(ledger, server, acknowledged).fill(10).audit()


def test_replicas_that_run_through_a_restore_drop_all_that_came_after_the_backup(postgres, replicas):
    first, second, third = replicas
    url = first.database_url
    ledger = Ledger([first], first.create(**CHEAP)).fill(20)
    acknowledged = set(ledger.statuses)
    file = dump(postgres, url)

    ledger.fill(20)
    late_arms = {"experiment": ledger.name, "arms": ["first-offered", "after-the-backup"]}
    first.post("/select", **late_arms)
    lost = first.create(**CHEAP, arms=["a"])
    first.post("/select", experiment=lost, decision_id="order-1")
    assert [ledger.state(server)["observations"] for server in replicas] == [40] * 3
    # In one transaction, so that a replica need not meet a single error or open a new connection.
    postgres.run("pg_restore", "--clean", "--single-transaction", "--dbname", url, file)

    ledger = rewound(ledger, first, acknowledged)
    ledger.audit()
    # To the same position as before, by other observations: only the checksum tells the others.
    ledger.fill(20).servers = [first, second]
    ledger.audit()
    ledger.fill(5).servers = replicas
    ledger.audit()

    decision_id = ledger.send(first.http, "/select", late_arms)["decision_id"]
    assert read(third, f"/experiments/{ledger.name}/decisions/{decision_id}")["offered"] == late_arms["arms"]

    successor = second.create(**CHEAP, arms=["a"])
    second.post("/select", experiment=successor, decision_id="order-1")
    answer = first.http.post("/feedback", json={"experiment": lost, "decision_id": "order-1", "payoff": 1})
    assert answer.json().get("code") == "unknown_experiment"
