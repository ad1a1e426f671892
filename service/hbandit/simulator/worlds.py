"""The world that a user names: one of the built-in scenarios, or a file of payoffs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from hbalgo import InvalidInput, Offer
from hbalgo.facts import Goal
from hbalgo.offer import MAX_PAYOFF, Floats
from hbalgo.scenarios import SCENARIOS, Scenario, create_scenario, from_table
from hbalgo.scenarios.scenario import Block
from hbandit.files.read.cells import shown
from hbandit.files.series import Series, read_series

_RESAMPLED_ROUNDS = 10_000
_MOST_ARMS = 1000
# A run's score holds a number for each arm in each round.
_MOST_CELLS = 10**8


def instances(
    name: str,
    seeds: int,
    rounds: int | None = None,
    *,
    goal: Goal | None = None,
    in_order: bool = False,
    tell: Callable[[str], None] = lambda note: None,
    **reading: Any,
) -> list[Scenario]:
    """The instance of each seed. The keywords apply to a file only.

    `reading` is for `read_series`, and `tell` is given its notes.
    """
    known = {each.lower(): each for each in SCENARIOS}.get(name.lower())
    if known is not None:
        drawn = [create_scenario(known, seed) for seed in range(seeds)]
        if goal not in (None, drawn[0].problem.goal) or in_order or any(reading.values()):
            raise InvalidInput(
                f"--goal, --in-order and the options of reading apply to a file, and {known} is built in"
            )
        return [replace(each, horizon=rounds or each.horizon) for each in drawn]
    if not Path(name).exists():
        raise InvalidInput(f"{name!r} is neither a file nor one of the scenarios: {', '.join(SCENARIOS)}")
    try:
        series = read_series(Path(name), by_date=False, **reading)
        for note in series.notes:
            tell(note)
        _check(series)
    except InvalidInput as error:
        raise InvalidInput(f"{name}: {error}") from None
    arms, payoffs = series.names, series.values
    horizon = rounds or (len(payoffs) if in_order else _RESAMPLED_ROUNDS)
    if horizon * len(arms) > _MOST_CELLS:
        raise InvalidInput(f"--rounds: with {len(arms)} arms, must be at most {_MOST_CELLS // len(arms):,}")
    # Arms are judged on the rows that are played.
    played = payoffs[:horizon] if in_order else payoffs
    scenario = from_table(arms, played, goal or "maximize", horizon, resample=not in_order)
    return [_without_blanks(scenario, arms, played) if np.isnan(played).any() else scenario] * seeds


def _check(series: Series) -> None:
    if not 2 <= len(series.names) <= _MOST_ARMS:
        raise InvalidInput(
            f"needs 2 to {_MOST_ARMS:,} columns of payoffs, one for each arm, not {len(series.names):,}"
        )
    largest = np.nan_to_num(np.abs(series.values)).max(axis=0)
    if largest.max() > MAX_PAYOFF:
        name = shown(series.names[largest.argmax()])
        raise InvalidInput(f"column {name}: a payoff is over {MAX_PAYOFF:g} in size")


def _without_blanks(scenario: Scenario, arms: Sequence[str], table: Floats) -> Scenario:
    """The same rows, in which an arm with no payoff is not on offer."""
    means = np.nansum(table, axis=0) / np.maximum(1, np.isfinite(table).sum(axis=0))
    offer_of = lru_cache(256)(lambda present: Offer(compress(arms, present)))

    def draw(rng: np.random.Generator, rounds: Any) -> Block:
        payoffs = scenario.draw(rng, rounds).payoffs
        present = np.isfinite(payoffs)
        order = np.argsort(~present, axis=1, kind="stable")

        def offered_first(values: Floats) -> Floats:
            """The rest of a row is its mean, which changes neither its best nor what random choice earns."""
            mean = np.mean(values, axis=1, where=present, keepdims=True)
            return np.take_along_axis(np.where(present, values, mean), order, axis=1)

        offers = [offer_of(row.tobytes()) for row in present]
        return Block(offers, offered_first(np.broadcast_to(means, payoffs.shape)), offered_first(payoffs))

    return replace(scenario, draw=draw)
