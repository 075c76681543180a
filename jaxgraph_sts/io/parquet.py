"""The rows of a Parquet file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.files import seekable

_ROWS_A_BATCH = 4096


def parquet_rows(path: Path) -> Iterator[list[Any]]:
    """The names of the columns, and then each row."""
    import pyarrow.parquet

    try:
        with seekable(path) as source, pyarrow.parquet.ParquetFile(source) as file:
            yield file.schema_arrow.names
            for batch in file.iter_batches(_ROWS_A_BATCH):
                yield from map(list, zip(*map(_values, batch.columns), strict=True))
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{path} is not a whole Parquet file: {error}") from None


def _values(column: Any) -> list[Any]:
    try:
        return column.to_pylist()
    except (ValueError, OverflowError):  # Python's dates and times have no nanoseconds, and end with the year 9999.
        return column.cast(_with_times_as_text(column.type)).to_pylist()


def _with_times_as_text(kind: Any) -> Any:
    import pyarrow as pa

    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_with_times_as_text(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_with_times_as_text(kind.key_type), _with_times_as_text(kind.item_type))
    if pa.types.is_nested(kind):
        return pa.large_list(_with_times_as_text(kind.value_type))
    return pa.string() if pa.types.is_temporal(kind) else kind
