"""Tables with a column of numbers for each arm and a row for each time: payoffs, returns or prices."""

from hbandit.files.series.reading import read_series
from hbandit.files.series.returns import TRADING_DAYS, periods_per_year, read_returns
from hbandit.files.series.shape import Series

__all__ = ["TRADING_DAYS", "Series", "periods_per_year", "read_returns", "read_series"]
