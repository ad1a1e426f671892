"""The worlds of the snapshots in format-1/ and format-2/, which those releases made. None is made again.

Each file holds a snapshot after 1,200 rounds, and as `leaders` that release's favourite in each of `probes`.
"""

import numpy as np

from hbalgo import Arm, Offer, Problem

VECTORS = np.random.default_rng(0).random((6, 3))


def _segments(rng):
    country, year = rng.choice(["DE", "FR"]), rng.uniform(1950, 2010)
    offer = Offer(["DE", "FR", "young"], {"country": country, "year": year})
    return offer, [country == "DE", country == "FR", (year - 1980) / 10]


def _shelf(rng):
    taste, genres, prices = (
        rng.choice(["jazz", "rock"]),
        rng.choice(["jazz", "rock"], 4),
        rng.uniform(10, 50, 4),
    )
    arms = [
        Arm(str(rng.integers(10**9)), {"genre": g, "price": p}) for g, p in zip(genres, prices, strict=True)
    ]
    return Offer(arms, {"taste": taste}), (genres == taste) - prices / 40


def _vectors(rng):
    mobile = bool(rng.integers(2))
    return Offer(VECTORS, {"mobile": mobile}), VECTORS @ ([2, -1, 1] if mobile else [-2, 1, 1])


def _many_ids(rng):
    ids = rng.choice(200, 5, replace=False)
    return Offer(list(map(str, ids))), 3 * np.sin(ids)


def _matching(rng):
    items, taste, likes = rng.normal(size=(5, 4)), rng.normal(size=4), ["x", "y", "z"][rng.integers(3)]
    tags = rng.choice(["x", "y", "z"], 5)
    arms = [
        Arm(str(rng.integers(10**9)), {"look": item, "tags": [tag]})
        for item, tag in zip(items, tags, strict=True)
    ]
    return Offer(arms, {"taste": taste, "likes": [likes]}), items @ taste / 2 + (tags == likes)


def _purchases(rng):
    own = int(rng.integers(2))
    return Offer(["a", "b", "c"], {"segment": str(own)}), 0.1 + 0.3 * np.eye(3)[own]


def _costs(rng):
    return Offer(["a", "b", "c"]), [3, 1, 2]


def payoff(name, rng, mean):
    if name == "purchases":
        return float((rng.random() < mean) * rng.lognormal(3, 0.5))
    return float(mean + rng.standard_t(3) / 2)


FIRST = {
    "segments": (Problem(), _segments),
    "shelf": (Problem(), _shelf),
    "vectors": (Problem(dimension=3), _vectors),
    "many-ids": (Problem(), _many_ids),
}
SECOND = FIRST | {
    "matching": (Problem(), _matching),
    "purchases": (Problem(), _purchases),
    "costs": (Problem("minimize"), _costs),
}


def probes(draw):
    rng = np.random.default_rng(1)
    return [draw(rng) for _ in range(100)]
