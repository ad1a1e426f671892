"""The rows of a Parquet file, from the process that reads it."""

import json
import os
import pickle
import sys
from collections.abc import Collection, Iterator
from itertools import count, repeat
from pathlib import Path
from subprocess import PIPE, Popen
from typing import IO, Any

from hbalgo import InvalidInput
from hbandit.files.read import limits
from hbandit.files.read.cells import Row
from hbandit.files.read.formats import on_disk

_PROGRAM = sys.executable, "-P", str(Path(__file__).with_name("parquet_process.py"))
# Other allocators, and pools of threads, reserve far more than they use.
_ENVIRONMENT = {"ARROW_DEFAULT_MEMORY_POOL": "system", "OPENBLAS_NUM_THREADS": "1"}
_TOO_LARGE = (
    f"a row {limits.TOO_LONG} or {limits.TOO_FULL}, or the file's pages take over "
    f"{limits.PARQUET_MEMORY // 2**20} MiB at once; shorten its longest cells, or write smaller row groups"
)


def parquet_rows(stream: IO[bytes], wanted: Collection[str]) -> Iterator[Row]:
    """The columns' names as row 0, then the rows from 1. If any are `wanted`, others may be left blank."""
    job = json.dumps([list(wanted), limits.PARQUET_MEMORY, limits.ROW_BYTES, limits.ROW_VALUES])
    with on_disk(stream) as copy:
        packed = os.fstat(copy.fileno()).st_size
        with Popen([*_PROGRAM, job], stdin=copy, stdout=PIPE, env=os.environ | _ENVIRONMENT) as process:
            try:
                limits.check_unpacking(packed, _received(process), limits.UNPACKING, "save it as CSV")
                numbers = count()
                while batch := _received(process):
                    for cells in zip(*(column or repeat("") for column in batch), strict=False):
                        yield Row(next(numbers), list(cells))
            finally:
                process.kill()


def _received(process: Any) -> Any:
    try:
        message = pickle.load(process.stdout)
    except (EOFError, pickle.UnpicklingError):
        raise InvalidInput(f"the file is damaged, or {_TOO_LARGE}") from None
    if isinstance(message, MemoryError):
        raise InvalidInput(_TOO_LARGE)
    if isinstance(message, ValueError):
        raise InvalidInput(f"the file is not Parquet, or is damaged: {message}")
    return message
