"""A table of returns, from one of returns, percentages or prices."""

from dataclasses import replace

import numpy as np

from hbalgo import InvalidInput
from hbandit.files.cells import shown
from hbandit.files.series import Series


def returns_of_prices(prices: Series) -> Series:
    """A price stands until the next, so an arm earns 0 in a gap and the whole move after it."""
    if len(prices.values) < 2:
        raise InvalidInput("the file has one row of prices; a return takes two")
    places = np.where(np.isnan(prices.values), 0, np.arange(len(prices.values))[:, None])
    standing = np.take_along_axis(prices.values, np.maximum.accumulate(places), axis=0)
    returns = standing[1:] / standing[:-1] - 1
    # An arm leaves with its last price.
    returns[np.arange(len(returns))[:, None] >= places.max(axis=0)] = np.nan
    return replace(prices, values=returns, dates=prices.dates and prices.dates[1:], rows=prices.rows[1:])


def checked_returns(series: Series, *, percent: bool) -> Series:
    """As fractions. Nothing that is held can lose more than all of its value."""
    values = series.values / (100 if percent else 1)
    if len(wrong := np.argwhere(values < -1)):
        row, column = wrong[0]
        remedy = "if it stands for no value, leave it blank" if percent else "if 1 means 1%, add --percent"
        raise InvalidInput(
            f"row {series.rows[row]}, column {shown(series.names[column])}: a return of "
            f"{series.values[row, column]:g} loses more than everything; {remedy}"
        )
    return replace(series, values=values)
