"""Tables that are in memory already: pandas, Polars, Spark, and any with an Arrow stream."""

from dataclasses import replace
from typing import Any, Protocol

import pandas as pd
import pyarrow as pa

from opmetrics.errors import InputError
from opmetrics.tables.formats.arrow import arrow_cells, read_batches, series_of
from opmetrics.tables.limits import MemoryMeter
from opmetrics.tables.raw_table import Origin, RawTable, Wanted, choose_headers


class ArrowStream(Protocol):
    """Such as an Arrow table, a Polars frame or a DuckDB relation."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class LazyFrame(Protocol):
    """A query of Polars that has not run yet."""

    def collect_schema(self) -> Any: ...


Frame = pd.DataFrame | ArrowStream | LazyFrame


def read_frame(frame: Frame, wanted: Wanted, name: str) -> RawTable:
    if isinstance(frame, pd.DataFrame):
        return _from_pandas(frame, wanted, name)
    from narwhals.dependencies import is_polars_dataframe, is_polars_lazyframe

    if is_polars_dataframe(frame) or is_polars_lazyframe(frame):
        return _from_polars(frame, wanted, name)
    if hasattr(type(frame), "toArrow"):
        return _from_spark(frame, wanted, name)
    if not hasattr(frame, "__arrow_c_stream__"):
        raise InputError(
            f"{name}: pass a DataFrame of pandas or Polars, an Arrow table or stream, a path or a "
            f"URI, not a {type(frame).__module__.partition('.')[0]}.{type(frame).__name__}."
        )
    return _from_stream(frame, wanted, name)


def _from_stream(frame: Any, wanted: Wanted, name: str) -> RawTable:
    try:
        stream = pa.RecordBatchReader.from_stream(frame)
        return read_batches(stream.schema, stream, wanted, name, MemoryMeter(name))
    except (pa.ArrowException, OSError) as error:
        raise _unreadable(name, error) from None


def _from_polars(native: Any, wanted: Wanted, name: str) -> RawTable:
    """Only the wanted columns are computed, and so only they need a type that Arrow has."""
    import narwhals as nw

    try:
        query = nw.from_native(native.lazy())
        headers = query.collect_schema().names()
        chosen = set(choose_headers(headers, wanted, name))
        at = [at for at, header in enumerate(headers) if header in chosen] or [0][: len(headers)]
        frame = query.select(nw.nth(at)).collect()
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the query is the caller's, and may raise anything
        raise _unreadable(name, error) from None
    for header, kind in frame.schema.items():
        if kind in (nw.Object, nw.Int128, nw.UInt128):
            cells = [None if cell is None else str(cell) for cell in frame[header].to_list()]
            frame = frame.with_columns(nw.new_series(header, cells, nw.String, backend="polars"))
    return replace(_from_stream(frame.to_native(), wanted, name), headers=tuple(headers))


def _from_spark(frame: Any, wanted: Wanted, name: str) -> RawTable:
    """Only the wanted columns are computed. Spark's own Arrow stream fails on timestamps."""
    try:
        headers = tuple(frame.columns)
        chosen = choose_headers(headers, wanted, name) or headers[:1]
        table = frame.select([f"`{header.replace('`', '``')}`" for header in chosen]).toArrow()
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the query is the caller's, and may raise anything
        raise _unreadable(name, error) from None
    return replace(_from_stream(table, wanted, name), headers=headers)


def _unreadable(name: str, error: Exception) -> InputError:
    why = " ".join(str(error).split())[:300].rstrip(".")
    return InputError(f"{name}: cannot be read as a table ({why}). Pass a frame that can be.")


def _from_pandas(frame: pd.DataFrame, wanted: Wanted, name: str) -> RawTable:
    columns = [_header(label) for label in frame.columns]
    levels = {str(level): at for at, level in enumerate(frame.index.names) if level}
    index = [level for level in levels if level not in columns]
    position = {header: at for at, header in enumerate(columns)}
    chosen = {
        header: _workable(frame.iloc[:, position[header]], wanted)
        if header in position
        else pd.Series(frame.index.get_level_values(levels[header]))
        for header in choose_headers([*index, *columns], wanted, name)
    }
    whole = pd.DataFrame(chosen, pd.RangeIndex(len(frame)), copy=False)
    return RawTable(whole, Origin(name, len(frame)), (*index, *columns), index_columns=(*index,))


def _workable(column: "pd.Series[Any]", wanted: Wanted) -> "pd.Series[Any]":
    """The column in a type that pandas can index. It holds some Arrow types that it cannot."""
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind in "OV":
        return series_of(arrow_cells(column), keep_vectors=wanted is not None)
    return column.reset_index(drop=True)


def _header(label: object) -> str:
    """A header of several levels, such as `("new", "score")`, is called `new_score`."""
    if not isinstance(label, tuple):
        return str(label)
    named = (str(level).strip() for level in label)
    return "_".join(level for level in named if level and not level.startswith("Unnamed: "))
