"""How much background work one transaction takes on."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from hbandit.refusals import DatabaseUnavailable

_QUICK_SECONDS, _SLOW_SECONDS = 0.1, 0.5


class Portion:
    """Grows up to `most` while transactions are quick, and shrinks when one is slow or times out.

    Work that timed out is therefore never tried again at the same size.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._size = max(1, most // 8)

    @contextmanager
    def next(self) -> Iterator[int]:
        started = monotonic()
        try:
            yield self._size
        except DatabaseUnavailable:
            self._size = max(1, self._size // 4)
            raise
        if (seconds := monotonic() - started) < _QUICK_SECONDS:
            self._size = min(self._most, self._size * 2)
        elif seconds > _SLOW_SECONDS:
            self._size = max(1, self._size // 2)
