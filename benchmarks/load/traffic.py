"""The requests that the benchmark sends: timed through wrk, or in batches to fill a database."""

import json
import subprocess
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

import numpy as np
import orjson

from tests.support.server import Server

Body = dict[str, Any]
DIMENSION = 10
_SCRIPT = Path(__file__).with_name("requests.lua")
_RNG = np.random.default_rng(0)


def new_arms(decimals: int = 17) -> list[Body]:
    vectors = _RNG.random((20, DIMENSION)).round(decimals).tolist()
    return [{"id": f"arm-{index}", "features": vector} for index, vector in enumerate(vectors)]


ARMS = new_arms()


class Timing(NamedTuple):
    requests: int
    seconds: float
    failures: int
    median_ms: float
    p99_ms: float

    @property
    def rate(self) -> float:
        return self.requests / self.seconds


def wrk(server: Server, path: str, body: Body, seconds: int, connections: int = 64, first: int = 0) -> Timing:
    """Each @ in the body becomes a new number, counting on from `first`."""
    with NamedTemporaryFile() as template:
        template.write(orjson.dumps(body))
        template.flush()
        options = [f"-c{connections}", f"-d{seconds}s", "-t1", "--timeout=30s", f"--script={_SCRIPT}"]
        command = ["wrk", *options, server.url + path, "--", template.name, str(first)]
        output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    timing = Timing(**json.loads(output.splitlines()[-1]))
    if timing.failures:
        raise RuntimeError(f"{timing.failures} requests to {path} failed")
    # Answers once the requests that wrk left in the queues are through.
    server.get("/healthz")
    return timing


def send(server: Server, path: str, requests: Iterable[Body]) -> list[Body]:
    answer = server.http.post(f"{path}/batch", content=orjson.dumps({"requests": list(requests)}))
    results: list[Body] = answer.raise_for_status().json()["results"]
    if failed := [result for result in results if "error" in result]:
        raise RuntimeError(failed[0])
    return results


def play(server: Server, name: str, count: int, offer: Callable[[], Body] = dict, **feedback: str) -> None:
    """Make `count` decisions, each with one heavy-tailed payoff."""
    for start in range(0, count, 1000):
        size = min(1000, count - start)
        decisions = send(server, "/select", ({"experiment": name, **offer()} for _ in range(size)))
        reports = (
            {"experiment": name, "decision_id": decision["decision_id"], "payoff": payoff, **feedback}
            for decision, payoff in zip(decisions, _RNG.standard_t(3, size).tolist(), strict=True)
        )
        send(server, "/feedback", reports)
