"""The rows of a Parquet file, read and written."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any, BinaryIO

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.cells import Numeral, Results, cell_text
from jaxgraph_sts.io.files import BinaryFile

_ROWS_A_BATCH = 4096


def parquet_rows(source: BinaryFile) -> Iterator[list[Any]]:
    """The names of the columns, and then each row."""
    import pyarrow.parquet

    try:
        with source.open() as content, pyarrow.parquet.ParquetFile(content) as file:
            yield file.schema_arrow.names
            for batch in file.iter_batches(_ROWS_A_BATCH):
                yield from map(list, zip(*map(_values, batch.columns), strict=True))
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{source.path} is not a whole Parquet file: {error}") from None


def rewrite_parquet(file: BinaryIO, source: BinaryFile, added: Sequence[str], results: Results) -> None:
    """Copies these rows of a Parquet file, with their types and its metadata, and adds columns."""
    import pyarrow as pa
    import pyarrow.parquet

    def tables(reader: Any) -> Iterator[Any]:
        waiting, start = iter(results), 1
        result = next(waiting, None)
        for batch in reader.iter_batches(_ROWS_A_BATCH):
            rows, values = [], []
            while result and result[0].line < start + len(batch):
                rows.append(batch.slice(result[0].line - start, 1))
                values.append(result[1])
                result = next(waiting, None)
            start += len(batch)
            if rows:
                yield pa.Table.from_batches(rows).combine_chunks(), zip(*values, strict=True)

    def joined(table: Any, columns: Any) -> Any:
        for name, cells in zip(added, columns, strict=True):
            table = table.append_column(name, _array(cells))
        return table

    with source.open() as content, pyarrow.parquet.ParquetFile(content) as reader:
        empty = joined(reader.schema_arrow.empty_table(), [()] * len(added))
        _write(file, (joined(*parts) for parts in tables(reader)), empty)


def write_parquet(file: BinaryIO, names: Sequence[str], rows: Iterator[list[Any]], *, all_text: int) -> None:
    """Writes rows from another format, whose first `all_text` cells are text. With none, any row may change a type."""
    import pyarrow as pa

    def table(batch: list[list[Any]]) -> Any:
        columns = ([row[place] for row in batch] for place in range(len(names)))
        arrays = [pa.array(x, pa.string()) if place < all_text else _array(x) for place, x in enumerate(columns)]
        return pa.table(arrays, [*map(cell_text, names)])

    _write(file, map(table, iter(lambda: [*islice(rows, _ROWS_A_BATCH if all_text else None)], [])), table([]))


def _write(file: BinaryIO, tables: Iterator[Any], empty: Any) -> None:
    import pyarrow.parquet

    first = next(tables, empty)
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _array(cells: Sequence[Any]) -> Any:
    """A column of the one type that holds all the cells unchanged, or else of their texts."""
    import pyarrow as pa

    values = [cell.value() if isinstance(cell, Numeral) else cell for cell in cells]
    kinds = {type(value) for value in values if value is not None}
    if len(kinds) == 1 or kinds <= {int, float}:
        with suppress(pa.ArrowException, OverflowError, UnicodeError):
            if "struct<>" not in str((array := pa.array(values)).type):  # Parquet has no empty object.
                return array
    return pa.array([None if cell is None else cell_text(cell) for cell in cells], pa.string())


def _values(column: Any) -> list[Any]:
    """The cells, with text for the times that Python cannot hold: in nanoseconds, past 9999, or in an unknown zone."""
    import pyarrow as pa

    def in_utc(kind: Any) -> Any:
        return pa.timestamp(kind.unit, "UTC") if getattr(kind, "tz", None) else kind

    with suppress(ValueError, OverflowError, LookupError):
        return column.to_pylist()
    as_text = _with_times(column.type, lambda _: pa.string())
    with suppress(pa.ArrowInvalid):
        return column.cast(as_text).to_pylist()
    return column.cast(_with_times(column.type, in_utc)).cast(as_text).to_pylist()


def _with_times(kind: Any, changed: Callable[[Any], Any]) -> Any:
    """The Arrow type with each type of time in it changed."""
    import pyarrow as pa

    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_with_times(field.type, changed)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_with_times(kind.key_type, changed), _with_times(kind.item_type, changed))
    if pa.types.is_nested(kind):
        return pa.large_list(_with_times(kind.value_type, changed))
    return changed(kind) if pa.types.is_temporal(kind) else kind
