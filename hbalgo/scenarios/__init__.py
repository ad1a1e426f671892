"""Simulated worlds, by name."""

import numpy as np

from hbalgo.errors import InvalidInput
from hbalgo.scenarios import finite, linear, losses, matching, moving, traps
from hbalgo.scenarios.lower_bound import lower_bound
from hbalgo.scenarios.scenario import Round, Scenario, Score, noise_rng, play
from hbalgo.scenarios.table import from_table

__all__ = ["SCENARIOS", "Round", "Scenario", "Score", "create_scenario", "from_table", "noise_rng", "play"]

SCENARIOS = {
    **linear.SCENARIOS,
    **finite.SCENARIOS,
    **losses.SCENARIOS,
    **moving.SCENARIOS,
    **matching.SCENARIOS,
    **traps.SCENARIOS,
    "lower-bound": lower_bound,
}


def create_scenario(name: str, seed: int) -> Scenario:
    """The instance of a named world that `seed` draws."""
    if name not in SCENARIOS:
        raise InvalidInput(f"scenario: {name!r} is unknown; use one of {', '.join(SCENARIOS)}")
    return SCENARIOS[name](np.random.default_rng([seed, 0]))
