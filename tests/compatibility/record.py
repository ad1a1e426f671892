"""Records today's stored format in a new folder: `python -m tests.compatibility.record FOLDER`.

Each database gets every policy, with snapshots, a log that retention has pruned below them, and open
decisions. Beside its dump stand the answers that the service gave.
"""

import asyncio
import gzip
import json
import re
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

from hbalgo import POLICIES
from hbalgo.scenarios import create_scenario
from hbandit.engine.core import Engine
from hbandit.settings import ServiceSettings
from tests.support.postgres import Cluster
from tests.support.server import Server, eventually

# Frequent snapshots keep the files small.
SERVE = (
    "from hbandit.cli import main; from hbandit.engine.learning.live import LiveModel, LiveSummary; "
    "LiveModel.snapshot_interval = LiveSummary.snapshot_interval = 20; main()"
)
ARMS = [{"id": "a", "features": [1, 0.2]}, {"id": "b", "features": [0.3, 1]}, {"id": "é", "features": [1, 1]}]
CENTURY = 100 * 365 * 86_400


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
    server.sql(f"UPDATE decisions SET closes_at = closes_at + {CENTURY}")
    return answered


def record(url):
    with Server(url, command=(sys.executable, "-c", SERVE)) as server:
        selects = populate(server)
        paths = [
            f"/experiments/{name}{part}"
            for name in (*POLICIES, "sums")
            for part in ("", "/state", "/decisions/open")
        ]
        arms = {name: server.get(f"/experiments/{name}/results")["arms"] for name in (*POLICIES, "sums")}
        means = {
            name: {each["arm"]: [each["observations"], each["mean"]] for each in arms[name]} for name in arms
        }
        return {"selects": selects, "reads": {path: server.get(path) for path in paths}, "means": means}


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
