"""Where a large JSON text can be cut, and how much each part holds, found without building any value."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

_CHUNK_BYTES = 2**17
_DEEPEST = 254
_CONTAINER = 255


class Span(NamedTuple):
    """Values, or an object's fields, with commas between them. `depth` counts the brackets around them."""

    start: int
    end: int
    depth: int

    @property
    def size(self) -> int:
        return self.end - self.start


class Outline:
    """Checks no syntax. `is_closed` says whether every bracket and string that opens also closes."""

    def __init__(self, text: bytes) -> None:
        unescaped = text.replace(rb"\\", b"__").replace(rb"\"", b"__") if b"\\" in text else text
        # A byte for each of the text's: a comma's depth, _CONTAINER for `[`, `{` and `:`, and otherwise 0.
        self._marks = bytearray(len(text))
        self._array = np.frombuffer(self._marks, np.uint8)
        depth, in_string = 0, False
        for start in range(0, len(text), _CHUNK_BYTES):
            chunk = np.frombuffer(unescaped, np.uint8)[start : start + _CHUNK_BYTES]
            # A square bracket differs from its curly one by this bit alone.
            folded = chunk | 0x20
            places = np.flatnonzero(
                (chunk == ord('"'))
                | (chunk == ord(","))
                | (chunk == ord(":"))
                | (folded == ord("{"))
                | (folded == ord("}"))
            )
            if not places.size:
                continue
            signs = folded.take(places)
            quoted = np.logical_xor.accumulate(signs == ord('"')) ^ in_string
            signs *= ~quoted
            opens, closes = signs == ord("{"), signs == ord("}")
            depths = np.cumsum(opens.view(np.int8) - closes.view(np.int8), dtype=np.int32) + depth
            marks = depths.clip(0, _DEEPEST).astype(np.uint8) * (signs == ord(","))
            marks |= (opens | (signs == ord(":"))) * np.uint8(_CONTAINER)
            self._array[start:][places] = marks
            depth, in_string = int(depths[-1]), bool(quoted[-1])
        self.is_closed = depth == 0 and not in_string

    def split(self, span: Span, size: int = 0) -> Iterator[Span]:
        """Runs of whole items, of at most `size` bytes. A longer item is a run of its own."""
        start, end, depth = span
        while end - start > size:
            cut = self._marks.rfind(depth, start, start + size)
            if cut < 0 and (cut := self._marks.find(depth, start, end)) < 0:
                break
            yield Span(start, cut, depth)
            start = cut + 1
        yield Span(start, end, depth)

    def items(self, span: Span) -> int:
        return self._count(span, span.depth) + 1

    def containers(self, span: Span) -> int:
        """Lists, objects and fields, at any depth."""
        return self._count(span, _CONTAINER)

    def values(self, span: Span) -> int:
        """About how many values of any kind, at any depth."""
        return int(np.count_nonzero(self._array[span.start : span.end]))

    def _count(self, span: Span, mark: int) -> int:
        return int(np.count_nonzero(self._array[span.start : span.end] == mark))
