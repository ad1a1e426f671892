"""What the small files that stand for gigabytes cost a server, and the selects that it serves meanwhile.

Run from the repository's root, on Linux: python -m benchmarks.small_files
"""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from tempfile import TemporaryDirectory

from benchmarks.load.processes import cpu_seconds, megabytes, reset_peak
from benchmarks.transfer import select_milliseconds
from hbandit import Client, InvalidRequest
from tests.support.bombs import BOMBS
from tests.support.server import Server


def import_seconds(client: Client, content: bytes, format: str) -> float:
    started = time.perf_counter()
    with suppress(InvalidRequest):
        client.import_decisions("files", content, format)
    return time.perf_counter() - started


def main() -> None:
    with (
        TemporaryDirectory() as folder,
        Server(f"sqlite:///{folder}/db") as server,
        Client(server.url) as client,
        ThreadPoolExecutor(1) as importer,
    ):
        for name in ("files", "other"):
            client.create_experiment(name, arms=["a", "b"])
        print(f"{'File':34} {'kB':>6} {'Seconds':>8} {'CPU':>6} {'Slowest select, ms':>19} {'Peak, MB':>9}")
        for name, (format, build, _) in BOMBS.items():
            content, before = build(), cpu_seconds(server)
            reset_peak(server)
            seconds = importer.submit(import_seconds, client, content, format)
            waits = [select_milliseconds(client, "other")]
            while not seconds.done():
                waits.append(select_milliseconds(client, "other"))
            print(
                f"{name:34} {len(content) / 1000:6.0f} {seconds.result():8.2f} "
                f"{cpu_seconds(server) - before:6.2f} {max(waits):19.0f} {megabytes(server, 'VmHWM'):9.0f}"
            )


if __name__ == "__main__":
    main()
