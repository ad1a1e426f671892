"""Records today's stored format in a new folder: `python -m tests.compatibility.record FOLDER`.

Each database gets every policy, with snapshots, a log that retention has pruned below them, and open
decisions. A shop, a home page, coupons and a portfolio hold the other kinds of row. Beside its dump stand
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
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from hbalgo import POLICIES
from hbalgo.scenarios import create_scenario
from hbandit.engine.core import Engine
from hbandit.settings import ServiceSettings
from tests.support.postgres import Cluster
from tests.support.server import FIRST_FEEDBACK_ONLY, Server, eventually, run_sql, serving_with
from tests.support.traffic import rebuilt

# Frequent snapshots keep the files small.
SERVE = serving_with(
    "from hbandit.engine.learning.live import LiveModel, LiveSummary\n"
    "LiveModel.snapshot_interval = LiveSummary.snapshot_interval = 20"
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


def populate_a_home_page(server, rng):
    """The default rules for feedback, with scores, pins, a local decision and an order that awaits one."""
    films = [{"id": f"film-{n}", "features": {"genre": "xyz"[n % 3], "price": n}} for n in range(6)]
    rules = [{"feature": "genre", "per_decision": 1}, {"arm": "film-0", "max_share": 0.5}]
    server.create(stated=False, name="home", arms=films, local=True, rules=rules)
    page = {"experiment": "home", "count": 2, "scores": {film["id"]: rng.random() for film in films}}
    made = {
        "decision_id": "d0",
        "scorer": server.get("/experiments/home/scorer")["scorer"],
        "decided_at": datetime.now(UTC).isoformat(),
        "choices": [{"arm": "film-1", "probability": 0.25}, {"arm": "film-2", "probability": 0.5}],
    }
    assert server.post("/decisions/batch", requests=[page | made])["results"] == [{"status": "recorded"}]
    for number in range(1, 61):
        select = page | {"decision_id": f"d{number}", "pins": {"1": "film-5"} if number == 2 else None}
        order = {"experiment": "home", "decision_id": f"d{number}", "payoff": 1 + rng.pareto(2)}
        order["arm"] = server.post("/select", **select)["arm"]
        for part in ("first", "second") * (number % 4 == 0):
            server.post("/feedback", **order, feedback_id=part)
    eventually(lambda: server.get("/experiments/home")["counts"]["observations"] == 122)
    server.post("/feedback", experiment="home", decision_id="awaited", payoff=7, feedback_id="early")
    server.sql(f"UPDATE pending_feedback SET received_at = {datetime.fromisoformat(NEVER).timestamp()}")
    return [("/select", select), ("/feedback", order | {"feedback_id": "second"})]


def populate_coupons(server, rng):
    """The rules that keep accounts."""
    rules = [{"metric": "discount", "budget": 100, "period": "month"}, {"per_unit": 1, "period": "week"}]
    server.create(name="coupons", arms=["none", "ten-off"], rules=[*rules, {"metric": "cost", "max_mean": 1}])
    for number in range(25):
        named = {"experiment": "coupons", "decision_id": f"d{number}"}
        discount = 10 * (server.post("/select", **named, unit=number)["arm"] == "ten-off")
        server.post("/feedback", **named, payoff=rng.pareto(2), metrics={"discount": discount, "cost": 0.5})
    return [("/select", named | {"unit": number})]


def populate_a_book(server, rng):
    mandate = {"bounds": {"A": [0.1, 0.6]}, "groups": [{"arms": ["B", "C"], "max": 0.8}], "risk": "cvar"}
    server.create(name="book", arms=list("ABC"), policy={"name": "portfolio", "cost": 0.001, **mandate})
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


OTHERS = {
    "shop": populate_a_shop,
    "home": populate_a_home_page,
    "coupons": populate_coupons,
    "book": populate_a_book,
}


def record(url):
    with Server(url, command=SERVE) as server:
        selects = populate(server)
        rng = np.random.default_rng(1)
        retries = [retry for populate_one in OTHERS.values() for retry in populate_one(server, rng)]
        keep_windows_open(url)
        paths = [
            f"/experiments/{name}{part}"
            for name in (*POLICIES, "sums")
            for part in ("", "/state", "/decisions/open")
        ]
        for name in OTHERS:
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
    Server.stated_rules = FIRST_FEEDBACK_ONLY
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
