"""Records today's stored format in a new folder: `python -m tests.compatibility.record FOLDER`.

Each database gets every policy, with snapshots, a log that retention has pruned below them, and open
decisions. A shop and a portfolio hold the other kinds of row. Beside its dump stand
the answers that the service gave.
"""

import asyncio
import gzip
import json
import re
import sqlite3
import sys
import tempfile
from contextlib import closing
from datetime import datetime
from pathlib import Path

import numpy as np

from hbalgo import POLICIES
from hbalgo.scenarios import create_scenario
from hbandit.engine.core import Engine
from hbandit.settings import ServiceSettings
from tests.support.postgres import Cluster
from tests.support.server import Server, eventually, run_sql
from tests.support.traffic import rebuilt

# Frequent snapshots keep the files small.
SERVE = (
    "from hbandit.cli import main; from hbandit.engine.learning.live import LiveModel, LiveSummary; "
    "LiveModel.snapshot_interval = LiveSummary.snapshot_interval = 20; main()"
)
ARMS = [{"id": "a", "features": [1, 0.2]}, {"id": "b", "features": [0.3, 1]}, {"id": "é", "features": [1, 1]}]
NEVER = "9000-01-01T00:00:00Z"


def keep_windows_open(url):
    """So that a recorded database reads the same on any day."""
    run_sql(
        url, f"UPDATE decisions SET closes_at = {datetime.fromisoformat(NEVER).timestamp()} WHERE NOT closed"
    )


def teach(server, name, rng):
    """Enough for MENU to close an epoch."""
    for _ in range(41):
        requests = [{"experiment": name, "context": {"size": rng.random(), "kind": "x"}} for _ in range(10)]
        feedback = [
            {
                "experiment": name,
                "decision_id": each["decision_id"],
                "payoff": rng.pareto(2) * len(each["arm"].encode()),
            }
            for each in server.post("/select/batch", requests=requests)["results"]
        ]
        server.post("/feedback/batch", requests=feedback)
        server.get(f"/experiments/{name}/results")


async def prune(url):
    async with Engine(ServiceSettings(database_url=url)) as engine:
        await engine.upkeep.prune_old(retention_days=0)


def populate(server):
    """Returns the selects that were left open, each with its answer."""
    facts, rng = create_scenario("S3", 0).facts(), np.random.default_rng(0)
    for name, policy in POLICIES.items():
        teach(
            server, server.create(name=name, policy={"name": name, **policy.suggest(facts)}, arms=ARMS), rng
        )
    server.sql("UPDATE decisions SET decided_at = decided_at - 200000, closes_at = closes_at - 200000")
    eventually(lambda: not server.sql("SELECT 1 FROM decisions WHERE NOT closed"))
    asyncio.run(prune(server.database_url))

    server.create(
        name="sums", arms=["a", {"id": "b", "features": {"kind": "x"}}], seed=7, feedback={"aggregate": "sum"}
    )
    server.http.post(
        "/experiments/sums/import?format=csv", content="arm,payoff\na,1\nb,2\n"
    ).raise_for_status()
    selects = [
        {"experiment": name, "decision_id": "open", "arms": ARMS, "context": {"n": 1}} for name in POLICIES
    ]
    selects.append({"experiment": "sums", "decision_id": "open", "count": 2, "defer": True, "explain": True})
    answered = [(select, server.post("/select", **select)) for select in selects]
    server.post("/feedback", experiment="sums", decision_id="open", arm="a", payoff=10, feedback_id="one")
    server.http.patch("/experiments/sums", json={"status": "frozen"}).raise_for_status()
    return answered


def populate_a_shop(server, rng):
    """Units, a control, a catalogue and every kind of correction. Returns requests to send again."""
    path = "/experiments/shop"
    rules = {"aggregate": "sum", "default_payoff": 0, "revise_seconds": 86_400}
    server.create(
        name="shop",
        policy={"name": "uniform"},
        feedback=rules,
        sticky_seconds=3600,
        control={"arm": "old", "share": 0.3},
    )
    server.post(
        f"{path}/arms", put=[{"id": f"item-{n}", "features": {"price": n, "tags": ["x"]}} for n in range(30)]
    )
    selects, reports = [], []
    for unit in range(60):
        arms = [f"item-{n}" for n in rng.choice(30, 5, replace=False)]
        selects.append(
            {
                "experiment": "shop",
                "decision_id": f"d{unit}",
                "unit": unit,
                "arms": arms,
                "context": {"taste": [0.5, 1]},
            }
        )
        reports.append(
            {
                "experiment": "shop",
                "unit": unit,
                "payoff": rng.pareto(2),
                "feedback_id": "sale",
                "metrics": {"margin": 1},
            }
        )
    server.post("/select/batch", requests=selects), server.post("/feedback/batch", requests=reports)
    server.sql("UPDATE decisions SET closes_at = decided_at - 1 WHERE unit IS NOT NULL")
    eventually(lambda: server.get(path)["counts"]["observations"] == 60)
    server.post("/feedback", experiment="shop", decision_id="d1", payoff=-1, feedback_id="refund")
    voided = server.get(f"{path}/decisions/d4")
    for body in (
        {"payoffs": [{"decision_id": "d2", "payoff": 9}]},
        {"erase": {"unit": 3}},
        {"void": {"from": voided["decided_at"], "to": "2999-01-01T00:00:00Z", "arm": voided["arm"]}},
    ):
        server.post(f"{path}/corrections", **body)
    server.http.patch(path, json={"policy": {"name": "auto"}}).raise_for_status()
    return [("/select", selects[5]), ("/feedback", reports[5])]


def populate_a_book(server, rng):
    server.create(name="book", arms=list("ABC"), policy={"name": "portfolio", "cost": 0.001})
    for day in range(25):
        request = {"experiment": "book", "decision_id": f"d{day}", "holdings": {"A": 0.5}}
        server.post("/allocate", **request)
        returns = (
            {"payoffs": dict(zip("ABC", rng.normal(0, 0.01, 3), strict=True))}
            if day % 5
            else {"payoff": 0.01}
        )
        server.post("/feedback", experiment="book", decision_id=f"d{day}", **returns)
        server.get("/experiments/book/results")
    return [("/allocate", request)]


def record(url):
    with Server(url, command=(sys.executable, "-c", SERVE)) as server:
        selects = populate(server)
        rng = np.random.default_rng(1)
        retries = [*populate_a_shop(server, rng), *populate_a_book(server, rng)]
        keep_windows_open(url)
        paths = [
            f"/experiments/{name}{part}"
            for name in (*POLICIES, "sums")
            for part in ("", "/state", "/decisions/open")
        ]
        for name in ("shop", "book"):
            rebuilt(server, name)
            parts = ("", "/state", "/changes", "/arms", *(f"/decisions/d{number}" for number in range(6)))
            paths += [f"/experiments/{name}{part}" for part in parts]
        arms = {name: server.get(f"/experiments/{name}/results")["arms"] for name in (*POLICIES, "sums")}
        means = {
            name: {each["arm"]: [each["observations"], each["mean"]] for each in arms[name]} for name in arms
        }
        return {
            "selects": selects,
            "reads": {path: server.get(path) for path in paths},
            "means": means,
            "retries": [(path, body, server.post(path, **body)) for path, body in retries],
        }


def main(folder):
    def save(name, content):
        (folder / f"{name}.gz").write_bytes(gzip.compress(content))

    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        save("sqlite.json", json.dumps(record(f"sqlite:///{scratch}/hbandit.db")).encode())
        with closing(sqlite3.connect(f"{scratch}/hbandit.db")) as connection:
            connection.execute("VACUUM")
            # The file itself: a dump in SQL does not keep every bit of a number.
            save("sqlite.db", connection.serialize())
    with Cluster() as cluster:
        url = cluster.new_database()
        save("postgres.json", json.dumps(record(url)).encode())
        dump = cluster.run("pg_dump", "--no-owner", "--inserts", url)
        # Without psql's own commands, which older versions do not know.
        save("postgres.sql", re.sub(r"(?m)^\\.*$", "", dump).encode())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
