"""Numbers as people read them."""

from collections.abc import Iterable, Sequence

_FEWEST_DIGITS, _MOST_DIGITS = 3, 12
_UNITS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}


def number(value: float | None, digits: int = _FEWEST_DIGITS, signed: bool = False) -> str:
    """So many significant digits, but every whole one, and an exponent only at the extremes."""
    if value is None:
        return "–"
    if value == 0:
        return "0"
    sign = "+" if signed else ""
    if 1e-4 <= abs(value) < 1e9:
        power = int(f"{value:.{digits - 1}e}".partition("e")[2])
        text = f"{value:{sign},.{max(digits - 1 - power, 0)}f}"
    else:
        text = f"{value:{sign}.{digits - 1}e}"
    return text.replace("-", "−")


def digits_apart(values: Iterable[float | None]) -> int:
    """The fewest digits at which values that differ also look different."""
    apart = {float(f"{value:.{_MOST_DIGITS}g}") for value in values if value is not None}
    tried = range(_FEWEST_DIGITS, _MOST_DIGITS)
    return next((n for n in tried if len({number(value, n) for value in apart}) == len(apart)), _MOST_DIGITS)


def between(interval: Sequence[float], signed: bool = False) -> str:
    """With enough digits to show its width."""
    low, high = interval
    digits = digits_apart(low + (high - low) * quarter / 4 for quarter in range(5))
    return f"{number(low, digits, signed)} to {number(high, digits, signed)}"


def percent(share: float | None) -> str:
    if share is None:
        return "–"
    # Rounding must not say "none" or "all" of a share that is neither.
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share:,.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:,.0%}"


def change(share: float) -> str:
    """A signed percentage. Less than a millionth is the rounding of floats, or as good as that."""
    return number(100 * share if abs(share) >= 1e-6 else 0, 2 if abs(share) < 0.1 else 1, signed=True) + "%"


def rate(share: float | None) -> str:
    """A percentage that is usually small, such as a return."""
    return "–" if share is None else change(share).removeprefix("+")


def set_share(share: float) -> str:
    """As exactly as its owner gave it."""
    return f"{100 * share:.10f}".rstrip("0").removesuffix(".") + "%"


def beyond_rounding(difference: float, size: float | None) -> float:
    """0 for a difference that only rounding has left, between numbers of that size."""
    return difference if abs(difference) > 1e-12 * abs(size or 0) else 0.0


def counted(count: float, noun: str) -> str:
    return f"{count:,.10g} {noun}{'' if count == 1 else 's'}"


def ordinal(place: int) -> str:
    return f"{place}{'th' if 10 < place % 100 < 14 else {1: 'st', 2: 'nd', 3: 'rd'}.get(place % 10, 'th')}"


def duration(seconds: float) -> str:
    """In the largest unit that it fills."""
    unit = next((unit for unit, length in _UNITS.items() if seconds >= length), "second")
    return counted(float(f"{seconds / _UNITS[unit]:.3g}"), unit)


def ago(seconds: float) -> str:
    length = next(length for length in _UNITS.values() if max(seconds, 1) >= length)
    return "just now" if length == 1 else f"{duration(seconds // length * length)} ago"
