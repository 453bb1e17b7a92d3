"""Excel workbooks."""

import io
import re
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any

from opmetrics.errors import InputError, suggestion
from opmetrics.names import fold
from opmetrics.tables.io.formats import grid
from opmetrics.tables.io.raw_table import RawTable, Wanted


def read_workbook(content: bytes, wanted: Wanted, name: str, title: str | None) -> RawTable:
    """The sheet called `title`, or else the only one that has the most wanted columns."""
    import openpyxl

    try:
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        with closing(book):
            sheets = {sheet.title: sheet for sheet in book.worksheets}
            heads = {key: _head(sheet) for key, sheet in sheets.items()}
            title = _named(title, heads, name) if title else _likeliest(heads, wanted, name)
            name = f"{name}#{title}" if len(sheets) > 1 else name
            at = grid.find_header(heads[title], wanted)
            body = islice(enumerate(_rows(sheets[title]), start=1), at + 1, None)
            return grid.raw_table_of(grid.header_of(heads[title], at, name), body, wanted, name)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # damage shows as zip, XML, key and value errors alike
        raise InputError(f"{name}: is not a whole workbook ({error}). Save it again.") from None


def _head(sheet: Any) -> list[grid.Row]:
    return [*islice(_rows(sheet), grid.HEAD_ROWS)] or [[]]


def _rows(sheet: Any) -> Iterator[grid.Row]:
    sheet.reset_dimensions()  # some programs record too few rows, and the rest would be skipped
    for row in sheet.iter_rows():
        yield [_shown(cell) for cell in row]


def _shown(cell: Any) -> Any:
    """A cell's value, with the leading zeros that its format gives an id."""
    if type(cell.value) is int and re.fullmatch("00+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return cell.value


def _named(title: str, heads: dict[str, list[grid.Row]], name: str) -> str:
    for other in heads:
        if fold(other) == fold(title):
            return other
    raise InputError(
        f'{name}: has no sheet "{title}". Name one of: {", ".join(heads)}.'
        f"{suggestion(title, heads)}"
    )


def _likeliest(heads: dict[str, list[grid.Row]], wanted: Wanted, name: str) -> str:
    def fitness(head: list[grid.Row]) -> tuple[int, int]:
        widths = [sum(not grid.is_blank(cell) for cell in row) for row in head]
        is_table = sum(width > 1 for width in widths) > 1
        return max(grid.matches(row, wanted) for row in head), is_table + any(widths)

    best = max(map(fitness, heads.values()))
    first, *others = (title for title, head in heads.items() if fitness(head) == best)
    if others:
        raise InputError(
            f"{name}: the sheets {', '.join([first, *others])} could each be the table. "
            f"Name one, as in {name}#{first}"
        )
    return first
