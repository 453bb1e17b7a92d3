"""The stated limits of a table, each far above what a table of predictions needs."""

from opmetrics.errors import InputError

MAX_LINE_BYTES = 10_000_000
"""Of a line of text, and of a quoted cell that spans several."""
MAX_CELL_CHARACTERS = 10_000
"""Of an id, a label, a group or a time."""
MAX_COLUMNS = 100_000
MAX_LATE_KEYS = 1_000
"""Of the JSON keys that are read, how many the first row may lack."""
MAX_SHEET_ROWS = 1_048_576
MAX_SHEET_CELLS = 100_000_000
"""A sheet's rows times its columns, up to the last that has a name."""
MAX_WORKBOOK_BYTES = 1_000_000_000
"""Unpacked."""


def require_short_lines(text: bytes, name: str) -> None:
    start = 0
    while len(text) - start > MAX_LINE_BYTES:
        if (end := text.rfind(b"\n", start, start + MAX_LINE_BYTES + 1)) < 0:
            line = text.count(b"\n", 0, start) + 1
            raise InputError(
                f"{name}, line {line}: a line has at most {MAX_LINE_BYTES:,} bytes. Write one row "
                "on each line, or store the table as Parquet."
            )
        start = end + 1


def require_few_columns(count: int, name: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"{name}: a row has at most {MAX_COLUMNS:,} cells, and one has {count:,}. Write one "
            "row on each line, or store the table as Parquet."
        )
