"""From a raw table to a typed table, gathering every problem on the way."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from opmetrics.names import label_key
from opmetrics.policy import Policy
from opmetrics.tables.columns import Column
from opmetrics.tables.io.raw_table import RawTable
from opmetrics.tables.layout import Layout
from opmetrics.tables.parsing.cells import Cells
from opmetrics.tables.parsing.labels import (
    read_classes,
    read_labels,
    read_listed_labels,
    read_split,
)
from opmetrics.tables.parsing.vectors import read_scores
from opmetrics.tables.table import Table


@dataclass(frozen=True)
class TypedTable:
    """A table that may be used only if there are no problems."""

    table: Table
    problems: list[str]
    faulty: set[str]
    """The keys of the columns that the problems are in."""


@dataclass
class _SeenLabels:
    negative: set[str] = field(default_factory=set)
    every: set[str] = field(default_factory=set)
    classes: set[str] = field(default_factory=set)
    """Those that the policy prices, which are known even if the labels arrive apart."""


def type_table(raw_table: RawTable, columns: Sequence[Column], layout: Layout) -> TypedTable:
    """Type every column that the raw table has, and name those that it lacks."""
    policy = layout.policy
    problems, cells, frame = [], {}, {}
    has_classes = layout.roles().get("label") == "class"
    seen = _SeenLabels(classes=set(map(label_key, policy.classes if has_classes else ())))
    if not raw_table.origin.rows:
        problems.append(f"{raw_table.origin.name}: has no rows. Write the predictions to it.")
    for column in columns:
        if (header := column.header_in(raw_table)) is not None:
            cells[column.key] = Cells(raw_table, header)
            frame[column.key] = _read(cells[column.key], column, policy, seen)
        elif column.required and not (column.key == "split" and raw_table.split):
            problems.append(column.missing_from(raw_table))
    if raw_table.split:
        given = np.full(raw_table.origin.rows, raw_table.split == "test")
        if "split" in cells and not cells["split"].problems:
            rule = f"is in the policy's {raw_table.split} table"
            cells["split"].refuse(frame["split"] != given, rule, "Move the row, or its label.")
        frame["split"] = given
    layout.check_cells(frame, cells)
    known = {column.key: column for column in columns} | {
        "split": Column("split", policy.columns.split or "split", "split", "columns.split")
    }
    table = Table(
        pd.DataFrame(frame, copy=False),
        {key: known[key] for key in frame if key in known},
        (raw_table.origin,),
        frozenset(seen.negative),
        labels=frozenset(seen.every),
        zoned="time" in cells and cells["time"].names_zone,
    )
    problems += [problem for column in cells.values() for problem in column.problems]
    return TypedTable(table, problems, {key for key, column in cells.items() if column.problems})


def _read(cells: Cells, column: Column, policy: Policy, seen: _SeenLabels) -> Any:
    match column.role:
        case "id":
            return cells.ids()
        case "group":
            return cells.groups()
        case "time":
            return cells.times()
        case "split":
            return read_split(cells)
        case "class":
            return read_classes(cells, policy.classes)
        case "label":
            if isinstance(policy.positive_label, tuple):
                positive, seen.every = read_listed_labels(cells, policy.positive_label)
                return positive
            positive, negative = read_labels(cells, policy.positive_label)
            seen.negative.update([] if negative is None else [negative])
            return positive
    if column.role == "score":
        labels = seen.negative | seen.every | seen.classes
        numbers = read_scores(cells, policy, labels, may_be_empty=column.may_be_empty)
    else:
        numbers = cells.numbers(may_be_empty=column.may_be_empty)
    if column.role == "amount":
        cells.refuse(numbers < 0, "is negative", f"Give {column.setting} as 0 or more.")
    if column.role == "chance":
        cells.refuse(
            (numbers <= 0) | (numbers > 1),
            "is not above 0 and at most 1",
            "Give the chance that the row had of being picked for a label, such as 0.02.",
        )
    if column.role == "score" and policy.score_type == "probability":
        cells.refuse(
            (numbers < 0) | (numbers > 1),
            "is not a probability",
            "If these are logits, set score_type: logit; if they only rank, score_type: score.",
        )
    return numbers
