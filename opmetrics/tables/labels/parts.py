"""Raw tables, cut by whether their rows have a label."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from opmetrics.metrics.arrays import Bools
from opmetrics.tables.columns import CHANCE, Column
from opmetrics.tables.io.raw_table import RawTable
from opmetrics.tables.parsing.cells import Cells


@dataclass(frozen=True, eq=False)
class ByLabel:
    labelled: Sequence[RawTable] = ()
    unlabelled: Sequence[RawTable] = ()
    """The mature rows that have no label."""
    immature: Sequence[RawTable] = ()
    unanswered: int = 0
    """How many of the unlabelled rows had been picked for a label."""
    joined: tuple[str, ...] = ()
    """The keys of the columns that came from the table of labels."""
    joined_rows: int = 0
    """How many rows took their label from that table. They come first."""
    warnings: tuple[str, ...] = ()


def cut(
    raw_tables: Sequence[RawTable], chosen: Sequence[Bools]
) -> tuple[list[RawTable], list[RawTable]]:
    """The chosen rows, and the others. An empty table is chosen, so that validation reports it."""
    pairs = list(zip(raw_tables, chosen, strict=True))
    return (
        [raw_table.take(rows) for raw_table, rows in pairs if rows.any() or not len(rows)],
        [raw_table.take(~rows) for raw_table, rows in pairs if not rows.all()],
    )


def count_rows(raw_tables: Iterable[RawTable]) -> int:
    return sum(raw_table.origin.rows for raw_table in raw_tables)


def certain_picks(raw_tables: Sequence[RawTable], columns: Sequence[Column]) -> int:
    """How many rows have a probability of 1. Any other may simply not have been picked."""
    return sum(
        int(np.count_nonzero(Cells(raw_table, header).numbers(may_be_empty=True) == 1))
        for raw_table in raw_tables
        for column in columns
        if column.key == CHANCE and (header := column.header_in(raw_table))
    )


def is_filled(raw_table: RawTable, column: Column) -> Bools:
    """Whether each row has a cell in a column, which the table may lack."""
    if (header := column.header_in(raw_table)) is None:
        return np.zeros(raw_table.origin.rows, dtype=bool)
    return np.asarray(Cells(raw_table, header).text() != "")
