"""Excel workbooks."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import IO, Any

from opmetrics.errors import InputError, suggestion
from opmetrics.names import fold
from opmetrics.tables.formats import grid
from opmetrics.tables.limits import MAX_SHEET_CELLS, MAX_SHEET_ROWS, MAX_WORKBOOK_BYTES, MemoryMeter
from opmetrics.tables.raw_table import RawTable, Wanted

_EMPTY_CELLS = re.compile(rb'<c r="\w+"[^>/]*+(?:/>|></c>)(?:<c r="\w+"[^>/]*+(?:/>|></c>))*+')
_EMPTY_ROWS = re.compile(rb'<row r="\d+"[^>/]*+(?:/>|></row>)')
_UNPLACED = re.compile(rb"<(?:c|row)(?! r=)[ >/]")
"""A cell or a row that does not say where it is, and so counts on those before it."""
_TRIM = "Delete the rows and columns beyond the table, or save it as CSV."


def is_workbook(content: bytes) -> bool:
    return content.startswith(b"PK\x03\x04") and b"xl/workbook." in content


def read_workbook(
    content: bytes, wanted: Wanted, name: str, title: str | None, meter: MemoryMeter
) -> RawTable:
    """The sheet called `title`, or else the only one that has the most wanted columns."""
    import openpyxl

    try:
        file = _without_empty_cells(content, name, meter)
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
            sheets = {sheet.title: sheet for sheet in book.worksheets}
            heads = {key: _head(sheet, name) for key, sheet in sheets.items()}
            title = _named(title, heads, name) if title else _likeliest(heads, wanted, name)
            name = f"{name}#{title}" if len(sheets) > 1 else name
            at = grid.find_header(heads[title], wanted)
            headers = grid.header_of(heads[title], at, name)
            width = max(at for at, header in enumerate(headers) if header) + 1
            body = islice(enumerate(_rows(sheets[title], name, width), start=1), at + 1, None)
            return grid.read_rows(headers, body, wanted, name, meter)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # damage shows as zip, XML, key and value errors alike
        raise InputError(f"{name}: is not a whole workbook ({error}). Save it again.") from None


def _without_empty_cells(content: bytes, name: str, meter: MemoryMeter) -> io.BytesIO:
    """The workbook, less the cells that have only a format. openpyxl is slow over each of those."""
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as book, zipfile.ZipFile(copy, "w") as lean:
        if sum(member.file_size for member in book.infolist()) > MAX_WORKBOOK_BYTES:
            raise InputError(
                f"{name}: a workbook has at most {MAX_WORKBOOK_BYTES // 10**6:,} MB when it is "
                f"unpacked. {_TRIM}"
            )
        for member in book.namelist():
            with book.open(member) as source, lean.open(member, "w") as target:
                is_sheet = re.fullmatch(r"xl/worksheets/[^/]+\.xml", member)
                for piece in _pieces(source, b"</row>" if is_sheet else b""):
                    if is_sheet and not _UNPLACED.search(piece):
                        piece = _EMPTY_ROWS.sub(b"", _EMPTY_CELLS.sub(b"", piece))
                    meter.add(len(piece) * (8 if "sharedStrings" in member else 2))
                    target.write(piece)
    return copy


def _pieces(source: IO[bytes], end: bytes) -> Iterator[bytes]:
    """A few megabytes at a time. All but the last piece close with `end`."""
    pending: list[bytes] = []
    while chunk := source.read(1 << 22):
        if (at := chunk.rfind(end)) >= 0:
            yield b"".join([*pending, chunk[: at + len(end)]])
            pending, chunk = [], chunk[at + len(end) :]
        pending.append(chunk)
    yield b"".join(pending)


def _head(sheet: Any, name: str) -> list[grid.Row]:
    return [*islice(_rows(sheet, name), grid.HEAD_ROWS)] or [[]]


def _rows(sheet: Any, name: str, width: int | None = None) -> Iterator[grid.Row]:
    from openpyxl.cell.read_only import EMPTY_CELL

    sheet.reset_dimensions()  # some programs record too few rows, and the rest would be skipped
    most, last = min(MAX_SHEET_ROWS, MAX_SHEET_CELLS // (width or 1)), None
    for number, row in enumerate(sheet.iter_rows(max_col=width), start=1):
        if number > most:
            raise InputError(
                f"{name}: a sheet has at most {MAX_SHEET_ROWS:,} rows and {MAX_SHEET_CELLS:,} "
                f"cells. {_TRIM}"
            )
        # openpyxl gives one and the same object for each row that is not stored.
        yield () if row is last else [None if c is EMPTY_CELL else _shown(c) for c in row]
        last = row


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
