"""What an import and an export cost as the log grows. Rewrites its section of docs/import-export.md.

Run from the repository's root, on Linux: python -m benchmarks.transfer
"""

import argparse
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.pages import machine, rewrite, table
from hbandit import Client
from tests.support.postgres import Cluster
from tests.support.server import Server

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


def measure(database_url: str, folder: Path, rows: int, policy: str) -> list[str]:
    write_log(folder / "in.csv", rows)
    with Server(database_url) as server, Client(server.url) as client, ThreadPoolExecutor(1) as pool:
        name, other = (server.create(arms=ARMS, policy={"name": policy}) for _ in range(2))
        idle = [select_milliseconds(client, other) for _ in range(100)]
        with (folder / "in.csv").open("rb") as file:
            started, busy = time.perf_counter(), []
            importing = pool.submit(client.import_decisions, name, file, "csv")
            while not importing.done():
                busy.append(select_milliseconds(client, other))
            import_seconds = time.perf_counter() - started
        assert importing.result()["imported"] == rows
        with (folder / "out.csv").open("wb") as file:
            started = time.perf_counter()
            client.export_decisions(name, file, "csv")
            export_seconds = time.perf_counter() - started
        rates = [f"{rows / seconds:,.0f}" for seconds in (import_seconds, export_seconds)]
        return [f"{rows:,}", *rates, f"{peak_megabytes(server):.0f}", percentiles(idle), percentiles(busy)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 50_000])
    parser.add_argument("--policy", default="auto", help="one that needs no parameters")
    options = parser.parse_args()
    lines = []
    with TemporaryDirectory() as folder, Cluster() as cluster:
        for database in ("SQLite", "Postgres"):
            for rows in options.rows:
                url = f"sqlite:///{folder}/{rows}.db" if database == "SQLite" else cluster.new_database()
                lines.append([database, *measure(url, Path(folder), rows, options.policy)])
    header = ["Database", "Rows", "Imported a second", "Exported a second", "Peak memory, MB"]
    text = table([*header, "Select when idle, ms", "Select during the import, ms"], lines)
    text += f"\n\nPolicy `{options.policy}`; {machine()}."
    print(text)
    rewrite("import-export.md", "transfer", text)


if __name__ == "__main__":
    main()
