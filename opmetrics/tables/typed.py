"""From a sheet to a typed table, gathering every problem on the way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from opmetrics.metrics.costs import ERROR_AND_CORRECT
from opmetrics.policy import Policy
from opmetrics.tables.cells import Cells
from opmetrics.tables.columns import NUMBER, Column
from opmetrics.tables.labels import read_labels, read_split
from opmetrics.tables.sheet import Sheet
from opmetrics.tables.table import Table


@dataclass(frozen=True)
class Typed:
    """A table that may be used only if there are no problems."""

    table: Table
    problems: list[str]
    faulty: set[str]
    """The keys of the columns that the problems are in."""


def type_sheet(sheet: Sheet, columns: Sequence[Column], policy: Policy) -> Typed:
    """Type every column that the sheet has, and name those that it lacks."""
    problems, cells, frame = [], {}, {}
    negative_labels: set[str] = set()
    if not sheet.origin.rows:
        problems.append(f"{sheet.origin.name}: has no rows. Write the predictions to it.")
    for column in columns:
        if (header := column.header_in(sheet)) is not None:
            cells[column.key] = Cells(sheet, header)
            frame[column.key] = _read(cells[column.key], column, policy, negative_labels)
        elif column.required and not (column.key == "split" and sheet.split):
            problems.append(column.missing_from(sheet))
    if sheet.split:
        given = np.full(sheet.origin.rows, sheet.split == "test")
        if "split" in cells and not cells["split"].problems:
            rule = f"is in the policy's {sheet.split} table"
            cells["split"].refuse(frame["split"] != given, rule, "Move the row, or its label.")
        frame["split"] = given
    if policy.kind != "regression":
        _check_costs(frame, cells, policy)
    known = {column.key: column for column in columns} | {
        "split": Column("split", policy.columns.split or "split", "split", "columns.split")
    }
    table = Table(
        pd.DataFrame(frame, copy=False),
        {key: known[key] for key in frame},
        (sheet.origin,),
        frozenset(negative_labels),
        zoned="time" in cells and cells["time"].names_zone,
    )
    problems += [problem for column in cells.values() for problem in column.problems]
    return Typed(table, problems, {key for key, column in cells.items() if column.problems})


def _read(cells: Cells, column: Column, policy: Policy, negative_labels: set[str]) -> Any:
    match column.role:
        case "id":
            return cells.ids()
        case "group":
            return cells.groups()
        case "time":
            return cells.times()
        case "split":
            return read_split(cells)
        case "label":
            positive, negative = read_labels(cells, policy.positive_label)
            negative_labels.update([] if negative is None else [negative])
            return positive
    numbers = cells.numbers()
    if column.role == "amount":
        cells.refuse(numbers < 0, "is negative", f"Give {column.setting} as 0 or more.")
    if column.role == "score" and policy.score_type == "probability":
        cells.refuse(
            (numbers < 0) | (numbers > 1),
            "is not a probability",
            "If these are logits, set score_type: logit; if they only rank, score_type: score.",
        )
    return numbers


def _check_costs(frame: dict[str, Any], cells: dict[str, Cells], policy: Policy) -> None:
    """Refuse rows on which an error would pay. A row's error may be free, but not every row's."""
    for error, correct, key in _priced_per_row(policy):
        costs = [getattr(policy.costs, cell) for cell in (error, correct)]
        wrong, right = (frame.get(NUMBER + c) if isinstance(c, str) else c for c in costs)
        if wrong is None or right is None:
            continue
        negative = np.broadcast_to(wrong < 0, len(frame[key]))
        cells[key].refuse(negative, "is negative", "Give costs as positive amounts.")
        cells[key].refuse(
            (wrong < right) & ~negative,
            f"makes {error} cheaper than {correct}",
            "An error must cost at least as much as the right decision.",
        )


def _priced_per_row(policy: Policy) -> Iterator[tuple[str, str, str]]:
    for error, correct in ERROR_AND_CORRECT:
        costs = (getattr(policy.costs, cell) for cell in (error, correct))
        if names := [cost for cost in costs if isinstance(cost, str)]:
            yield error, correct, NUMBER + names[0]
