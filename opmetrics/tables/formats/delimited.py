"""CSV and TSV. Arrow reads a tidy file; anything else is read a row at a time, and strictly."""

import importlib.util
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from opmetrics.errors import InputError
from opmetrics.tables.formats import grid
from opmetrics.tables.limits import (
    CELL_BYTES,
    MAX_COLUMNS,
    MAX_LINE_BYTES,
    MemoryMeter,
    require_few_columns,
    require_short_lines,
)
from opmetrics.tables.raw_table import Origin, RawTable, Wanted, choose_headers

_DELIMITERS = ",;\t|"
_HEAD_BYTES = 1 << 20


def _own_csv() -> Any:
    """A copy of Python's CSV parser, whose limit on a cell can be raised for us alone."""
    spec = importlib.util.find_spec("_csv")
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(MAX_LINE_BYTES)
    return module


csv = _own_csv()


def read_delimited(text: bytes, wanted: Wanted, name: str, meter: MemoryMeter) -> RawTable:
    """Read UTF-8 with Unix line ends. Every cell stays text."""
    require_short_lines(text, name)
    delimiter, head = _dialect(text, wanted, name)
    at = grid.find_header(head, wanted)
    headers = grid.header_of(head, at, name)
    is_first_line = at == 0 and not any("\n" in cell for cell in head[0])
    raw_table = _read_tidy(text, delimiter, headers, wanted, name, meter) if is_first_line else None
    if raw_table is None:
        rows = _of_one_width(islice(_rows(text, delimiter, name), at + 1, None), headers, name)
        raw_table = grid.read_rows(headers, rows, wanted, name, meter)
    return replace(raw_table, delimiter=delimiter)


def _dialect(text: bytes, wanted: Wanted, name: str) -> tuple[str, list[list[str]]]:
    """The delimiter that gives the best header, and the first rows as it splits them."""
    start = text[: text.find(b"\n", _HEAD_BYTES) + 1 or None].decode()
    declared = re.match(r'"?sep=([^" \n])"?\n', start)
    found, widths = [], []
    for delimiter in declared[1] if declared else _DELIMITERS:
        head: list[list[str]] = []
        with suppress(csv.Error):  # it is reported when the rows are read
            reader = csv.reader(io.StringIO(start), delimiter=delimiter, skipinitialspace=True)
            head.extend(islice(reader, grid.HEAD_ROWS))
        head = head or [[]]
        if (width := max(map(len, head))) > MAX_COLUMNS:
            widths.append(width)
            continue
        at = grid.find_header(head, wanted)
        names = [cell for cell in head[at] if re.search(r"[^\W\d]", cell)]
        found.append(((grid.matches(head[at], wanted), len(names), -at), delimiter, head))
    best = max(found, key=lambda entry: entry[0], default=None)
    if widths and (best is None or best[0][:2] < (0, 2)):  # else they are inside one long cell
        require_few_columns(max(widths), name)
    assert best is not None
    return best[1:]


def _read_tidy(
    text: bytes,
    delimiter: str,
    headers: tuple[str, ...],
    wanted: Wanted,
    name: str,
    meter: MemoryMeter,
) -> RawTable | None:
    """Read with Arrow if each line is one whole row, and otherwise return None.

    The lines are counted because Arrow silently merges the rows that follow an unclosed quote.
    """
    chosen = choose_headers(headers, wanted, name)
    end = text[text.rfind(b"\n", 0, max(len(text) - _HEAD_BYTES, 0)) + 1 :].decode()
    last_lines = end.rstrip("\n").rsplit("\n", 2)[-2:]
    if not chosen or last_lines[-1].count('"') % 2 or f'{delimiter} "'.encode() in text:
        return None
    rows = text.count(b"\n") - (len(end) - len(end.rstrip("\n")))
    meter.add(needed := rows * len(chosen) * (CELL_BYTES + 16))  # as text, and as numbers
    table = _read_with_arrow(text, delimiter, headers, chosen)
    if table is None or table.num_rows != rows or not any(map(_is_filled, table.columns)):
        meter.add(-needed)
        return None
    before, last = (line.replace('"', "").split(delimiter) for line in ["", *last_lines][-2:])
    grid.refuse_totals(before, last, f"{name}, line {rows + 1}")
    origin = Origin(name, rows, range(2, rows + 2))
    return RawTable(table.to_pandas(), origin, tuple(filter(None, headers)))


def _is_filled(column: pa.ChunkedArray) -> bool:
    return bool(pc.all(pc.not_equal(pc.utf8_trim_whitespace(column), "")).as_py())


def _read_with_arrow(
    text: bytes, delimiter: str, headers: tuple[str, ...], chosen: list[str]
) -> pa.Table | None:
    names = [str(at) for at in range(len(headers))]
    name_of = dict(zip(headers, names, strict=True))
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(column_names=names, skip_rows=1),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                include_columns=[name_of[header] for header in chosen],
                column_types=dict.fromkeys(names, pa.large_string()),
            ),
        ).rename_columns(chosen)
    except ValueError:  # a row that does not fit, or a delimiter that is not ASCII
        return None


def _rows(text: bytes, delimiter: str, name: str) -> Iterator[tuple[int, list[str]]]:
    lines = io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        why = (
            f"a cell has at most {MAX_LINE_BYTES:,} characters" if "limit" in str(error) else error
        )
        raise InputError(
            f"{name}, line {line}: a quote is not closed where its cell ends ({why}). If the "
            'file was cut short, write it again; a quote inside a cell is written "".'
        ) from None


def _of_one_width(
    rows: Iterator[tuple[int, list[str]]], headers: tuple[str, ...], name: str
) -> Iterator[tuple[int, list[str]]]:
    """Refuse a row whose cells may have shifted.

    Rows may differ in width from the header only if all do so alike, by empty trailing cells.
    """
    named = max(at for at, header in enumerate(headers) if header) + 1
    width = None
    for line, row in rows:
        if all(map(grid.is_blank, row)):
            continue
        if width is None:
            fits = len(row) >= named and all(map(grid.is_blank, row[len(headers) :]))
            width = len(row) if fits else len(headers)
        if len(row) != width:
            fix = (
                "If the file was cut short, write it again; if this is a note, remove it."
                if len(row) < width
                else "Put quotes around a cell that holds the delimiter, as a decimal comma may."
            )
            raise InputError(
                f"{name}, line {line}: the table has {width} cells a row, but this has {len(row)}: "
                f'"{", ".join(row)[:60]}". {fix}'
            )
        yield line, row
