"""Plays the recommender example's shop with late refunds on several seeds, and writes docs/corrections.md."""

from concurrent.futures import ThreadPoolExecutor
from statistics import mean
from tempfile import TemporaryDirectory

from benchmarks.pages import rewrite, table
from examples.recommender import compare_refund_rules
from hbandit import Client
from tests.support.server import Server

SEEDS = range(100, 106)

if __name__ == "__main__":
    with (
        TemporaryDirectory() as folder,
        Server(f"sqlite:///{folder}/hbandit.db") as server,
        Client(server.url) as client,
        ThreadPoolExecutor(3) as threads,
    ):
        runs = list(threads.map(lambda seed: compare_refund_rules(client, seed=seed), SEEDS))
    rows = [
        (rule, *(f"{summarise(run[rule] for run in runs):.1%}" for summarise in (mean, min, max)))
        for rule in runs[0]
    ]
    print(figures := table(["Rule", "Mean regret", "Best seed", "Worst seed"], rows))
    rewrite("corrections.md", "refunds", figures)
