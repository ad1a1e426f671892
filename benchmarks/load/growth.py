"""What changes as decisions and experiments pile up."""

from statistics import median
from time import perf_counter

from benchmarks.load.processes import megabytes
from benchmarks.load.traffic import ARMS, AT_ONCE, new_arms, play, send, wrk
from benchmarks.pages import table
from tests.support.postgres import Cluster, run_on_postgres
from tests.support.server import Server

_NAME = "load"
# Ends half-way between two snapshots, so that a restart has a typical tail of the log to learn.
_TAIL = 1000
_SIZES = 10_000, 100_000
_CYCLES, _EXPERIMENTS = 3000, 200


def measure_decisions(cluster: Cluster, seconds: int, rounds: int) -> str:
    """Two databases, measured in turns, so that a drift of the machine falls on both."""
    with Server(cluster.new_database()) as young, Server(cluster.new_database()) as old:
        servers = (young, old)
        for server, count in zip(servers, _SIZES, strict=True):
            play(server, server.create(name=_NAME, arms=ARMS, **AT_ONCE), count + _TAIL)
        memory = [megabytes(server) for server in servers]
        run_on_postgres(cluster.url(), "CHECKPOINT")
        select = {"experiment": _NAME, "arms": ARMS}
        rates = [[wrk(server, "/select", select, seconds).rate for server in servers] for _ in range(rounds)]
        cycles = [[_cycle_rate(server) for server in servers] for _ in range(rounds)]
        restarts = [[_restart_seconds(server) for server in servers] for _ in range(rounds)]
    rows = []
    for label, runs, style, cost_power in (
        ("`/select`, per second", rates, ",.0f", -1),
        ("Decisions with their feedback, in batches, per second", cycles, ",.0f", -1),
        ("Resident memory, MB", [memory], ".0f", 1),
        ("From SIGKILL to the first decision, seconds", restarts, ".2f", 1),
    ):
        small, large = map(median, zip(*runs, strict=True))
        rows.append((label, f"{small:{style}}", f"{large:{style}}", f"{(large / small) ** cost_power:.2f}"))
    return table(["After", f"{_SIZES[0]:,} decisions", f"{_SIZES[1]:,}", "Ratio of costs"], rows)


def _cycle_rate(server: Server) -> float:
    started = perf_counter()
    play(server, _NAME, _CYCLES)
    return _CYCLES / (perf_counter() - started)


def _restart_seconds(server: Server) -> float:
    started = perf_counter()
    server.restart()
    server.post("/select", experiment=_NAME)
    return perf_counter() - started


def measure_experiments(cluster: Cluster, seconds: int, rounds: int) -> str:
    with Server(cluster.new_database()) as server:
        idle = megabytes(server)
        names = [server.create(arms=new_arms(), **AT_ONCE) for _ in range(_EXPERIMENTS)]
        for name in names:
            play(server, name, 200)
        send(server, "/select", ({"experiment": name} for name in names))
        full = megabytes(server)
    rows = [
        ("None", f"{idle:.0f}"),
        (f"{_EXPERIMENTS}, each with its own arms and 200 observations", f"{full:.0f}"),
    ]
    return table(["Live experiments", "Resident memory, MB"], rows)
