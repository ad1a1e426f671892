"""Each period, choose one of a few candidate portfolios, and learn from its heavy-tailed return.

Start `hbandit serve`, then run `python examples/portfolio.py [RETURNS.csv]`. The file has a column of
returns for each asset (0.01 is 1%), and may have a date column.

This shows the mechanics, and makes no claim to beat the market: it ignores risk and costs, and the
generated assets differ far more than real ones do.
"""

import argparse
import secrets
import sys
from pathlib import Path

import numpy as np

from hbalgo import InvalidInput
from hbandit import Client
from hbandit.tabular import read_numbers

CANDIDATES = 12


def generated_returns(rng, periods):
    """Five assets with a common shock. Student-t(3) has no finite third moment."""
    means = np.array([-0.004, -0.002, 0, 0.002, 0.006])
    returns = means + 0.003 * rng.standard_t(3, (periods, 1)) + 0.005 * rng.standard_t(3, (periods, 5))
    return list("ABCDE"), returns


def read_returns(path):
    try:
        with path.open("rb") as file:
            assets, rows = read_numbers(file)
    except (InvalidInput, OSError) as error:
        sys.exit(f"{path}: {error}")
    return assets, np.array(rows)


def run(client, rng, assets, returns):
    name = f"portfolio-{secrets.token_hex(3)}"
    client.create_experiment(name, dimension=len(assets), seed=0)
    equal = np.full(len(assets), 1 / len(assets))
    held = []

    for period, outcome in enumerate(returns):
        # The arms are new each period: equal weights and some random ones. Row i is the arm "i".
        candidates = np.vstack([equal, rng.dirichlet(np.ones(len(assets)), CANDIDATES - 1)])
        decision = client.select(name, candidates, decision_id=period)
        held.append(candidates[int(decision.arm)])
        client.feedback(name, period, held[-1] @ outcome)

    chosen, baseline = (np.array(held) * returns).sum(axis=1), returns @ equal
    error = (chosen - baseline).std() / len(returns) ** 0.5
    lately = np.mean(held[-100:], axis=0)
    print(f"Experiment {name}: {len(returns)} periods")
    print(f"Mean return: {chosen.mean():.3%} chosen, {baseline.mean():.3%} with equal weights")
    print(f"Difference: {(chosen - baseline).mean():.3%}, with a standard error of {error:.3%}")
    print("Recent weights:", ", ".join(f"{asset} {w:.0%}" for asset, w in zip(assets, lately, strict=True)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("returns", nargs="?", type=Path, help="a CSV file; default: generated returns")
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--key", help="an admin key, if the service has keys")
    parser.add_argument("--periods", type=int, default=1000, help="of generated returns")
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    table = read_returns(options.returns) if options.returns else generated_returns(rng, options.periods)
    with Client(options.url, options.key) as client:
        run(client, rng, *table)
