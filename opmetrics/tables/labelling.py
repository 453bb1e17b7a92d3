"""Sorting one model's rows into those with a final label, those without, and those too young."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from opmetrics.errors import InputError, NoLabelsYetError
from opmetrics.metrics.arrays import Bools
from opmetrics.tables.columns import CHANCE, Column, column_at
from opmetrics.tables.io.raw_table import RawTable
from opmetrics.tables.layout import Layout
from opmetrics.tables.parsing.cells import Cells
from opmetrics.tables.parsing.typed import type_table
from opmetrics.tables.rows import seconds
from opmetrics.tables.splitting import mark_test_rows


@dataclass(frozen=True, eq=False)
class ByLabel:
    """Raw tables, cut by whether their rows have a label."""

    labelled: list[RawTable] = field(default_factory=list)
    unlabelled: list[RawTable] = field(default_factory=list)
    unanswered: int = 0
    """How many of the unlabelled rows had been picked for a label."""

    @classmethod
    def cut(cls, raw_tables: Sequence[RawTable], has_label: Sequence[Bools]) -> "ByLabel":
        """A table with no rows counts as labelled, so that validation reports it."""
        pairs = list(zip(raw_tables, has_label, strict=True))
        return cls(
            [raw.take(chosen) for raw, chosen in pairs if chosen.any() or not len(chosen)],
            [raw.take(~chosen) for raw, chosen in pairs if not chosen.all()],
        )


def by_age(
    raw_tables: Sequence[RawTable], columns: Sequence[Column], layout: Layout
) -> tuple[list[RawTable], list[RawTable]]:
    """The rows that are old enough for a final label, and the others."""
    if (wait := layout.policy.labelling.mature_after) is None:
        return list(raw_tables), []
    column, cutoff, is_mature = column_at(columns, "time"), time.time() - wait.length, []
    for raw_table in raw_tables:
        cells = Cells(raw_table, column.required_in(raw_table))
        times = cells.times()
        if cells.problems:
            raise InputError(*cells.problems)
        if len(times) and times.dtype.kind != "M":
            raise InputError(
                f'{raw_table.origin.name}, column "{column.name}": has numbers, whose age cannot '
                "be told. Write dates, or remove labelling.mature_after."
            )
        is_mature.append(seconds(times) <= cutoff)
    parts = ByLabel.cut(raw_tables, is_mature)
    return parts.labelled, parts.unlabelled


def too_young(immature: Sequence[RawTable], layout: Layout) -> NoLabelsYetError:
    return NoLabelsYetError(
        f"{immature[0].origin.name}: all its rows are younger than labelling.mature_after "
        f"({layout.policy.labelling.mature_after}). Wait, or use an earlier batch."
    )


def by_own_labels(raw_tables: Sequence[RawTable], columns: Sequence[Column]) -> ByLabel:
    """For tables that hold their own labels, of which some may be empty."""
    label = column_at(columns, "label")
    parts = ByLabel.cut(raw_tables, [is_filled(raw_table, label) for raw_table in raw_tables])
    return replace(parts, unanswered=certain_picks(parts.unlabelled, columns))


def with_own_calibration_labels(
    parts: ByLabel, columns: Sequence[Column], layout: Layout
) -> ByLabel:
    """Let the calibration rows that a request for labels passed over keep those of their table."""
    label, chance = column_at(columns, "label"), column_at(columns, CHANCE)
    deciding = [column for column in columns if column.key in ("id", "split", "entity")]

    def keeps_label(raw_table: RawTable) -> Bools:
        if not (filled := is_filled(raw_table, label)).any():
            return filled
        if (typed := type_table(raw_table, deciding, layout)).problems:
            raise InputError(*typed.problems)
        return filled & ~mark_test_rows(typed.table, layout, None)

    own = ByLabel.cut(parts.unlabelled, [keeps_label(raw) for raw in parts.unlabelled])
    certain = [
        raw if chance.header_in(raw) else raw.with_column(chance.name, np.ones(raw.origin.rows))
        for raw in own.labelled
    ]
    return replace(parts, labelled=[*parts.labelled, *certain], unlabelled=own.unlabelled)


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
