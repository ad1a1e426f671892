"""Plays the recommender example with late refunds on several seeds. Writes docs/benchmarks/feedback.md."""

from concurrent.futures import ThreadPoolExecutor
from statistics import mean
from tempfile import TemporaryDirectory

from benchmarks.pages import rewrite, table
from examples.recommender import REFUND_RULES, compare_refund_rules
from hbandit import Client
from tests.support.server import Server

SEEDS = range(100, 104)
REFUNDED = (0.35, 0.6)


def _run(refunded: float, seed: int) -> dict[str, float]:
    """On a server of its own, since a day lasts a second and a slow server would make feedback late."""
    with (
        TemporaryDirectory() as folder,
        Server(f"sqlite:///{folder}/hbandit.db") as server,
        Client(server.url) as client,
    ):
        return compare_refund_rules(client, refunded=refunded, seed=seed)


def _cell(regrets: list[float]) -> str:
    return f"{mean(regrets):.1%} ({min(regrets):.0%} to {max(regrets):.0%})"


if __name__ == "__main__":
    with ThreadPoolExecutor(len(SEEDS)) as threads:
        shops = [list(threads.map(_run, [refunded] * len(SEEDS), SEEDS)) for refunded in REFUNDED]
    rows = [
        (rule.capitalize(), *(_cell([run[rule] for run in runs]) for runs in shops)) for rule in REFUND_RULES
    ]
    print(figures := table(["Rule", *(f"{share:.0%} refunded" for share in REFUNDED)], rows))
    rewrite("benchmarks/feedback.md", "refunds", figures)
