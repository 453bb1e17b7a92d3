"""Labels that arrive in a table of their own, joined to the predictions by id."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from opmetrics.errors import InputError
from opmetrics.tables.columns import Column
from opmetrics.tables.ids import examples, positions, repeated_rows
from opmetrics.tables.io.raw_table import RawTable
from opmetrics.tables.io.reading import Source, read_raw_tables
from opmetrics.tables.layout import Layout
from opmetrics.tables.parsing.cells import Cells
from opmetrics.tables.parsing.typed import type_table
from opmetrics.tables.table import concatenate


@dataclass(frozen=True, eq=False)
class Joined:
    """The rows that have a label, and those that have none yet."""

    raw_tables: list[RawTable]
    unlabelled: list[RawTable]
    warnings: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Labels:
    """The labels that are known, as they were written, each checked in its own file."""

    name: str
    id: Column
    label: Column
    ids: "pd.Series[Any]"
    cells: "pd.Series[Any]"

    @classmethod
    def read(cls, source: Source, columns: Sequence[Column], layout: Layout) -> Self:
        """Read and check the table of labels. Rows with an empty label are skipped."""
        id_, label = (next(c for c in columns if c.key == key) for key in ("id", "label"))
        raw_tables = read_raw_tables(source, [id_.name, label.name], "the labels", layout.policy)
        parts, cells = [], []
        for raw_table in raw_tables:
            _header(id_, raw_table)
            header = _header(label, raw_table)
            known = raw_table.take((Cells(raw_table, header).text() != "").to_numpy())
            if known.origin.rows:
                parts.append(type_table(known, [id_, label], layout))
                cells.append(known.frame[header])
        if not parts:
            raise InputError(f"{raw_tables[0].origin.name}: has no labels yet. Wait for some.")
        if problems := [problem for part in parts for problem in part.problems]:
            raise InputError(*problems)
        table = concatenate([part.table for part in parts])
        ids = table.frame["id"]
        if len(rows := repeated_rows(ids)):
            raise InputError(
                f'{table.place(int(rows[-1]))}, column "{id_.name}": ids are repeated: '
                f"{examples(ids.iloc[rows])}. Keep one label for each id."
            )
        return cls(table.name, id_, label, ids, pd.concat(cells, ignore_index=True))

    def join(self, raw_tables: Sequence[RawTable]) -> Joined:
        """Give each row its label, in place of any that the raw table has."""
        labelled, left_out, waiting = [], [], []
        for raw_table in raw_tables:
            cells = Cells(raw_table, _header(self.id, raw_table))
            ids = cells.ids()
            if cells.problems:
                raise InputError(*cells.problems)
            found = positions(ids, self.ids)
            waiting.append(ids[found < 0].astype("str"))
            if (found < 0).any():
                left_out.append(raw_table.take(found < 0))
            if (found >= 0).any() or not raw_table.origin.rows:
                values = self.cells.take(found[found >= 0]).reset_index(drop=True)
                labelled.append(raw_table.take(found >= 0).with_column(self.label.name, values))
        unlabelled, name = pd.concat(waiting, ignore_index=True), raw_tables[0].origin.name
        if unlabelled.empty:
            return Joined(labelled, left_out, ())
        self._refuse_respelt(unlabelled, name)
        if not labelled:
            raise InputError(
                f"{name}: none of its ids ({examples(unlabelled)}) is in {self.name}, which has "
                f"{examples(self.ids)}. Wait for the labels, or correct columns.id."
            )
        rows = sum(raw_table.origin.rows for raw_table in raw_tables)
        warning = (
            f"{len(unlabelled):,} of {rows:,} rows have no label in {self.name} yet, and are left "
            "out. If some outcomes are labelled sooner than others, the rest are a biased sample."
        )
        return Joined(labelled, left_out, (warning,))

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


def _header(column: Column, raw_table: RawTable) -> str:
    if (header := column.header_in(raw_table)) is None:
        raise InputError(column.missing_from(raw_table))
    return header
