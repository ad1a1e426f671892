"""The world that a user names: one of the built-in scenarios, or a file of payoffs."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from hbalgo import InvalidInput
from hbalgo.facts import Goal
from hbalgo.offer import MAX_PAYOFF, Floats
from hbalgo.scenarios import SCENARIOS, Scenario, create_scenario, from_table
from hbandit.files.tabular import DecimalMark, read_numbers, shown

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
    decimal: DecimalMark | None = None,
) -> list[Scenario]:
    """The instance of each seed. The keywords apply to a file only."""
    known = {each.lower(): each for each in SCENARIOS}.get(name.lower())
    if known is not None:
        drawn = [create_scenario(known, seed) for seed in range(seeds)]
        if goal not in (None, drawn[0].problem.goal) or in_order or decimal:
            raise InvalidInput(f"--goal, --in-order and --decimal apply to a file, and {known} is built in")
        return [replace(each, horizon=rounds or each.horizon) for each in drawn]
    if not Path(name).exists():
        raise InvalidInput(f"{name!r} is neither a file nor one of the scenarios: {', '.join(SCENARIOS)}")
    try:
        arms, payoffs = _read_payoffs(Path(name), decimal)
    except InvalidInput as error:
        raise InvalidInput(f"{name}: {error}") from None
    horizon = rounds or (len(payoffs) if in_order else _RESAMPLED_ROUNDS)
    if horizon * len(arms) > _MOST_CELLS:
        raise InvalidInput(f"--rounds: with {len(arms)} arms, must be at most {_MOST_CELLS // len(arms):,}")
    # Arms are judged on the rows that are played.
    played = payoffs[:horizon] if in_order else payoffs
    return [from_table(arms, played, goal or "maximize", horizon, resample=not in_order)] * seeds


def _read_payoffs(path: Path, decimal: DecimalMark | None) -> tuple[list[str], Floats]:
    with path.open("rb") as stream:
        arms, rows = read_numbers(stream, decimal)
    if not 2 <= len(arms) <= _MOST_ARMS:
        raise InvalidInput(
            f"needs 2 to {_MOST_ARMS:,} columns of payoffs, one for each arm, not {len(arms):,}"
        )
    payoffs = np.array(rows)
    largest = np.abs(payoffs).max(axis=0)
    if largest.max() > MAX_PAYOFF:
        raise InvalidInput(f"column {shown(arms[largest.argmax()])}: a payoff is over {MAX_PAYOFF:g} in size")
    return arms, payoffs
