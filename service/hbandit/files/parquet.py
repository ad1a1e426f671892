"""The rows of a Parquet file."""

from collections.abc import Iterator
from typing import IO, Any

from hbalgo import InvalidInput
from hbandit.files.cells import Row
from hbandit.files.formats import on_disk

_BATCH_ROWS = 1000
_BATCH_BYTES = 2**20


def parquet_rows(stream: IO[bytes]) -> Iterator[Row]:
    """The columns' names as row 0, then the rows from 1."""
    import pyarrow
    import pyarrow.parquet

    with on_disk(stream) as copy:
        try:
            file = pyarrow.parquet.ParquetFile(copy, buffer_size=_BATCH_BYTES, pre_buffer=False)
            yield Row(0, file.schema_arrow.names)
            number = 0
            for group in range(file.num_row_groups):
                size = file.metadata.row_group(group)
                most = min(_BATCH_ROWS, 1 + _BATCH_BYTES * size.num_rows // max(1, size.total_byte_size))
                for batch in file.iter_batches(most, [group], use_threads=False):
                    for cells in zip(*map(_cells, batch.columns), strict=True):
                        number += 1
                        yield Row(number, list(cells))
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
            raise InvalidInput(f"the file is not Parquet, or is damaged: {error!s:.200}") from None


def _cells(column: Any) -> list[Any]:
    import pyarrow

    if pyarrow.types.is_timestamp(column.type):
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
