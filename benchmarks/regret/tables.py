"""Real tables as worlds: a row is the context, and each class an arm that pays for its own rows."""

import csv
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction import DictVectorizer
from sklearn.preprocessing import scale

from hbalgo import Offer, Problem
from hbalgo.offer import Floats
from hbalgo.scenarios import Scenario
from hbalgo.scenarios.noise import purchase_size
from hbalgo.scenarios.scenario import Block

ROWS = 5000
BATCH = 10
SALE_RATE = 0.2


@dataclass(frozen=True, kw_only=True)
class TableScenario(Scenario):
    """`design` holds each round's context one-hot and standardised, with the help of the whole table."""

    design: Floats


def create(path: Path, seed: int, *, sparse: bool, rounds: int = ROWS) -> TableScenario:
    """As sparse revenue, the right arm sells one time in five, and a sale is log-normal with mean 1.

    A run that is longer than the table goes round it again.
    """
    contexts, design, labels = _read(path)
    rng = np.random.default_rng([seed, 0])
    rows, classes = np.resize(rng.permutation(len(labels)), rounds), rng.permutation(np.unique(labels))
    arms = Offer([f"arm-{index}" for index in range(len(classes))]).arms

    def draw(rng: np.random.Generator, rounds: Any) -> Block:
        offers = [Offer(arms, contexts[row]) for row in rows[rounds]]
        right = 1.0 * (labels[rows[rounds], None] == classes)
        if not sparse:
            return Block(offers, right, right)
        sales = (rng.random(right.shape) < SALE_RATE) * purchase_size(rng, right.shape)
        return Block(offers, SALE_RATE * right, sales * right)

    return TableScenario(
        problem=Problem(arms=arms), horizon=len(rows), draw=draw, batch=BATCH, design=design[rows]
    )


@cache
def _read(path: Path) -> tuple[list[dict[str, float | str]], Floats, Any]:
    with path.open(newline="") as file:
        header, *rows = csv.reader(file)
    *columns, labels = zip(*rows, strict=True)
    contexts = [dict(zip(header, row, strict=False)) for row in zip(*map(_typed, columns), strict=True)]
    encoder = DictVectorizer(sparse=False)
    design = encoder.fit_transform(contexts)
    numeric = np.isin(encoder.feature_names_, header)
    if numeric.any():
        design[:, numeric] = scale(design[:, numeric])
    return contexts, design, np.array(labels)


def _typed(column: tuple[str, ...]) -> list[float] | list[str]:
    try:
        return list(map(float, column))
    except ValueError:
        return list(column)
