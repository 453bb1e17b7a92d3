"""Labels that arrive in a table of their own, joined to the predictions by id."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from opmetrics.errors import InputError, NoLabelsYetError
from opmetrics.metrics.arrays import Ints
from opmetrics.tables.columns import CHANCE, NUMBER, Column, column_at
from opmetrics.tables.ids import examples, positions, repeated_rows
from opmetrics.tables.io.raw_table import RawTable
from opmetrics.tables.io.reading import Source, read_raw_tables
from opmetrics.tables.labels.parts import ByLabel, certain_picks, count_rows, cut, is_filled
from opmetrics.tables.layout import Layout
from opmetrics.tables.parsing.cells import Cells
from opmetrics.tables.parsing.typed import type_table
from opmetrics.tables.table import concatenate


@dataclass(frozen=True, eq=False)
class Labels:
    """The labels that are known, with what came with them, each checked in its own file."""

    name: str
    id: Column
    ids: "pd.Series[Any]"
    cells: "Mapping[Column, pd.Series[Any]]"
    """The labels as they were written, and any costs, weights and probabilities as numbers."""
    empty: Sequence[RawTable]
    """The rows whose label is empty."""

    @classmethod
    def read(cls, source: Source, columns: Sequence[Column], layout: Layout) -> Self:
        id_, label = column_at(columns, "id"), column_at(columns, "label")
        others = [c for c in columns if c.key in ("weight", CHANCE) or c.key.startswith(NUMBER)]
        wanted = [column.name for column in (id_, label, *others)]
        raw_tables = read_raw_tables(source, wanted, "the labels", layout.policy)
        for raw_table in raw_tables:
            id_.required_in(raw_table)
            label.required_in(raw_table)
        others = [column for column in others if any(map(column.header_in, raw_tables))]
        filled, empty = cut(raw_tables, [is_filled(raw, label) for raw in raw_tables])
        known = [raw_table for raw_table in filled if raw_table.origin.rows]
        if not known:
            raise NoLabelsYetError(
                f"{raw_tables[0].origin.name}: has no labels yet. Wait for some."
            )
        parts = [type_table(raw_table, [id_, label, *others], layout) for raw_table in known]
        if problems := [problem for part in parts for problem in part.problems]:
            raise InputError(*problems)
        table = concatenate([part.table for part in parts])
        ids = table.frame["id"]
        if len(rows := repeated_rows(ids)):
            raise InputError(
                f'{table.place(int(rows[-1]))}, column "{id_.name}": ids are repeated: '
                f"{examples(ids.iloc[rows])}. Keep one label for each id."
            )
        written = pd.concat([raw.frame[label.required_in(raw)] for raw in known], ignore_index=True)
        cells = {label: written} | {column: table.frame[column.key] for column in others}
        return cls(table.name, id_, ids, cells, empty)

    def join(self, raw_tables: Sequence[RawTable], columns: Sequence[Column]) -> ByLabel:
        """Give each row its label and what came with it, in place of any that the raw table has."""
        ids = [_ids(raw_table, self.id) for raw_table in raw_tables]
        found = [positions(each, self.ids) for each in ids]
        chosen, unlabelled = cut(raw_tables, [at >= 0 for at in found])
        rows = [at[at >= 0] for at in found if (at >= 0).any() or not len(at)]
        labelled = [self._filled(*pair) for pair in zip(chosen, rows, strict=True)]
        keys = tuple(column.key for column in self.cells)
        parts = ByLabel(labelled, unlabelled, joined=keys, joined_rows=count_rows(labelled))
        if not unlabelled:
            return parts
        each_waiting = (each[at < 0].astype("str") for each, at in zip(ids, found, strict=True))
        waiting = pd.concat(each_waiting, ignore_index=True)
        self._refuse_respelt(waiting, raw_tables[0].origin.name)
        return replace(parts, unanswered=self._unanswered(waiting, unlabelled, columns))

    def none_found(self, raw_tables: Sequence[RawTable]) -> str:
        first = raw_tables[0]
        return (
            f"{first.origin.name}: none of its ids ({examples(_ids(first, self.id))}) is in "
            f"{self.name}, which has {examples(self.ids)}. Wait for the labels, or correct "
            "columns.id."
        )

    def _filled(self, raw_table: RawTable, rows: Ints) -> RawTable:
        for column, cells in self.cells.items():
            raw_table = raw_table.with_column(column.name, cells.take(rows).reset_index(drop=True))
        return raw_table

    def _unanswered(
        self, ids: "pd.Series[str]", unlabelled: Sequence[RawTable], columns: Sequence[Column]
    ) -> int:
        """A row that is listed here with a probability was picked, unless every row is listed."""
        if not any(column.key == CHANCE for column in self.cells):
            return certain_picks(unlabelled, columns)
        is_asked = [positions(_ids(raw, self.id).astype("str"), ids) >= 0 for raw in self.empty]
        listed = [raw.take(chosen) for raw, chosen in zip(self.empty, is_asked, strict=True)]
        count = count_rows(listed)
        return certain_picks(listed, columns) if count == len(ids) else count

    def _refuse_respelt(self, unlabelled: "pd.Series[str]", name: str) -> None:
        """Refuse ids that would have a label but for leading zeros, letter case or a final ".0".

        Their rows would otherwise be left out as not labelled yet.
        """
        found = positions(_loosely(unlabelled), _loosely(self.ids))
        if len(near := np.flatnonzero(found >= 0)):
            raise InputError(
                f'{name}: the id "{unlabelled.iloc[near[0]]}" has no label, but {self.name} has '
                f'"{self.ids.iloc[found[near[0]]]}" ({len(near):,} such ids). Spell ids alike in '
                "both; a spreadsheet drops leading zeros unless the column is text."
            )


def _loosely(ids: "pd.Series[Any]") -> "pd.Series[str]":
    return ids.astype("str").str.lower().str.lstrip("0").str.removesuffix(".0")


def _ids(raw_table: RawTable, column: Column) -> "pd.Series[Any]":
    cells = Cells(raw_table, column.required_in(raw_table))
    ids = cells.ids()
    if cells.problems:
        raise InputError(*cells.problems)
    return ids
