"""The rows of a Parquet file."""

from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

from hbalgo import InvalidInput
from hbandit.files.cells import Row
from hbandit.files.formats import on_disk

_BATCH_ROWS = 1000
_BATCH_BYTES = 2**20
_DICTIONARY_BYTES = 2 * 2**20


def parquet_rows(stream: IO[bytes]) -> Iterator[Row]:
    """The columns' names as row 0, then the rows from 1."""
    import pyarrow
    import pyarrow.parquet

    with on_disk(stream) as copy:
        try:
            texts = _repeated_texts(pyarrow.parquet.read_metadata(copy))
            file = pyarrow.parquet.ParquetFile(
                copy, buffer_size=_BATCH_BYTES, pre_buffer=False, read_dictionary=texts
            )
            yield Row(0, file.schema_arrow.names)
            number = 0
            for group in range(file.num_row_groups):
                size = file.metadata.row_group(group)
                most = min(_BATCH_ROWS, 1 + _BATCH_BYTES * size.num_rows // max(1, size.total_byte_size))
                for batch in file.iter_batches(most, [group], use_threads=False):
                    for cells in zip(*map(_cells, batch.columns), strict=True):
                        number += 1
                        yield Row(number, list(cells))
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError, KeyError) as error:
            raise InvalidInput(f"the file is not Parquet, or is damaged: {error!s:.200}") from None


def _repeated_texts(metadata: Any) -> list[str]:
    """The text columns that are small as stored. Their one long arm set must not be copied for each row."""
    groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
    return [
        column.path
        for at, column in enumerate(map(metadata.schema.column, range(metadata.num_columns)))
        if column.physical_type == "BYTE_ARRAY"
        and column.path == column.name
        and all(group.column(at).total_uncompressed_size < _DICTIONARY_BYTES for group in groups)
    ]


def _cells(column: Any) -> list[Any]:
    import pyarrow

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
    elif pyarrow.types.is_decimal(column.type) and column.type.scale <= 0:
        return ["" if value is None else int(value) for value in column.to_pylist()]
    elif pyarrow.types.is_decimal(column.type) or pyarrow.types.is_float32(column.type):
        # Through its digits, so that 0.1 stays 0.1.
        column = column.cast(pyarrow.string()).cast(pyarrow.float64())
    # NaN is how many programs leave a number out.
    return [
        "" if value is None or value != value else value
        for value in column.to_pylist(maps_as_pydicts="strict")
    ]
