"""The cost of import and export. Writes docs/benchmarks/transfer.md.

Run from the repository's root, on Linux: python -m benchmarks.transfer
"""

import argparse
import os
import random
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from benchmarks.pages import machine, rewrite, table
from hbandit import Client
from tests.support.postgres import Cluster
from tests.support.server import Server

ROOT = Path(__file__).parents[1]
CASES = [
    "SQLite:uniform:100000",
    "Postgres:uniform:100000",
    "Postgres:auto:100000",
    "Postgres:uniform:1000000",
]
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


def measure(source: Path, database_url: str, log: Path, rows: int, policy: str) -> Figures:
    paths = os.pathsep.join(str(source / each) for each in ("", "service", "migrations"))
    command = ("env", f"PYTHONPATH={paths}", sys.executable, "-m", "hbandit")
    with (
        Server(database_url, command=command) as server,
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


def check_out(revision: str, folder: Path) -> Path:
    archive = subprocess.run(["git", "archive", revision], cwd=ROOT, check=True, capture_output=True).stdout
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


def cells(now: Figures, before: Figures) -> list[str]:
    rates = [f"{new:,.0f} (×{new / old:.1f})" for new, old in zip(now.rates, before.rates, strict=True)]
    return [*rates, f"{now.megabytes:.0f} ({before.megabytes:.0f})", f"{now.waits} ({before.waits})"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", default="b83c52f", help="the git revision to compare with")
    parser.add_argument("--cases", nargs="+", default=CASES, help="each DATABASE:POLICY:ROWS")
    options = parser.parse_args()
    lines = []
    with TemporaryDirectory() as temporary, Cluster() as cluster:
        folder = Path(temporary)
        sources = ROOT, check_out(options.against, folder / "source")
        for database, policy, count in (case.split(":") for case in options.cases):
            write_log(log := folder / "log.csv", rows := int(count))
            figures = []
            for source in sources:
                with TemporaryDirectory() as home:
                    url = f"sqlite:///{home}/log.db" if database == "SQLite" else cluster.new_database()
                    figures.append(measure(source, url, log, rows, policy))
            lines.append([database, f"`{policy}`", f"{rows:,}", *cells(*figures)])
            print(*lines[-1], sep=" | ", flush=True)
    rates = ["Imported a second", "Exported a second, CSV", "Exported a second, JSON Lines"]
    text = table(["Database", "Policy", "Rows", *rates, "Peak memory, MB", "Select meanwhile, ms"], lines)
    text += f"\n\nIn brackets: the ratio to revision {options.against}, or its own figure; {machine()}."
    rewrite("benchmarks/transfer.md", "transfer", text)


if __name__ == "__main__":
    main()
