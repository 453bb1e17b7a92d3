"""From a raw table to a typed table, gathering every problem on the way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from opmetrics.errors import suggestion
from opmetrics.metrics.arrays import Bools
from opmetrics.names import fold, label_key
from opmetrics.policy import Policy
from opmetrics.tables.columns import Column
from opmetrics.tables.layout import Layout
from opmetrics.tables.parsing.cells import Cells
from opmetrics.tables.parsing.vectors import read_scores
from opmetrics.tables.raw_table import RawTable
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


_NO_LABEL = ("nan", "na", "n/a", "#n/a", "null", "?")


def read_labels(cells: Cells, positive_label: str | None) -> tuple[Bools, str | None]:
    """Which rows are positive, and what the other label is."""
    groups = cells.groups()
    names = list(groups.categories)
    keys = [label_key(name) for name in names]

    def rows_with(wanted: set[str]) -> Bools:
        return np.asarray(np.array([*(key in wanted for key in keys), False])[groups.codes])

    positive = "1" if positive_label is None else label_key(positive_label)
    unknown = set(keys) & set(_NO_LABEL) - {positive}
    if unknown:
        cells.refuse(rows_with(unknown), "is not a label", "Label the row, or remove it.")
    others = set(keys) - {positive} - unknown
    listed = ", ".join(f'"{name}"' for name in names[:8]) + (", ..." if len(names) > 8 else "")
    column = f'{cells.raw_table.origin.name}, column "{cells.header}"'
    if positive_label is None and others - {"0"} and not {"0", "1"} <= set(keys):
        cells.problems.append(
            f"{column}: the labels are {listed}. Set positive_label to the one to alarm on."
        )
    elif positive not in keys and len(others) > 1:
        cells.problems.append(
            f'{column}: no label is "{positive_label}". Set positive_label to one of {listed}.'
        )
    elif len(others) > 1:
        commonest = max(sorted(others), key=lambda key: np.count_nonzero(rows_with({key})))
        negative = "0" if positive_label is None else commonest
        rule = f"is a third label, among {listed}"
        fix = "Map every label to one of two, or list those to alarm on in positive_label."
        cells.refuse(rows_with(others - {negative}), rule, fix)
    return rows_with({positive}), min(others, default=None)


def read_listed_labels(cells: Cells, positive_labels: Sequence[str]) -> tuple[Bools, set[str]]:
    """Which rows have one of the labels, and all labels that occur."""
    groups = cells.groups()
    keys, positive = [*map(label_key, groups.categories)], set(map(label_key, positive_labels))
    unknown = np.isin([*keys, ""], [*set(_NO_LABEL) - positive])[groups.codes]
    cells.refuse(unknown, "is not a label", "Label the row, or remove it.")
    return np.isin([*keys, ""], [*positive])[groups.codes], set(keys)


def absent_labels(table: Table, layout: Layout) -> Iterator[str]:
    """A misspelt entry of `positive_label` would silently make its class a negative one."""
    if not isinstance(listed := layout.policy.positive_label, tuple):
        return
    others = sorted(table.labels - set(map(label_key, listed)))
    for name in (name for name in listed if label_key(name) not in table.labels):
        if len(others) > 1:
            yield (
                f'{table.name}: no label is "{name}". Correct it in positive_label, or remove it. '
                f"The other labels are {', '.join(others[:8])}.{suggestion(name, others)}"
            )


def read_classes(cells: Cells, classes: Sequence[str]) -> NDArray[Any]:
    """Each row's index among the classes, as a boolean where there are two."""
    groups, index = cells.groups(), {label_key(name): k for k, name in enumerate(classes)}
    found = [index.get(label_key(name), -1) for name in groups.categories]
    codes: NDArray[Any] = np.array([*found, 0], dtype=np.int8)[groups.codes]
    fix = f"The policy has costs for {', '.join(classes)}. Add this class, or correct the label."
    cells.refuse(codes < 0, "is a class with no cost", fix)
    return codes > 0 if len(classes) == 2 else codes


def read_split(cells: Cells) -> Bools:
    """Which rows are test rows."""
    groups = cells.groups()
    words = np.array([*map(fold, groups.categories), ""])
    cells.refuse(
        (~np.isin(words, ["calibration", "test", ""]))[groups.codes],
        'is neither "calibration" nor "test"',
        "Rename it, and keep the rows that a model was trained on out of this table.",
    )
    is_test: Bools = (words == "test")[groups.codes]
    return is_test
