"""JSON Lines, and the one array of objects that often stands in for it."""

import io
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from opmetrics.errors import InputError
from opmetrics.tables.io.raw_table import Origin, RawTable, Wanted, choose_headers, column_of


def read_json(text: bytes, wanted: Wanted, name: str) -> RawTable:
    """Each object is a row. A key that one lacks is an empty cell."""
    is_array = text[:1000].lstrip().startswith(b"[")
    records = enumerate(_parse(text, name, 1), start=1) if is_array else _lines(text, name)
    headers: dict[str, None] = {}
    columns: dict[str, list[Any]] = {}
    lines: list[int] = []
    for line, record in records:
        if not isinstance(record, dict):
            place = f"{name}, {'row' if is_array else 'line'} {line}"
            raise InputError(f"{place}: is not a JSON object. Write one object for each row.")
        if not record.keys() <= headers.keys():
            headers |= dict.fromkeys(record)
            for header in choose_headers(headers, wanted, name):
                columns.setdefault(header, [None] * len(lines))
        for header, cells in columns.items():
            cell = record.get(header)
            cells.append(json.dumps(cell) if isinstance(cell, list | dict) else cell)
        lines.append(line)
    if not lines:
        raise InputError(f"{name}: is empty. Write one object for each row.")
    frame = pd.DataFrame(
        {header: column_of(cells) for header, cells in columns.items()}, pd.RangeIndex(len(lines))
    )
    origin = Origin(name, len(lines), None if is_array else np.array(lines))
    return RawTable(frame, origin, tuple(headers))


def _lines(text: bytes, name: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(io.BytesIO(text), start=1):
        if line := line.strip():
            yield number, _parse(line, name, number)


def _parse(text: bytes, name: str, line: int) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1
        raise InputError(
            f"{name}, line {line}: is not JSON ({getattr(error, 'msg', error)}). Write one whole "
            "object on each line; if the file was cut short, write it again."
        ) from None
