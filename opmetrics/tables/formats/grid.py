"""Finds the table in a grid of cells, among its titles, empty rows and totals."""

import re
from array import array
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from opmetrics.errors import InputError
from opmetrics.names import fold
from opmetrics.notation import PLAIN_NUMBER
from opmetrics.tables.limits import CELL_BYTES, OBJECT_BYTES, MemoryMeter
from opmetrics.tables.raw_table import Origin, RawTable, Wanted, choose_headers, column_of

Row = Sequence[Any]

HEAD_ROWS = 100
"""The header must be among this many first rows."""

_TOTALS = re.compile(r"(grand_|sub)?totals?|sum|summe|gesamt|totale|totaal|average|mean")


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def matches(row: Row, wanted: Wanted) -> int:
    """How many of the wanted columns a row names."""
    return len({fold(column) for column in wanted or ()} & {fold(cell) for cell in row if cell})


def find_header(head: Sequence[Row], wanted: Wanted) -> int:
    """The first row that names the most wanted columns, or else the first full one."""
    named = [matches(row, wanted) for row in head]
    if max(named):
        return named.index(max(named))
    filled = [[at for at, cell in enumerate(row) if not is_blank(cell)] for row in head]
    fullest = max(filled, key=len)
    # The first column may have no name: it is then the index that pandas writes.
    needed = {*fullest[1:], *fullest[-1:]}
    at = next(n for n, row in enumerate(filled) if len(row) >= len(needed) and needed <= set(row))
    # So may others. The first full row is then the first of data, and the header is above it.
    is_named_above = at and len(filled[at - 1]) >= max(len(fullest) / 2, 2)
    return at - 1 if is_named_above and _has_number(head[at]) > _has_number(head[at - 1]) else at


def _has_number(row: Row) -> bool:
    cells = (str(cell).strip().replace(",", ".") for cell in row)
    return any(re.fullmatch(PLAIN_NUMBER, cell) for cell in cells)


def header_of(head: Sequence[Row], at: int, name: str) -> tuple[str, ...]:
    """The column names, provided that what is skipped above them is not data."""
    headers = tuple("" if cell is None else str(cell).strip() for cell in head[at])
    if not any(headers):
        raise InputError(
            f"{name}: is empty, at least in its first {HEAD_ROWS} rows. Write a header line and "
            "the rows."
        )
    width = max(sum(map(bool, headers)), 2)
    for row in head[:at]:
        cells = [str(cell).strip() for cell in row if not is_blank(cell)]
        if len(cells) >= width and _has_number(cells):
            raise InputError(
                f"{name}: has a row of data above its header: {', '.join(cells)[:60]}. "
                "Move the header to the top."
            )
    return headers


def refuse_totals(before: Row, last: Row, place: str) -> None:
    """Refuse a last row of totals, which could otherwise be read as one more prediction."""
    at = next((at for at, cell in enumerate(last) if not is_blank(cell)), 0)
    word = fold(last[at])
    if _TOTALS.fullmatch(word.rstrip("_:")) and word not in map(fold, before[at : at + 1]):
        raise InputError(f'{place}: "{last[at]}" looks like a row of totals. Remove it.')


def read_rows(
    headers: tuple[str, ...],
    body: Iterable[tuple[int, Row]],
    wanted: Wanted,
    name: str,
    meter: MemoryMeter,
) -> RawTable:
    """The wanted columns of some numbered rows. Only a row that is blank throughout is skipped."""
    chosen = set(choose_headers(headers, wanted, name))
    columns: dict[int, list[Any]] = {at: [] for at, each in enumerate(headers) if each in chosen}
    lines, row_bytes = array("q"), 16 + len(columns) * (CELL_BYTES + OBJECT_BYTES)
    before: Row = ()
    last: Row = ()
    for line, row in body:
        if all(map(is_blank, row)):
            continue
        meter.add(row_bytes)
        lines.append(line)
        before, last = last, row
        for at, cells in columns.items():
            cells.append(row[at] if at < len(row) else None)
    if lines:
        refuse_totals(before, last, f"{name}, line {lines[-1]}")
    frame = pd.DataFrame(
        {headers[at]: column_of(cells) for at, cells in columns.items()}, pd.RangeIndex(len(lines))
    )
    return RawTable(frame, Origin(name, len(lines), np.array(lines)), tuple(filter(None, headers)))
