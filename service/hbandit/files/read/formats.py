"""From a file's name to its format, and from its bytes to something that a reader can take."""

import gzip
import io
import re
import shutil
import sys
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from types import SimpleNamespace
from typing import IO, Any, cast

from hbalgo import InvalidInput
from hbandit.contract.transfer import ImportFormat
from hbandit.files.read import limits

STANDARD_STREAM = Path("-")

_FORMATS: Mapping[str, ImportFormat] = {
    ".csv": "csv",
    ".tsv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".dsjson": "jsonl",
    ".parquet": "parquet",
    ".xlsx": "xlsx",
}


def format_of(path: Path) -> ImportFormat | None:
    return _FORMATS.get(Path(path.name.lower().removesuffix(".gz")).suffix)


@contextmanager
def opened(source: Path | IO[bytes], limit: tuple[int, int] = limits.UNPACKING) -> Iterator[IO[bytes]]:
    source = sys.stdin.buffer if source == STANDARD_STREAM else source
    with source.open("rb") if isinstance(source, Path) else nullcontext(source) as raw:
        buffered: io.BufferedReader = io.BufferedReader(cast(Any, raw))
        try:
            with unzipped(buffered, limit) as stream:
                yield stream
        finally:
            # Or it would close the caller's stream, which may be closed already.
            with suppress(ValueError):
                buffered.detach()


@contextmanager
def unzipped(stream: io.BufferedReader, limit: tuple[int, int] = limits.UNPACKING) -> Iterator[IO[bytes]]:
    """The stream itself or, if it is gzip, its content."""
    try:
        yield (
            io.BufferedReader(_Unzipped(stream, limit), 2**16)
            if stream.peek().startswith(b"\x1f")
            else stream
        )
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InvalidInput(f"the gzip file is damaged: {error}") from None


class _Unzipped(io.RawIOBase):
    def __init__(self, stream: IO[bytes], limit: tuple[int, int]) -> None:
        self._stream, self._limit = stream, limit
        self._packed = self._unpacked = 0
        self._content = gzip.GzipFile(fileobj=cast(IO[bytes], SimpleNamespace(read=self._take)), mode="rb")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._unpacked += (size := self._content.readinto(buffer))
        limits.check_unpacking(self._packed, self._unpacked, self._limit, "unpack it first")
        return size

    def _take(self, size: int) -> bytes:
        self._packed += len(piece := self._stream.read(size))
        return piece


@contextmanager
def on_disk(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    """A copy, for the formats whose table of contents is at their end."""
    with TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy)
        copy.seek(0)
        yield copy


def lines_of(stream: IO[bytes], newline: str = "") -> Iterator[str]:
    """A UTF-8 file's lines. Raises `InvalidInput` at one that is too long or is not UTF-8."""
    text = io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape", newline)
    # One wide character makes a string take up to four times the room, so only ASCII may have a second half.
    read = partial(text.readline, half := limits.ROW_BYTES // 2)
    try:
        for number, line in enumerate(iter(read, ""), 1):
            if len(line) == half and not line.endswith(("\n", "\r")):
                if not (line.isascii() and len(rest := read()) < half and rest.isascii()):
                    raise InvalidInput(f"line {number}: {limits.TOO_LONG}")
                line += rest
            if not line.isascii() and re.search("[\udc80-\udcff]", line):
                raise InvalidInput(
                    f"line {number}: is not UTF-8 text; save the file as UTF-8 (in a spreadsheet, CSV UTF-8)"
                )
            yield line
    finally:
        # Or the wrapper would close the caller's stream, which may be closed already.
        with suppress(ValueError):
            text.detach()
