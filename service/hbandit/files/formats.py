"""From a file's name to its format, and from its bytes to something that a reader can take."""

import gzip
import io
import re
import shutil
import sys
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, cast

from hbalgo import InvalidInput
from hbandit.contract.transfer import ImportFormat

STANDARD_STREAM = Path("-")
ROW_CHARACTERS = 32 * 2**20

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
def opened(path: Path) -> Iterator[IO[bytes]]:
    with (
        nullcontext(sys.stdin.buffer) if path == STANDARD_STREAM else path.open("rb") as raw,
        unzipped(io.BufferedReader(cast(io.RawIOBase, raw))) as stream,
    ):
        yield stream


@contextmanager
def unzipped(stream: io.BufferedReader) -> Iterator[IO[bytes]]:
    """The stream itself or, if it is gzip, its content."""
    try:
        yield cast(IO[bytes], gzip.GzipFile(fileobj=stream)) if stream.peek().startswith(b"\x1f") else stream
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InvalidInput(f"the gzip file is damaged: {error}") from None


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
    try:
        for number, line in enumerate(iter(lambda: text.readline(ROW_CHARACTERS), ""), 1):
            if len(line) == ROW_CHARACTERS:
                raise InvalidInput(f"line {number}: is over {ROW_CHARACTERS // 2**20} MiB long")
            if not line.isascii() and re.search("[\udc80-\udcff]", line):
                raise InvalidInput(
                    f"line {number}: is not UTF-8 text; save the file as UTF-8 (in a spreadsheet, CSV UTF-8)"
                )
            yield line
    finally:
        # Or the wrapper would close the caller's stream, which may be closed already.
        with suppress(ValueError):
            text.detach()
