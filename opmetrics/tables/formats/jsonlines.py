"""JSON Lines, and the one array of objects that often stands in for it."""

import io
import json
import re
from array import array
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from opmetrics.errors import InputError
from opmetrics.names import fold
from opmetrics.tables.limits import (
    CELL_BYTES,
    MAX_LATE_KEYS,
    OBJECT_BYTES,
    MemoryMeter,
    require_short_lines,
)
from opmetrics.tables.raw_table import Origin, RawTable, Wanted, column_of

_OPENING = re.compile(r"\s*\[\s*(\]\s*)?")
_AFTER_ITEM = re.compile(r"\s*(?:,|(\]))\s*")


def read_json(text: bytes, wanted: Wanted, name: str, meter: MemoryMeter) -> RawTable:
    """Each object is a row. A key that one lacks is an empty cell."""
    is_array = re.match(rb"\s*\[", text) is not None
    records = enumerate(_items(text.decode(), name), start=1) if is_array else _lines(text, name)
    folded = None if wanted is None else set(map(fold, wanted))
    headers: dict[str, None] = {}
    columns: dict[str, list[Any]] = {}
    lines, late = array("q"), 0
    for line, record in records:
        if not isinstance(record, dict):
            place = f"{name}, {'row' if is_array else 'line'} {line}"
            raise InputError(f"{place}: is not a JSON object. Write one object for each row.")
        for key in () if record.keys() <= headers.keys() else record:
            if key not in headers and key.strip() and (folded is None or fold(key) in folded):
                if (late := late + bool(lines)) > MAX_LATE_KEYS:
                    raise InputError(
                        f"{name}: at most {MAX_LATE_KEYS:,} keys may be missing from the first "
                        "row. Give every row the same keys."
                    )
                meter.add(len(lines) * CELL_BYTES)
                columns[key] = [None] * len(lines)
            headers[key] = None
        meter.add(len(columns) * (CELL_BYTES + OBJECT_BYTES // 2))  # most are numbers
        for header, cells in columns.items():
            cell = record.get(header)
            cells.append(json.dumps(cell) if isinstance(cell, list | dict) else cell)
        lines.append(line)
    frame = pd.DataFrame(
        {_printable(header): column_of(cells) for header, cells in columns.items()},
        pd.RangeIndex(len(lines)),
    )
    origin = Origin(name, len(lines), None if is_array else np.array(lines))
    return RawTable(frame, origin, tuple(map(_printable, headers)))


def _printable(key: str) -> str:
    """JSON can spell half of a character, which is not text."""
    return key.encode(errors="backslashreplace").decode()


def _lines(text: bytes, name: str) -> Iterator[tuple[int, Any]]:
    require_short_lines(text, name)
    for number, line in enumerate(io.BytesIO(text), start=1):
        try:
            if line := line.strip():
                yield number, json.loads(line)
        except (ValueError, RecursionError) as error:
            raise _not_json(error, name, number) from None


def _items(text: str, name: str) -> Iterator[Any]:
    """The items of an array, one at a time, since all at once take many times its size."""
    mark, decoder = _OPENING.match(text), json.JSONDecoder()
    assert mark is not None
    try:
        while not mark[1]:
            item, end = decoder.raw_decode(text, mark.end())
            if (mark := _AFTER_ITEM.match(text, end)) is None:
                raise json.JSONDecodeError("Expecting ',' delimiter", text, end)
            yield item
        if mark.end() < len(text):
            raise json.JSONDecodeError("Extra data", text, mark.end())
    except (ValueError, RecursionError) as error:
        raise _not_json(error, name, getattr(error, "lineno", 1)) from None


def _not_json(error: Exception, name: str, line: int) -> InputError:
    return InputError(
        f"{name}, line {line}: is not JSON ({getattr(error, 'msg', error)}). Write one whole "
        "object on each line; if the file was cut short, write it again."
    )
