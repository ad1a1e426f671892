"""The cost of import and export. Writes docs/benchmarks/transfer.md.

Run from the repository's root, on Linux: python -m benchmarks.transfer
"""

import argparse
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from benchmarks.pages import machine, rewrite, table
from hbandit import Client
from tests.support.postgres import Cluster
from tests.support.server import FRESH_HBANDIT, Server

CASES = ["SQLite:uniform:50000", "Postgres:uniform:50000", "Postgres:auto:50000", "Postgres:uniform:250000"]
ARMS = [f"arm-{number}" for number in range(10)]


def write_log(path: Path, rows: int) -> None:
    rng = random.Random(0)
    with path.open("w") as file:
        file.write("decision_id,arm,probability,payoff\n")
        file.writelines(f"order-{at},{rng.choice(ARMS)},0.1,{rng.paretovariate(1.5)}\n" for at in range(rows))


def peak_megabytes(server: Server) -> float:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


def select_milliseconds(client: Client, name: str) -> float:
    time.sleep(0.01)
    started = time.perf_counter()
    client.select(name)
    return (time.perf_counter() - started) * 1000


def percentiles(milliseconds: list[float]) -> str:
    return " / ".join(f"{each:.0f}" for each in np.percentile(milliseconds, [50, 99]))


class Figures(NamedTuple):
    """`rates` are rows a second: imported, exported as CSV and exported as JSON Lines."""

    rates: list[float]
    megabytes: float
    waits: str


def measure(database_url: str, log: Path, rows: int, policy: str) -> Figures:
    with (
        Server(database_url, command=FRESH_HBANDIT) as server,
        Client(server.url) as client,
        ThreadPoolExecutor(1) as pool,
    ):
        name, other = (server.create(arms=ARMS, policy={"name": policy}) for _ in range(2))
        client.select(other)
        with log.open("rb") as file:
            started, waits = time.perf_counter(), []
            importing = pool.submit(client.import_decisions, name, file, "csv")
            while not importing.done():
                waits.append(select_milliseconds(client, other))
            seconds = [time.perf_counter() - started]
        assert importing.result()["imported"] == rows
        for format in ("csv", "jsonl"):
            with log.with_name("export").open("wb") as file:
                started = time.perf_counter()
                client.export_decisions(name, file, format)
                seconds.append(time.perf_counter() - started)
        return Figures([rows / each for each in seconds], peak_megabytes(server), percentiles(waits))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", default=CASES, help="each DATABASE:POLICY:ROWS")
    options = parser.parse_args()
    lines = []
    with TemporaryDirectory() as temporary, Cluster() as cluster:
        folder = Path(temporary)
        for database, policy, count in (case.split(":") for case in options.cases):
            write_log(log := folder / "log.csv", rows := int(count))
            with TemporaryDirectory() as home:
                url = f"sqlite:///{home}/log.db" if database == "SQLite" else cluster.new_database()
                figures = measure(url, log, rows, policy)
            counts = (f"{each:,.0f}" for each in (rows, *figures.rates, figures.megabytes))
            lines.append([database, f"`{policy}`", *counts, figures.waits])
            print(*lines[-1], sep=" | ", flush=True)
    rates = ["Imported a second", "Exported a second, CSV", "Exported a second, JSON Lines"]
    text = table(["Database", "Policy", "Rows", *rates, "Peak memory, MB", "Select meanwhile, ms"], lines)
    text += f"\n\nMeasured on {machine()}."
    rewrite("benchmarks/transfer.md", "transfer", text)


if __name__ == "__main__":
    main()
