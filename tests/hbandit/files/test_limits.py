import gzip
import json
import sys

import pytest

from tests.support import bombs, forks
from tests.support.server import Server, serving_with

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does"),
]

# The memory that a process may take beyond what its libraries have reserved.
CAPPED = serving_with("""
import resource, hbandit.web.app
used = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (used + 400 * 2**20, resource.RLIM_INFINITY))
""")


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    with Server(f"sqlite:///{tmp_path_factory.mktemp('capped')}/db", command=CAPPED) as server:
        yield server


def send(server, content, format):
    name = server.create(policy={"name": "uniform"})
    return server.http.post(f"/experiments/{name}/import?format={format}", content=content)


@pytest.mark.parametrize("name", bombs.BOMBS)
def test_a_small_file_is_read_or_refused_in_little_memory(capped, name):
    format, build, refusal = bombs.BOMBS[name]
    answer = send(capped, build(), format)
    if refusal is None:
        assert answer.json() == {"imported": 1, "duplicates": 0}
    else:
        assert answer.status_code == 422 and refusal in answer.json()["detail"], answer.text


def test_large_files_that_users_bring_are_within_the_limits(sqlite_server):
    offered = [{"id": str(arm), "features": {"taste": [arm / 7] * 64}} for arm in range(5000)]
    row = {"arm": "1", "payoff": 1, "offered": offered}
    for format, content in (
        ("jsonl", gzip.compress(json.dumps(row).encode())),
        ("parquet", bombs.parquet(arm=["1"], offered=[offered])),
        ("csv", gzip.compress(b"arm,payoff\na,1\n" + b",\n" * (2**20 - 2))),
    ):
        answer = send(sqlite_server, content, format)
        assert answer.json() == {"imported": 1, "duplicates": 0}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("simulate", "numbers in a used column"),
        ("backtest", "lines of spaces"),
    ],
)
def test_the_commands_have_the_same_limits(tmp_path, command, name):
    format, build, refusal = bombs.BOMBS[name]
    (path := tmp_path / f"file.{format}").write_bytes(build())
    done = forks.run([*CAPPED, command, path])
    assert done.returncode == 1 and refusal in done.stderr, done.stderr
