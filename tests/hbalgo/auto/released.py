"""The worlds of the snapshots in format-1/, which the first release made. They are never made again.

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


WORLDS = {
    "segments": (Problem(), _segments),
    "shelf": (Problem(), _shelf),
    "vectors": (Problem(dimension=3), _vectors),
    "many-ids": (Problem(), _many_ids),
}


def probes(draw):
    rng = np.random.default_rng(1)
    return [draw(rng) for _ in range(100)]
