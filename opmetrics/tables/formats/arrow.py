"""Reads Arrow data (Feather files, streams and columns of any type) into raw tables."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.feather

from opmetrics.errors import InputError
from opmetrics.tables.limits import OBJECT_BYTES, MemoryMeter, column_bytes
from opmetrics.tables.raw_table import Origin, RawTable, Wanted, choose_headers

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def is_feather(content: bytes) -> bool:
    return content.startswith((b"ARROW1\0\0", b"FEA1\0\0\0\0", _END_OF_STREAM[:4]))


def read_feather(content: bytes, wanted: Wanted, name: str, meter: MemoryMeter) -> RawTable:
    meter.add(len(content))
    try:
        return read_batches(*_open_feather(content, wanted, name), wanted, name, meter)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{name}: is not a whole Arrow file ({error}). Write it again.") from None


def _open_feather(content: bytes, wanted: Wanted, name: str) -> tuple[pa.Schema, Iterable[Any]]:
    """The schema, and batches in which only the wanted columns need have been unpacked."""
    if content.startswith(b"FEA1"):
        table = pyarrow.feather.read_table(pa.BufferReader(content))
        return table.schema, table.to_batches()
    is_file = content.startswith(b"ARROW1")
    if not (is_file or content.endswith(_END_OF_STREAM)):
        raise OSError("its stream has no end")
    open_ = pa.ipc.open_file if is_file else pa.ipc.open_stream
    schema = open_(content).schema
    fields = [schema.get_field_index(each) for each in choose_headers(schema.names, wanted, name)]
    reader = open_(content, options=pa.ipc.IpcReadOptions(included_fields=fields))
    return schema, map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader


UNCONVERTIBLE = (
    *(pa.ArrowException, NotImplementedError),
    *(ValueError, TypeError, ArithmeticError, LookupError),
)
"""What Arrow and pandas raise between them for a value that Python has no type for."""
_VIEWS = (pa.string_view(), pa.binary_view())
"""The layout of text that Polars uses, in which many cells may point at the same bytes."""


def read_batches(
    schema: pa.Schema, batches: Iterable[Any], wanted: Wanted, name: str, meter: MemoryMeter
) -> RawTable:
    """The wanted columns of a stream, which is measured as it arrives."""
    chosen = choose_headers(schema.names, wanted, name)
    chunks: dict[str, list[pa.Array]] = {header: [] for header in chosen}
    rows = 0
    for batch in batches:
        rows += batch.num_rows
        for header, kept in chunks.items():
            kept.append(batch.column(header))
            kept[-1].validate()
            meter.add(needed_by(kept[-1], wanted))
    columns = {h: pa.chunked_array(kept, schema.field(h).type) for h, kept in chunks.items()}
    return raw_table_of(columns, schema, wanted, Origin(name, rows), rows)


def raw_table_of(
    columns: dict[str, pa.ChunkedArray], schema: pa.Schema, wanted: Wanted, origin: Origin, of: int
) -> RawTable:
    """The columns that were read, and any index that pandas stored only as a range.

    The source has `of` rows in all.
    """
    # Where every column is read, they are a model's inputs or a suite's, which expect objects.
    frame = {h: series_of(c, keep_vectors=wanted is not None) for h, c in columns.items()}
    headers, index = list(schema.names), []
    for level in _index_levels(schema):
        if isinstance(level, str):
            index.append(level)
        elif level[0] not in headers and len(level[1]) == of:  # else rows were cut since
            header, values = level
            headers.append(header)
            index.append(header)
            if choose_headers([header], wanted, origin.name):
                at = np.arange(origin.rows) if origin.positions is None else origin.positions
                frame[header] = pd.Series(values.start + values.step * np.asarray(at, np.int64))
    whole = pd.DataFrame(frame, pd.RangeIndex(origin.rows), copy=False)
    return RawTable(whole, origin, tuple(headers), index_columns=tuple(index))


def needed_by(chunk: pa.Array, wanted: Wanted) -> int:
    """The memory for some cells, counting a shared text once for each cell that has it."""
    if pa.types.is_dictionary(chunk.type) and _is_text(chunk.type.value_type):
        size = pc.sum(_lengths(chunk.dictionary).take(chunk.indices)).as_py() or 0
    elif chunk.type in _VIEWS:
        size = pc.sum(_lengths(chunk)).as_py() or 0
    else:
        try:
            size = chunk.nbytes
        except pa.ArrowTypeError:  # older versions cannot tell which part of a buffer a view uses
            size = chunk.get_total_buffer_size()
    are_objects = pa.types.is_decimal(chunk.type) or (wanted is None and chunk.type.num_fields)
    return column_bytes(len(chunk), size) + (2 * OBJECT_BYTES * len(chunk) if are_objects else 0)


def _lengths(texts: pa.Array) -> pa.Array:
    """The bytes of each text. Arrow has no function for views, whose first four bytes say it."""
    if texts.type not in _VIEWS:
        return pc.binary_length(texts)
    views = np.frombuffer(texts.buffers()[1] or b"", np.int32, 4 * len(texts), 16 * texts.offset)
    return pa.array(views[::4], mask=texts.is_null().to_numpy(zero_copy_only=False))


def series_of(column: pa.ChunkedArray, *, keep_vectors: bool = False) -> "pd.Series[Any]":
    """The column as pandas reads it. A cell that pandas has no value for becomes Arrow's text.

    `keep_vectors` leaves lists of numbers to Arrow, where they take a tenth of the memory.
    """
    with suppress(*UNCONVERTIBLE):
        column = _decoded(column)
        if keep_vectors and is_vector(column.type):
            return pd.Series(pd.arrays.ArrowExtensionArray(column))
        series: pd.Series[Any] = column.to_pandas(date_as_object=False)
        return series.rename(None)
    return pd.Series([_value_or_text(column, at) for at in range(len(column))], dtype=object)


def arrow_cells(column: "pd.Series[Any]") -> pa.ChunkedArray:
    """The cells of a column whose type is an `ArrowDtype`."""
    cells = pa.array(column)
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])


def is_list(kind: pa.DataType) -> bool:
    tests = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)
    return any(test(kind) for test in tests)


def is_vector(kind: pa.DataType) -> bool:
    """Whether an Arrow type is a list of numbers, or has the fields of a vector of Spark ML."""
    if pa.types.is_struct(kind):
        names, leaves = [field.name for field in kind], [field.type for field in kind]
        is_spark = names == ["type", "size", "indices", "values"]
        return is_spark and all(map(_is_number, leaves[:2])) and all(map(is_vector, leaves[2:]))
    return is_list(kind) and _is_number(kind.value_type)


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or kind in (pa.float32(), pa.float64()))


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary(), *_VIEWS)


def _decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The same values, in a layout that both pandas and Arrow's functions know."""
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType) and not kind.extension_name.startswith("pandas."):
        stored = pa.chunked_array([chunk.storage for chunk in column.chunks], kind.storage_type)
        return _decoded(stored)
    if pa.types.is_run_end_encoded(kind):
        return _decoded(pc.run_end_decode(column))
    if kind in _VIEWS:
        column.cast(pa.binary_view()).validate(full=True)
        return _decoded(column.cast(pa.large_string() if "string" in str(kind) else pa.binary()))
    if kind in (pa.string(), pa.large_string()):
        try:
            column.validate(full=True)
        except pa.ArrowInvalid:  # Parquet's writers do not all check that text is UTF-8
            column = column.cast(pa.large_binary())
            column.validate(full=True)
    return column


def _value_or_text(column: pa.ChunkedArray, at: int) -> Any:
    with suppress(*UNCONVERTIBLE):
        return column[at].as_py()
    return " ".join(column.slice(at, 1).to_string().strip("[] \n").split())


def _index_levels(schema: pa.Schema) -> list[str | tuple[str, range]]:
    """What pandas says was the index: a column's name, or a name and a range of numbers."""
    with suppress(ValueError, TypeError, LookupError, ArithmeticError):
        return [
            level
            if isinstance(level, str)
            else (str(level["name"]), range(level["start"], level["stop"], level["step"]))
            for level in schema.pandas_metadata["index_columns"]
            if isinstance(level, str) or level["name"] is not None
        ]
    return []
