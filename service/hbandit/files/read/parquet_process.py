"""Reads the Parquet file on its standard input, in a capped amount of memory, and writes pickles.

A few bytes of Parquet can stand for gigabytes, and nothing in the file has to say so beforehand. So this is a
program of its own. It imports nothing of hbandit, so that it starts quickly.
"""

import json
import pickle
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import pyarrow
import pyarrow.compute
import pyarrow.parquet

_BATCH_ROWS = 1000
_BATCH_BYTES = 2**20
_DICTIONARY_BYTES = 2 * 2**20
_VALUE_BYTES = 8
# A list or an object takes the room of about so many numbers.
_CONTAINER_VALUES = 10


def main(wanted: Collection[str], memory: int, row_bytes: int, row_values: int) -> None:
    """Writes the bytes that the values take, then lists of columns, then None. An exception ends it early."""
    if sys.platform == "linux":
        import resource

        used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        # The limit may be lower already.
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_DATA, (used + memory,) * 2)
    end: Exception | None = None
    try:
        for message in _messages(sys.stdin.buffer, set(map(_folded, wanted)), row_bytes, row_values):
            sys.stdout.buffer.write(pickle.dumps(message))
            sys.stdout.buffer.flush()
    except (MemoryError, pyarrow.ArrowException, OSError, ValueError, OverflowError, KeyError) as error:
        is_large = isinstance(error, MemoryError) or "alloc" in str(error)
        end = MemoryError() if is_large else ValueError(f"{error!s:.200}")
    sys.stdout.buffer.write(pickle.dumps(end))


def _folded(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def _messages(source: IO[bytes], wanted: set[str], row_bytes: int, row_values: int) -> Iterator[Any]:
    metadata = pyarrow.parquet.read_metadata(source)
    if not (names := metadata.schema.to_arrow_schema().names):
        raise ValueError("it has no columns")
    read = dict.fromkeys(name for name in names if not wanted or _folded(name) in wanted)
    leaves = {
        at: leaf
        for at, leaf in enumerate(map(metadata.schema.column, range(metadata.num_columns)))
        if leaf.path in read or leaf.path.partition(".")[0] in read
    }
    groups = [{at: metadata.row_group(n).column(at) for at in leaves} for n in range(metadata.num_row_groups)]
    yield _VALUE_BYTES * sum(chunk.num_values for group in groups for chunk in group.values())
    yield [[name] for name in names]
    # Text that is small as stored may be one long arm set, which must not be copied for each row.
    repeated = [
        leaf.path
        for at, leaf in leaves.items()
        if leaf.physical_type == "BYTE_ARRAY"
        and leaf.path == leaf.name
        and all(group[at].total_uncompressed_size < _DICTIONARY_BYTES for group in groups)
    ]
    file = pyarrow.parquet.ParquetFile(source, buffer_size=2**16, pre_buffer=False, read_dictionary=repeated)
    for number, group in enumerate(groups if read else ()):
        size = sum(each.total_uncompressed_size + _VALUE_BYTES * each.num_values for each in group.values())
        rows = min(_BATCH_ROWS, 1 + _BATCH_BYTES * metadata.row_group(number).num_rows // max(1, size))
        for batch in file.iter_batches(rows, [number], list(read), use_threads=False):
            for part in _bounded(batch, row_bytes, row_values) if len(batch) else ():
                cells = dict(zip(part.schema.names, map(_cells, part.columns), strict=True))
                yield list(map(cells.get, names))


def _bounded(batch: Any, row_bytes: int, row_values: int) -> Iterator[Any]:
    """In parts that are each within the limits of one row."""
    if batch.nbytes <= row_bytes and sum(map(_values, batch.columns)) <= row_values:
        yield batch
    elif len(batch) == 1:
        raise MemoryError
    else:
        for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :]):
            yield from _bounded(half, row_bytes, row_values)


def _values(column: Any) -> int:
    if pyarrow.types.is_map(column.type):
        column = column.cast(pyarrow.list_(column.type.field(0)))
    if not column.type.num_fields:
        return len(column)
    inner = column.flatten() if pyarrow.types.is_struct(column.type) else [column.flatten()]
    return _CONTAINER_VALUES * len(column) + sum(map(_values, inner))


def _cells(column: Any) -> list[Any]:
    if pyarrow.types.is_dictionary(column.type):
        used = column.indices.unique()
        cells = dict(zip(used.to_pylist(), _cells(column.dictionary.take(used)), strict=True))
        return list(map(cells.__getitem__, column.indices.to_pylist()))
    if pyarrow.types.is_binary(column.type):
        # Older programs do not mark their text as such.
        with suppress(pyarrow.ArrowInvalid):
            column = column.cast(pyarrow.string())
    elif pyarrow.types.is_timestamp(column.type):
        column = column.cast(pyarrow.timestamp("us", column.type.tz and "UTC"), safe=False)
    elif pyarrow.types.is_float32(column.type):
        # Through its digits, so that 0.1 stays 0.1.
        column = column.cast(pyarrow.string()).cast(pyarrow.float64())
    # NaN is how many programs leave a number out.
    return [
        "" if value is None or value != value else value
        for value in column.to_pylist(maps_as_pydicts="strict")
    ]


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
