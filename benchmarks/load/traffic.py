"""The requests that the benchmark sends: timed through wrk, or in batches to fill a database."""

import json
import subprocess
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

import numpy as np
import orjson

from tests.support.server import Server

Body = dict[str, Any]
DIMENSION = 10
# Each payoff is then learned before it is acknowledged.
AT_ONCE = {"feedback": {"default_payoff": None, "aggregate": "first"}}
_SCRIPT = Path(__file__).with_name("requests.lua")
_RNG = np.random.default_rng(0)


def new_arms(decimals: int = 17) -> list[Body]:
    vectors = _RNG.random((20, DIMENSION)).round(decimals).tolist()
    return [{"id": f"arm-{index}", "features": vector} for index, vector in enumerate(vectors)]


def new_items(count: int) -> list[Body]:
    vectors = _RNG.random((count, DIMENSION)).tolist()
    return [{"id": f"item-{index}", "features": vector} for index, vector in enumerate(vectors)]


def drawn_from(items: Sequence[Any], count: int = 20) -> Body:
    """A recommender's offer: other candidates and another context each time."""
    context = {
        "country": str(_RNG.choice(["DE", "FR", "GB", "US"])),
        "device": str(_RNG.choice(["phone", "desktop"])),
        "basket": round(_RNG.lognormal(3), 2),
    }
    return {"arms": [items[at] for at in _RNG.choice(len(items), count, replace=False)], "context": context}


def with_named_features(items: Iterable[Body]) -> list[Body]:
    return [
        {**item, "features": {f"f{at}": value for at, value in enumerate(item["features"])}} for item in items
    ]


def register(server: Server, name: str, items: Sequence[Body]) -> list[str]:
    """Puts the items into the experiment's catalogue, and returns their ids."""
    for start in range(0, len(items), 10_000):
        server.post(f"/experiments/{name}/arms", put=items[start : start + 10_000])
    return [item["id"] for item in items]


ARMS = new_arms()
ITEMS = new_items(5000)


class Timing(NamedTuple):
    requests: int
    seconds: float
    failures: int
    median_ms: float
    p99_ms: float

    @property
    def rate(self) -> float:
        return self.requests / self.seconds


def wrk(server: Server, path: str, body: Body | list[Body], seconds: int, connections: int = 64) -> Timing:
    """Several bodies are sent in turn. Each @ in one becomes a new number."""
    with NamedTemporaryFile() as template:
        template.write(b"\n".join(map(orjson.dumps, body if isinstance(body, list) else [body])))
        template.flush()
        options = [f"-c{connections}", f"-d{seconds}s", "-t1", "--timeout=30s", f"--script={_SCRIPT}"]
        command = ["wrk", *options, server.url + path, "--", template.name]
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
