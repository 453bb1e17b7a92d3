"""Reading a file or a DataFrame into a sheet."""

import csv
import io
import os
from collections.abc import Collection
from typing import IO

import fsspec
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from opmetrics.errors import InputError, ServiceError, redact
from opmetrics.tables.sheet import Origin, Sheet, fold

Source = pd.DataFrame | str | os.PathLike[str]


def read_sheets(source: Source, wanted: Collection[str] | None, name: str) -> list[Sheet]:
    """Read the `wanted` columns (None: all) that the source has. `name` is for a DataFrame."""
    if isinstance(source, pd.DataFrame):
        return [_from_frame(source, wanted, name)]
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"{name}: pass a DataFrame, a path or a URI, not {type(source).__name__}.")
    uri = os.fspath(source)
    name = redact(uri)
    try:
        with fsspec.open(uri, "rb", expand=False) as file:
            is_parquet = file.read(4) == b"PAR1" or uri.endswith(".parquet")
            file.seek(0)
            return [(_read_parquet if is_parquet else _read_csv)(file, wanted, name)]
    except (FileNotFoundError, IsADirectoryError):
        raise InputError(f"{name}: no such file. Check the path, or write the file.") from None
    except (pa.ArrowInvalid, UnicodeDecodeError) as error:
        raise InputError(f"{name}: not a whole CSV or Parquet file ({error}).") from None
    except OSError as error:
        raise ServiceError(f"Storage failed while reading {name}: {error}") from None


def _chosen(headers: Collection[str], wanted: Collection[str] | None, name: str) -> list[str]:
    folded = None if wanted is None else {fold(column) for column in wanted}
    chosen = [header for header in headers if folded is None or fold(header) in folded]
    if repeated := [header for header in chosen if chosen.count(header) > 1]:
        raise InputError(f'{name}: two columns are called "{repeated[0]}". Rename one.')
    return chosen


def _from_frame(frame: pd.DataFrame, wanted: Collection[str] | None, name: str) -> Sheet:
    levels = [level for level in frame.index.names if level and level not in frame.columns]
    frame = (frame.reset_index(levels) if levels else frame).rename(columns=str)
    chosen = frame[_chosen(frame.columns, wanted, name)].reset_index(drop=True)
    return Sheet(chosen, Origin(name, len(frame)), tuple(frame.columns))


def _read_parquet(file: IO[bytes], wanted: Collection[str] | None, name: str) -> Sheet:
    parquet = pyarrow.parquet.ParquetFile(file)
    headers = tuple(parquet.schema_arrow.names)
    table = parquet.read(_chosen(headers, wanted, name))
    frame = table.to_pandas(ignore_metadata=True, split_blocks=True)
    return Sheet(frame, Origin(name, parquet.metadata.num_rows), headers)


def _read_csv(file: IO[bytes], wanted: Collection[str] | None, name: str) -> Sheet:
    raw = file.read()
    header = raw.partition(b"\n")[0].decode("utf-8-sig")
    if not header.strip():
        raise InputError(f"{name}: is empty. Write a header line and the rows.")
    delimiter = max(",;\t", key=header.count)
    headers = tuple(next(csv.reader([header], delimiter=delimiter)))
    table = pyarrow.csv.read_csv(
        io.BytesIO(raw),
        parse_options=pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
        convert_options=pyarrow.csv.ConvertOptions(
            include_columns=_chosen(headers, wanted, name),
            column_types=dict.fromkeys(headers, pa.string()),
        ),
    )
    origin = Origin(name, table.num_rows, first_line=2)
    return Sheet(table.to_pandas(), origin, headers, decimal_comma=delimiter == ";")
