"""Where a value falls on an axis, and the round values to mark there."""

import math
from collections.abc import Collection
from typing import NamedTuple, Self

from hbandit.web.dashboard.numbers import digits_apart, number


class Tick(NamedTuple):
    place: float
    label: str


class Scale(NamedTuple):
    low: float
    high: float

    @classmethod
    def around(cls, values: Collection[float], margin: float) -> Self:
        """With room at each end, as a share of the values' range."""
        low, high = min(values), max(values)
        room = (high - low) * margin if high - low > 1e-9 * abs(high) + 1e-100 else max(abs(high) / 10, 1)
        return cls(low - room, high + room)

    def place(self, value: float) -> float:
        """From 0 to 100, stopping at the ends."""
        return round(100 * min(max((value - self.low) / (self.high - self.low), 0), 1), 2)

    def multiples(self, step: float) -> list[float]:
        return [step * each for each in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]

    def ticks(self, least_step: float = 0) -> list[Tick]:
        rough = max((self.high - self.low) / 5, least_step)
        power = 10.0 ** math.floor(math.log10(rough))
        values = self.multiples(next(power * each for each in (1, 2, 5, 10, 20) if power * each >= rough))
        return [Tick(self.place(value), short(value, digits_apart(values))) for value in values]


def short(value: float, digits: int = 3) -> str:
    """A label, without trailing zeros."""
    for suffix, size in (("M", 1e6), ("k", 1e3)):
        if size <= abs(value) < 1e9 and digits == 3 and value % (size / 10) == 0:
            return short(value / size) + suffix
    figures, e, exponent = number(value, digits).partition("e")
    return (figures.rstrip("0").rstrip(".") if "." in figures else figures) + e + exponent
