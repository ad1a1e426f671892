"""Whether some choices are silent more often than those made beside them.

Choices are compared within a slot and a short stretch of decisions (as by Mantel and Haenszel), so trouble
that hits all arms alike is not held against whichever arm led at the time.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice
from statistics import median
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from hbandit.contract import limits
from hbandit.engine.offers.particulars import context_of
from hbandit.store.traces import Trace

Cell = TypeVar("Cell", bound=Hashable)

_STRETCH = 200
_FIELDS, _WITH_CONTEXTS = 16, 4000
# The log odds ratios at which Chernoff's bound is tried.
_TILTS = np.outer([1, -1], 2.0 ** np.arange(-4, 4)).ravel()


class Choice(NamedTuple):
    """`arm` is None in the control's group. `age` counts the decisions that came later."""

    arm: str | None
    slot: int
    age: int
    silent: bool


class Unevenness(NamedTuple, Generic[Cell]):
    """`evidence` is in nats, allowing for the number of cells. `cell` has the clearest excess of silence."""

    evidence: float
    cell: Cell | None = None


def choices_of(traces: Sequence[Trace]) -> list[Choice]:
    # The slots of one decision tend to be silent together, so the control's group counts once.
    return [
        Choice(None if trace.control else arm, slot, age, slot not in trace.answered)
        for age, trace in enumerate(reversed(traces))
        for slot, arm in enumerate(trace.arms[:1] if trace.control else trace.arms)
    ]


def across_arms(choices: Sequence[Choice]) -> Unevenness[str | None]:
    return _unevenness(choices, [(place, choice.arm) for place, choice in enumerate(choices)])


def across_contexts(traces: Sequence[Trace]) -> float:
    """The evidence that silence depends on a field of the context, for all arms or for one."""
    traces = [trace._replace(arms=trace.arms[:1]) for trace in traces[-_WITH_CONTEXTS:]]
    choices = choices_of(traces)
    members = [
        (place, (name, level, *arm))
        for place, name, level in _levels([context_of(each.context) for each in reversed(traces)])
        for arm in ((), (choices[place].arm,))
    ]
    return _unevenness(choices, members).evidence


def _levels(contexts: Sequence[dict[str, object]]) -> Iterator[tuple[int, str, object]]:
    """Each context's categories, and on which side of their medians its numbers are."""
    numbers: defaultdict[str, dict[int, float]] = defaultdict(dict)
    for place, context in enumerate(contexts):
        for name, value in islice(context.items(), _FIELDS):
            if isinstance(value, (str, bool)):
                yield place, name, value
            elif isinstance(value, (int, float)):
                numbers[name][place] = value
    for name, values in numbers.items():
        middle = median(values.values())
        yield from ((place, name, (value > middle) - (value < middle)) for place, value in values.items())


def _unevenness(choices: Sequence[Choice], members: Sequence[tuple[int, Cell]]) -> Unevenness[Cell]:
    """`members` puts choices, by their places, in cells."""
    silent = np.array([choice.silent for choice in choices], float)
    if not members or silent.min() == silent.max():
        return Unevenness(0.0)
    strata = np.array([choice.age // _STRETCH * limits.COUNT + choice.slot for choice in choices])
    sizes = np.bincount(strata)
    rates = np.bincount(strata, silent) / np.maximum(sizes, 1)
    numbered: dict[Cell, int] = {}
    cells = np.array([numbered.setdefault(cell, len(numbered)) for _, cell in members])
    places = np.array([place for place, _ in members])
    pairs, pair_of, counts = np.unique(
        cells * len(sizes) + strata[places], return_inverse=True, return_counts=True
    )
    cell, stratum = np.divmod(pairs, len(sizes))
    size, rate = sizes[stratum], rates[stratum]
    excesses = np.bincount(pair_of, silent[places]) - counts * rate
    # The cell and the rest of its stratum are two binomials. Unlike a bound from the variance alone, this
    # sees how telling it is that a few choices of the other arms were all answered.
    share = counts / size
    gains = [
        tilt * excesses
        - counts * _cumulant(tilt * (1 - share), rate)
        - (size - counts) * _cumulant(-tilt * share, rate)
        for tilt in _TILTS
    ]

    best: Unevenness[Cell] = Unevenness(0.0)
    # The newest stretches alone too, where an arm that has just died stands out.
    for doublings in range(1 + int(strata.max() // limits.COUNT).bit_length()):
        recent = stratum < limits.COUNT * 2**doublings
        excess, *tilted = (np.bincount(cell, each * recent) for each in (excesses, *gains))
        evidence = np.max(tilted, axis=0).clip(0)
        if (found := float(evidence.max()) - math.log(len(numbered))) > best.evidence:
            best = Unevenness(found, list(numbered)[int(np.argmax(evidence * np.sign(excess)))])
    return best


def _cumulant(tilt: NDArray[np.float64], rate: NDArray[np.float64]) -> NDArray[np.float64]:
    """The cumulant generating function of one choice's silence, less its mean."""
    return np.log1p(rate * np.expm1(tilt)) - rate * tilt
