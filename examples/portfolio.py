"""Each period, ask for weights given what is held, and report each asset's heavy-tailed return.

Start `hbandit serve`, then run `python examples/portfolio.py [RETURNS.csv]`. The file has a column of
returns for each asset (0.01 is 1%), and may have a date column.

This shows the mechanics, and makes no claim to beat the market: the generated assets differ far more than
real ones do. `hbandit backtest` judges a file more fully.
"""

import argparse
import secrets
import sys
from pathlib import Path

import numpy as np

from hbalgo import InvalidInput
from hbandit import Client
from hbandit.tabular import read_numbers


def generated_returns(rng, periods):
    """Five assets with a common shock. Student-t(3) has no finite third moment."""
    means = np.array([-0.004, -0.002, 0, 0.002, 0.006])
    returns = means + 0.003 * rng.standard_t(3, (periods, 1)) + 0.005 * rng.standard_t(3, (periods, 5))
    return list("ABCDE"), returns


def read_returns(path):
    try:
        with path.open("rb") as file:
            assets, rows = read_numbers(file, by_date=True)
    except (InvalidInput, OSError) as error:
        sys.exit(f"{path}: {error}")
    if np.isnan(rows).any():
        sys.exit(f"{path}: has blank cells, which only `hbandit backtest` takes")
    return assets, np.array(rows)


def run(client, assets, returns, **parameters):
    name = f"portfolio-{secrets.token_hex(3)}"
    client.create_experiment(name, arms=assets, policy={"name": "portfolio", **parameters}, seed=0)
    holdings, chosen = {}, []

    for period, row in enumerate(returns):
        weights = client.allocate(name, holdings=holdings, decision_id=period)["weights"]
        payoffs = dict(zip(assets, row, strict=True))
        client.feedback(name, period, payoffs=payoffs)

        # What is held drifts with the prices. A real system would read it from its broker.
        values = {asset: weight * max(1 + payoffs[asset], 0) for asset, weight in weights.items()}
        holdings = {asset: value / sum(values.values()) for asset, value in values.items() if value}
        chosen.append(sum(weight * payoffs[asset] for asset, weight in weights.items()))

    results = client.results(name)
    book = results["allocation"]
    print(f"Experiment {name}: {book['periods']} periods")
    print(f"Mean return: {np.mean(chosen):.3%} chosen, {returns.mean():.3%} with equal weights, before costs")
    print(f"After costs: {book['mean']:.3%}, with {book['turnover']:.1%} of the book traded in a period")
    if interval := book["versus_equal_weights"]["interval"]:
        print("Lead over equal weights after costs: between {:.3%} and {:.3%}".format(*interval))
    print("Recent weights:", ", ".join(f"{asset} {weight:.0%}" for asset, weight in weights.items()))
    for warning in results["warnings"]:
        print("Warning:", warning["message"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("returns", nargs="?", type=Path, help="a CSV file; default: generated returns")
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--key", help="an admin key, if the service has keys")
    parser.add_argument("--periods", type=int, default=1000, help="of generated returns")
    parser.add_argument("--cost", type=float, default=0.001, help="of each unit of weight bought or sold")
    parser.add_argument("--max-weight", type=float, default=1.0, help="of one asset")
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    table = read_returns(options.returns) if options.returns else generated_returns(rng, options.periods)
    with Client(options.url, options.key) as client:
        run(client, *table, cost=options.cost, max_weight=options.max_weight)
