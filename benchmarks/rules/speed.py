"""Selects a second with rules, against the same selects with none."""

from functools import partial
from statistics import median

import numpy as np

from benchmarks.load.processes import cpu_seconds
from benchmarks.load.traffic import DIMENSION, ITEMS, drawn_from, send, with_named_features, wrk
from benchmarks.pages import table
from tests.support.postgres import Cluster
from tests.support.server import Server

_BRANDED = [
    {**item, "features": {**item["features"], "brand": f"brand-{place % 12}"}}
    for place, item in enumerate(with_named_features(ITEMS))
]
_SHARE = {"feature": "brand", "value": "brand-0", "max_share": 0.05}
_DIVERSE = {"feature": "brand", "per_decision": 2}
# By label: the rules, and what each select has beside its offer.
CASES = {
    "`max_share`": ([_SHARE], {}),
    "`max_mean`": ([{"metric": "cost", "max_mean": 0.3}], {}),
    "`budget`": ([{"metric": "cost", "budget": 1e9, "period": "month"}], {}),
    "`per_decision`, five slots": ([_DIVERSE], {"count": 5}),
    "`per_unit`": ([{"per_unit": 3, "period": "day"}], {"unit": "user-@"}),
}


def _learned(server, rules, rng):
    name = server.create(dimension=DIMENSION, rules=rules)
    for _ in range(4):
        made = send(server, "/select", ({"experiment": name, **drawn_from(_BRANDED)} for _ in range(250)))
        reports = (
            {"experiment": name, "decision_id": each["decision_id"], "payoff": rng.standard_t(3)}
            | {"metrics": {"cost": max(_BRANDED[int(each["arm"][5:])]["features"]["f0"] - 0.1, 0)}}
            for each in made
        )
        send(server, "/feedback", reports)
    return name


def _run(server, name, offers, more, seconds):
    began = cpu_seconds(server)
    timing = wrk(server, "/select", [{"experiment": name, **each, **more} for each in offers], seconds)
    return timing.rate, 1e6 * (cpu_seconds(server) - began) / timing.requests


def measure(seconds=3, rounds=3):
    rng, rows = np.random.default_rng(0), []
    offers = [drawn_from(_BRANDED) for _ in range(2000)]
    with Cluster() as cluster, Server(cluster.new_database()) as server:
        free = _learned(server, [], rng)
        for label, (rules, more) in CASES.items():
            run = partial(_run, server, offers=offers, more=more, seconds=seconds)
            ruled = _learned(server, rules, rng)
            # A replica learns the costs with its first selects.
            run(ruled, seconds=1)
            pairs = [(run(ruled), run(free)) for _ in range(rounds)]
            rates, costs = np.median(pairs, axis=0).T
            ratio = median(ours[0] / theirs[0] for ours, theirs in pairs)
            rows.append((label, *(f"{each:,.0f}" for each in rates), f"{ratio:.2f}", *map(round, costs)))
    return table(
        ["Rule", "Selects a second", "With no rule", "Ratio", "Server CPU, µs each", "With no rule"], rows
    )
