"""What the worst bodies within the size limit cost a server before it refuses them. Needs Linux."""

from collections.abc import Callable
from tempfile import TemporaryDirectory

from benchmarks.load.processes import cpu_seconds, megabytes, reset_peak
from hbandit.contract import limits
from tests.support.server import Server

HEADER = ["Body of 16 MiB", "Route", "CPU seconds", "Peak MB above idle"]

_ROOM = limits.BODY_BYTES - 1000
_SELECT = b'{"experiment":"shop",%b}'
_RANK = "/experiments/shop/personalizer/rank"


def _repeated(item: bytes, size: int = _ROOM) -> bytes:
    return b",".join([item] * (size // (len(item) + 1)))


def _fields(value: bytes, size: int = _ROOM) -> bytes:
    return b",".join(b'"%06x":%b' % (number, value) for number in range(size // (len(value) + 10)))


def _arms(features: bytes, last: bytes = b"null") -> bytes:
    arm = b'{"id":"a","features":%b}' % features
    return _SELECT % b'"arms":[%b,%b]' % (_repeated(arm), last)


def _distinct_arms(dimension: int) -> bytes:
    arm = b'{"id":%%d,"features":[%b]}' % _repeated(b"0", 2 * dimension)
    return b'"arms":[%b]' % b",".join(arm % number for number in range(_ROOM // (len(arm) + 4)))


def _batch(fields: bytes) -> bytes:
    return b'{"requests":[%b]}' % b",".join([_SELECT % fields] * limits.BATCH)


BODIES: dict[str, tuple[str, Callable[[], bytes]]] = {
    "A context of nulls": ("/select", lambda: _SELECT % b'"context":{%b}' % _fields(b"null")),
    "Unknown fields": ("/feedback", lambda: b"{%b}" % _fields(b"0")),
    "Empty lists for arms": ("/experiments", lambda: b'{"name":"x","arms":[%b]}' % _repeated(b"[]")),
    "Deep lists": (
        "/select",
        lambda: _SELECT % b'"context":%b%b' % (b"[" * (_ROOM // 2), b"]" * (_ROOM // 2)),
    ),
    "One string": ("/select", lambda: _SELECT % b'"context":{"x":"%b"}' % ("😀".encode() + b"a" * _ROOM)),
    "One number": ("/feedback", lambda: _SELECT % b'"decision_id":1,"payoff":%b' % (b"9" * _ROOM)),
    "8 million valid numbers, then a fault": ("/select", lambda: _arms(b"[%b]" % _repeated(b"0", 1024))),
    "4 million valid numbers, then a fault": ("/select", lambda: _arms(b"[%b]" % _repeated(b"0.5", 2048))),
    "Valid named features, then a fault": ("/select", lambda: _arms(b"{%b}" % _fields(b"1", 2560))),
    "8 million valid numbers, and a repeated id": (
        "/select",
        lambda: _arms(b"[%b]" % _repeated(b"0", 1024), b'"a"'),
    ),
    "8 million valid numbers of another dimension": ("/select", lambda: _SELECT % _distinct_arms(512)),
    "Valid arms, and a score for another": (
        "/select",
        lambda: _SELECT % b'"scores":{"z":1},%b' % _distinct_arms(500),
    ),
    "Valid items, then broken JSON": (
        "/select/batch",
        lambda: _batch(b'"arms":[%b]' % _repeated(b"1", 16_000))[:-3] + b"x}]}",
    ),
    "1,000 items of unknown fields": ("/select/batch", lambda: _batch(_fields(b"0", 16_000))),
    "1,000 items of empty lists": (
        "/select/batch",
        lambda: _batch(b'"context":{"x":[%b]}' % _repeated(b"[]", 16_000)),
    ),
    "Empty objects for features": (_RANK, lambda: b'{"contextFeatures":[%b]}' % _repeated(b"{}")),
    "Valid actions, then a feature that is NaN": (
        _RANK,
        lambda: (
            b'{"actions":[%b,{"id":2,"features":[{"x":NaN}]}]}'
            % _repeated(b'{"id":1,"features":[{%b}]}' % _fields(b"1", 2560))
        ),
    ),
    "Actions of empty objects, then a fault": (
        _RANK,
        lambda: b'{"actions":[%b,null]}' % _repeated(b'{"id":1,"features":[%b]}' % _repeated(b"{}", 1000)),
    ),
}


def measure() -> list[tuple[str, str, str, str]]:
    """A row under `HEADER` for each body."""
    rows = []
    with TemporaryDirectory() as folder, Server(f"sqlite:///{folder}/hbandit.db") as server:
        server.create(name="shop", arms=["a", "b"], dimension=500)
        for label, (path, body) in BODIES.items():
            # Memory that an earlier body took may not have gone back to the system.
            server.restart()
            server.post("/select", experiment="shop")
            idle = megabytes(server, "VmRSS")
            reset_peak(server)
            began = cpu_seconds(server)
            answer = server.http.post(path, content=body())
            if answer.status_code != 422 and answer.text.count('"error"') != limits.BATCH:
                raise RuntimeError(f"{label}: answered {answer.status_code}: {answer.text[:200]}")
            seconds, peak = cpu_seconds(server) - began, megabytes(server, "VmHWM") - idle
            rows.append((label, f"`{path}`", f"{seconds:.2f}", f"{peak:.0f}"))
    return rows
