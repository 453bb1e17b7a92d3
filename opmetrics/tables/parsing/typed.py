"""Turns raw tables into typed tables, applies the built-in contract, and gathers every problem."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from opmetrics.errors import InputError, suggestion
from opmetrics.names import confused_labels, fold, label_key
from opmetrics.policy.base import listed
from opmetrics.tables.checks import contract
from opmetrics.tables.checks.contract import CONTRACT, Check, positive_keys, rows_among
from opmetrics.tables.checks.expectations import ExpectationResult
from opmetrics.tables.columns import Column
from opmetrics.tables.layout import Layout
from opmetrics.tables.parsing.cells import Cells
from opmetrics.tables.parsing.row_ids import parse_ids
from opmetrics.tables.parsing.vectors import read_scores
from opmetrics.tables.raw_table import RawTable
from opmetrics.tables.table import Table, concatenate

MAX_PROBLEMS = 30
"""How many problems are listed at most, since many files may share one fault."""


@dataclass(frozen=True)
class TypedTable:
    """One file's table, which may be used only if there are no problems."""

    table: Table
    problems: list[str]
    faulty: set[str]
    """The keys of the columns that the problems are in."""


@dataclass(frozen=True)
class TypedFiles:
    """The files of one table, with what Great Expectations found in them."""

    parts: list[TypedTable]
    results: list[ExpectationResult]

    @property
    def problems(self) -> list[str]:
        """The bad cells, and then the expectations of the contract that failed."""
        problems = [problem for part in self.parts for problem in part.problems]
        if (more := len(problems) - MAX_PROBLEMS) > 0:
            problems[MAX_PROBLEMS:] = [f"And {more:,} more."]
        if failed := [result for result in self.results if not result.success]:
            named = "; ".join(dict.fromkeys(result.summary for result in failed))
            problems.append(f"{failed[0].table} fails {CONTRACT} in Great Expectations: {named}.")
        return problems

    def whole(self) -> Table:
        """All the files as one table. Raises `InputError` if there is any problem."""
        if problems := self.problems:
            raise InputError(*problems)
        table = concatenate([part.table for part in self.parts])
        return replace(table, validation=tuple(map(asdict, self.results)))


def type_files(
    raw_tables: Sequence[RawTable],
    columns: Sequence[Column],
    layout: Layout,
    *,
    expectations: bool,
    may_wait: bool = False,
) -> TypedFiles:
    """Type every column that each file has, and name the columns that it lacks.

    With `expectations`, Great Expectations applies the contract too, in the background if it
    `may_wait`.
    """
    files = [_File(raw_table, columns, layout) for raw_table in raw_tables]
    checks = [(file.raw_table, file.checks) for file in files]
    results = contract.apply_contract(checks, expectations=expectations, may_wait=may_wait)
    return TypedFiles([file.finish() for file in files], results)


def type_table(raw_table: RawTable, columns: Sequence[Column], layout: Layout) -> TypedTable:
    """`type_files` for one file, without Great Expectations."""
    return type_files([raw_table], columns, layout, expectations=False).parts[0]


def absent_labels(table: Table, layout: Layout) -> Iterator[str]:
    """A problem for each entry of `positive_label` that looks misspelt, as no row has it."""
    if not isinstance(named := layout.policy.positive_label, tuple):
        return
    found = set(map(label_key, table.labels))
    others = sorted(found - set(map(label_key, named)))
    for name in (name for name in named if label_key(name) not in found):
        if len(others) > 1:
            yield (
                f'{table.name}: no label is "{name}". Correct it in positive_label, or remove it. '
                f"The other labels are {', '.join(others[:8])}.{suggestion(name, others)}"
            )


def ambiguous_labels(table: Table, layout: Layout) -> Iterator[str]:
    """A problem for each class or positive label that stands for two codes, such as 01 and 1."""
    policy = layout.policy
    named = policy.classes if layout.roles().get("label") == "class" else policy.positive_label
    for one, other in confused_labels(table.labels, listed(named) or ()):
        yield (
            f'{table.name}, column "{table.columns["label"].name}": "{one}" and "{other}" are the '
            "same number, and would count as one label. If they are one, spell them alike in the "
            "table and the policy. If they are two, put a letter in front of each."
        )


class _File:
    """One file whose cells are parsed. Apply its `checks`, and then call `finish`."""

    def __init__(self, raw_table: RawTable, columns: Sequence[Column], layout: Layout) -> None:
        self.raw_table, self._columns, self._layout = raw_table, columns, layout
        self.checks: list[Check] = []
        self._problems: list[str] = []
        self._cells: dict[str, Cells] = {}
        self._values: dict[str, Any] = {}
        self._labels: frozenset[str] = frozenset()
        self._spellings: frozenset[str] = frozenset()
        if not raw_table.origin.rows:
            self._problems.append(
                f"{raw_table.origin.name}: has no rows. Write the predictions to it."
            )
        for column in columns:
            if not (lacking := [p for p in column.parts if p.header_in(raw_table) is None]):
                header = column.parts[0].required_in(raw_table)
                cells = self._cells[column.key] = Cells(raw_table, header)
                self._values[column.key] = self._parse(cells, column)
            elif column.required and not (column.key == "split" and raw_table.split):
                self._problems += [part.missing_from(raw_table) for part in lacking]

    def _parse(self, cells: Cells, column: Column) -> Any:
        match column.role:
            case "id":
                return parse_ids(self.raw_table, column, cells.problems)
            case "group":
                return cells.groups()
            case "time":
                return cells.times()
            case "split" | "class" | "label":
                return self._parse_words(cells, column)
        return self._parse_numbers(cells, column)

    def _parse_words(self, cells: Cells, column: Column) -> Any:
        policy, words = self._layout.policy, cells.groups(may_be_empty=True)
        if column.role == "split":
            self.checks.append(contract.check_splits(cells, column, words))
            return rows_among(words, [fold(word) == "test" for word in words.categories])
        self._spellings, keys = frozenset(words.categories), [*map(label_key, words.categories)]
        if column.role == "class":
            self.checks.append(contract.check_classes(cells, column, words, policy))
            index = {label_key(name): k for k, name in enumerate(policy.classes)}
            codes = np.array([*(index.get(key, 0) for key in keys), 0], dtype=np.int8)[words.codes]
            return codes > 0 if len(policy.classes) == 2 else codes
        self.checks.append(contract.check_labels(cells, column, words, policy))
        self._labels, positive = frozenset(keys), positive_keys(policy)
        return rows_among(words, [key in positive for key in keys])

    def _parse_numbers(self, cells: Cells, column: Column) -> Any:
        policy = self._layout.policy
        if column.role == "score":
            has_classes = self._layout.roles().get("label") == "class"
            labels = set(map(label_key, policy.classes)) if has_classes else self._labels
            numbers = read_scores(cells, policy, labels, may_be_empty=column.may_be_empty)
        else:
            numbers = cells.parse_numbers()
        if column.may_be_empty and (missing := np.isnan(numbers)).any():
            # The contract cannot tell an empty cell from text that is no number: both are null.
            cells.refuse_non_finite(missing, may_be_empty=True)
            if missing.all():
                return numbers
        if column.role == "error_cost" and "label" not in self._values:
            column = replace(column, role="number")  # a row with no label is not priced
        self.checks.append(contract.check_numbers(cells, column, numbers, policy))
        return numbers

    def finish(self) -> TypedTable:
        raw_table, cells, values = self.raw_table, self._cells, self._values
        policy = self._layout.policy
        for check in self.checks:  # a number that is refused must not cause a second problem
            key = check.column.key
            if check.values is values[key] and cells[key].problems:
                values[key] = np.where(check.rule.broken_by(check.values), np.nan, check.values)
        if raw_table.split:
            given = np.full(raw_table.origin.rows, raw_table.split == "test")
            if "split" in cells and not cells["split"].problems:
                rule = f"is in the policy's {raw_table.split} table"
                cells["split"].refuse(values["split"] != given, rule, "Move the row, or its label.")
            values["split"] = given
        self._layout.check_cells(values, cells)
        known = {column.key: column for column in self._columns} | {
            "split": Column("split", policy.columns.split or "split", "split", "columns.split")
        }
        is_listed = isinstance(policy.positive_label, tuple)
        table = Table(
            pd.DataFrame(values, copy=False),
            {key: known[key] for key in values if key in known},
            (raw_table.origin,),
            frozenset() if is_listed else self._labels - positive_keys(policy),
            labels=self._spellings,
            zoned="time" in cells and cells["time"].names_zone,
        )
        problems = [*self._problems, *(each for c in cells.values() for each in c.problems)]
        faulty = {key for key in cells if cells[key].problems}
        return TypedTable(table, list(dict.fromkeys(problems)), faulty)
