"""Rare, very large payoffs that keep happening to one arm.

A regression cannot tell two refunds from two logging faults. Whose they are can: faults fall on arms in
proportion to their traffic, and with either sign.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from hbalgo.auto import constants as c
from hbalgo.offer import Floats


def own_incidents(
    arms: NDArray[np.int64], excesses: Floats, share_of: Callable[[int], float]
) -> dict[int, Floats]:
    """For each arm whose incidents are its own, (n,) the part of each excess that it answers for.

    One incident is an accident, so an arm's largest counts for no more than its second largest.
    """
    found: dict[int, Floats] = {}
    for sign in (1, -1):
        signed = sign * excesses
        keys, counts = np.unique(arms[signed > 0], return_counts=True)
        for arm in keys[counts > 1].tolist():
            own = (arms == arm) & (signed > 0)
            second = np.sort(signed[own])[-2]
            alike = np.abs(excesses) >= second / 3
            tally = (own & alike).sum(), (alike & (signed > 0)).sum(), (alike & (signed < 0)).sum()
            if _is_pattern(*map(int, tally), share=share_of(arm), is_loss=sign < 0):
                found[arm] = found.get(arm, 0) + sign * own * np.minimum(signed, second)
    return found


def _is_pattern(own: int, same: int, opposite: int, *, share: float, is_loss: bool) -> bool:
    # Blaming an arm wrongly sends traffic to the others, which then show the same losses and clear it.
    # Crediting an arm wrongly starves the others of that chance, so gains always need the test.
    if is_loss and not opposite and 3 * own >= same and own >= share * same:
        return True
    total, chance = same + opposite, min(share / 2 if opposite else share, 1.0)
    by_luck = sum(
        math.comb(total, k) * chance**k * (1 - chance) ** (total - k) for k in range(own, total + 1)
    )
    # An arm with a small share is one of many that could have been so lucky.
    return by_luck < c.FALSE_ALARM * chance
