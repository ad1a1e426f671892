"""Numbers as people read them."""

import math


def number(value: float | None, signed: bool = False) -> str:
    """Three significant digits, but every whole one, and an exponent only at the extremes."""
    if value is None:
        return "–"
    if value == 0:
        return "0"
    sign = "+" if signed else ""
    if 1e-4 <= abs(value) < 1e9:
        text = f"{value:{sign},.{max(2 - math.floor(math.log10(abs(value))), 0)}f}"
    else:
        text = f"{value:{sign}.2e}"
    return text.replace("-", "−")


def percent(share: float) -> str:
    if 0 < share < 0.001:
        return "<0.1%"
    return f"{share:,.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:,.0%}"
