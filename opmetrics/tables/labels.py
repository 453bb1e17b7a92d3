"""Finds the rows that have a final label, and joins labels that arrive in a table of their own."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from opmetrics.errors import InputError, MissingFileError, NoLabelsYetError
from opmetrics.metrics.arrays import Bools, Ints
from opmetrics.notation import SPACES
from opmetrics.tables.columns import CHANCE, NUMBER, Column, column_at, names_of
from opmetrics.tables.formulas import without_apostrophes
from opmetrics.tables.ids import examples, positions, repeated_rows
from opmetrics.tables.layout import Layout
from opmetrics.tables.parsing.cells import Cells
from opmetrics.tables.parsing.row_ids import SEPARATOR, read_ids
from opmetrics.tables.parsing.stored_types import as_text
from opmetrics.tables.parsing.typed import type_files, type_table
from opmetrics.tables.raw_table import RawTable
from opmetrics.tables.reader import Source, read_raw_tables
from opmetrics.tables.rows import seconds
from opmetrics.tables.splits import mark_test_rows

_GROUPED = rf"\d{{1,3}}(?:(?:\\?,|[.'{SPACES}])\d{{3}})+"
_ROUNDED = rf"(?:^|{SEPARATOR})\d(?:(?:\.|\\?,)\d+)?E\+\d\d(?:$|{SEPARATOR})"
"""Whole numbers as a spreadsheet shows them. In an id of several columns, a comma is escaped."""


@dataclass(frozen=True, eq=False)
class ByLabel:
    """One model's raw tables, cut by whether their rows have a final label."""

    raw_tables: Sequence[RawTable] = ()
    """The rows that have a final label."""
    unlabelled: Sequence[RawTable] = ()
    """The mature rows that have no label."""
    immature: Sequence[RawTable] = ()
    """The rows that are younger than `labelling.mature_after`."""
    unanswered: int = 0
    """How many of the unlabelled rows had been picked for a label."""
    joined: tuple[str, ...] = ()
    """The keys of the columns that came from the table of labels."""
    joined_rows: int = 0
    """How many rows took their label from that table. They come first."""
    warnings: tuple[str, ...] = ()


def _cut(
    raw_tables: Sequence[RawTable], chosen: Sequence[Bools]
) -> tuple[list[RawTable], list[RawTable]]:
    """The chosen rows, and the others. An empty table is chosen, so that validation reports it."""
    pairs = list(zip(raw_tables, chosen, strict=True))
    return (
        [raw_table.take(rows) for raw_table, rows in pairs if rows.any() or not len(rows)],
        [raw_table.take(~rows) for raw_table, rows in pairs if not rows.all()],
    )


def _count_rows(raw_tables: Iterable[RawTable]) -> int:
    return sum(raw_table.origin.rows for raw_table in raw_tables)


def _certain_picks(raw_tables: Sequence[RawTable], columns: Sequence[Column]) -> int:
    """How many rows were certain to be picked for a label, as their probability is 1."""
    return sum(
        int(np.count_nonzero(Cells(raw_table, header).numbers(may_be_empty=True) == 1))
        for raw_table in raw_tables
        for column in columns
        if column.key == CHANCE and (header := column.header_in(raw_table))
    )


def _is_filled(raw_table: RawTable, column: Column) -> Bools:
    """Whether each row has a cell in a column, which the table may lack."""
    if (header := column.header_in(raw_table)) is None:
        return np.zeros(raw_table.origin.rows, dtype=bool)
    return np.asarray(Cells(raw_table, header).text() != "")


@dataclass(frozen=True)
class LabelSorter:
    """Sorts rows into those with a final label, those with none, and those that are too young."""

    columns: Sequence[Column]
    layout: Layout
    locate_labels: Callable[[], Source]
    optional: bool
    """Whether any row, or all, may lack a label."""
    is_request: bool
    """A request for labels comes before their table, which may therefore be missing."""
    expectations: bool
    """Whether Great Expectations applies the contract to a table of labels."""

    def sort(self, raw_tables: Sequence[RawTable]) -> ByLabel:
        """Raises `NoLabelsYetError` where no row has a final label, unless that is optional."""
        policy = self.layout.policy
        if (wait := policy.labelling.mature_after) is None:
            return self._sort_mature(raw_tables)
        cutoff = time.time() - wait.length
        mature, immature = _cut(raw_tables, [self._is_before(raw, cutoff) for raw in raw_tables])
        if not (mature or self.optional):
            raise NoLabelsYetError(
                f"{immature[0].origin.name}: all its rows are younger than labelling.mature_after "
                f"({wait}). Wait, or use an earlier batch."
            )
        parts = self._sort_mature(mature) if mature else ByLabel()
        if not immature:
            return parts
        note = f"{_count_rows(immature):,} rows are younger than {wait}, and are left out."
        return replace(parts, immature=immature, warnings=(note, *parts.warnings))

    def _is_before(self, raw_table: RawTable, cutoff: float) -> Bools:
        column = column_at(self.columns, "time")
        cells = Cells(raw_table, column.required_in(raw_table))
        times = cells.times()
        if cells.problems:
            raise InputError(*cells.problems)
        if len(times) and times.dtype.kind != "M":
            raise InputError(
                f'{raw_table.origin.name}, column "{column.name}": has numbers, whose age cannot '
                "be told. Write dates, or remove labelling.mature_after."
            )
        return seconds(times) <= cutoff

    def _sort_mature(self, raw_tables: Sequence[RawTable]) -> ByLabel:
        policy = self.layout.policy
        if policy.labels is None:
            may_lack = self.optional or policy.labelling.probability
            return self._by_own_labels(raw_tables) if may_lack else ByLabel(raw_tables)
        parts = self._joined(raw_tables)
        if policy.labelling.probability and (self.is_request or not self.optional):
            return self._with_own_calibration_labels(parts)
        return parts

    def _by_own_labels(self, raw_tables: Sequence[RawTable]) -> ByLabel:
        label = column_at(self.columns, "label")
        labelled, unlabelled = _cut(raw_tables, [_is_filled(raw, label) for raw in raw_tables])
        if not (labelled or self.optional):
            raise NoLabelsYetError(
                f'{raw_tables[0].origin.name}: has no labels in a column "{label.name}". Wait for '
                "some, or name their table in labels."
            )
        return ByLabel(labelled, unlabelled, unanswered=_certain_picks(unlabelled, self.columns))

    def _joined(self, raw_tables: Sequence[RawTable]) -> ByLabel:
        try:
            labels = _LabelTable.read(
                self.locate_labels(), self.columns, self.layout, self.expectations
            )
        except (NoLabelsYetError, MissingFileError) as error:
            if self.is_request or (self.optional and isinstance(error, NoLabelsYetError)):
                return ByLabel(unlabelled=raw_tables)
            if isinstance(error, MissingFileError):  # which would say that the predictions are gone
                raise InputError(*error.problems) from None
            raise
        for chance in (c for c in self.columns if c.key == CHANCE and c.required):
            if chance not in labels.cells and chance.header_in(raw_tables[0]) is None:
                raise InputError(
                    f'{labels.name}: no column "{chance.name}", and the predictions have none '
                    "either. Keep the request's probabilities beside the labels."
                )
        parts = labels.join(raw_tables, self.columns)
        if not (parts.raw_tables or self.optional):
            # Mature rows should have their labels by now, so waiting will not help.
            is_due = self.layout.policy.labelling.mature_after is not None
            raise (InputError if is_due else NoLabelsYetError)(labels.none_found(raw_tables))
        return replace(parts, warnings=tuple(self._on_join(labels, raw_tables, parts)))

    def _on_join(
        self, labels: "_LabelTable", raw_tables: Sequence[RawTable], parts: ByLabel
    ) -> Iterator[str]:
        policy = self.layout.policy
        if parts.unlabelled and not policy.labelling.probability:
            yield (
                f"{_count_rows(parts.unlabelled):,} of {_count_rows(raw_tables):,} rows have no "
                f"label in {labels.name} yet, and are left out. If some outcomes are labelled "
                "sooner than others, the rest are a biased sample."
            )
        for column in labels.cells if policy.cuts_probability else ():
            if column.key.startswith(NUMBER) and column.header_in(raw_tables[0]) is None:
                yield (
                    f'The decision reads the cost column "{column.name}", which comes with the '
                    "labels. If production does not know it in time, set threshold.rule: sweep."
                )

    def _with_own_calibration_labels(self, parts: ByLabel) -> ByLabel:
        """Calibration rows keep the labels of their own table, since no request includes them."""
        label, chance = column_at(self.columns, "label"), column_at(self.columns, CHANCE)
        placing = [column for column in self.columns if column.key in ("id", "split", "entity")]

        def keeps_label(raw_table: RawTable) -> Bools:
            if not (filled := _is_filled(raw_table, label)).any():
                return filled
            if (typed := type_table(raw_table, placing, self.layout)).problems:
                raise InputError(*typed.problems)
            return filled & ~mark_test_rows(typed.table, self.layout, None)

        own, unlabelled = _cut(parts.unlabelled, [keeps_label(raw) for raw in parts.unlabelled])
        if CHANCE in parts.joined or not parts.joined:
            own = [raw.with_column(chance.name, np.ones(raw.origin.rows)) for raw in own]
        return replace(parts, raw_tables=[*parts.raw_tables, *own], unlabelled=unlabelled)


@dataclass(frozen=True, eq=False)
class _LabelTable:
    """The table that the policy's `labels` names, with any costs and weights that it holds."""

    name: str
    id: Column
    ids: "pd.Series[Any]"
    cells: "Mapping[Column, pd.Series[Any]]"
    """The labels as they were written, and any costs, weights and probabilities as numbers."""
    empty: Sequence[RawTable]
    """The rows whose label is empty."""

    @classmethod
    def read(
        cls, source: Source, columns: Sequence[Column], layout: Layout, expectations: bool
    ) -> Self:
        id_, label = column_at(columns, "id"), column_at(columns, "label")
        others = [c for c in columns if c.key in ("weight", CHANCE) or c.key.startswith(NUMBER)]
        wanted = names_of([id_, label, *others])
        raw_tables = read_raw_tables(source, wanted, "the labels", layout.policy)
        for raw_table in raw_tables:
            for column in (*id_.parts, label):
                column.required_in(raw_table)
        others = [column for column in others if any(map(column.header_in, raw_tables))]
        filled, empty = _cut(raw_tables, [_is_filled(raw, label) for raw in raw_tables])
        known = [_as_before_request(raw, label) for raw in filled if raw.origin.rows]
        if not known:
            raise NoLabelsYetError(
                f"{raw_tables[0].origin.name}: has no labels yet. Wait for some."
            )
        table = type_files(known, [id_, label, *others], layout, expectations=expectations).whole()
        ids = without_apostrophes(table.frame["id"])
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
        ids = self._ids_in(raw_tables)
        found = [positions(each, self.ids) for each in ids]
        chosen, unlabelled = _cut(raw_tables, [at >= 0 for at in found])
        rows = [at[at >= 0] for at in found if (at >= 0).any() or not len(at)]
        labelled = [self._filled(*pair) for pair in zip(chosen, rows, strict=True)]
        keys = tuple(column.key for column in self.cells)
        parts = ByLabel(labelled, unlabelled, joined=keys, joined_rows=_count_rows(labelled))
        if not unlabelled:
            return parts
        each_waiting = (each[at < 0].astype("str") for each, at in zip(ids, found, strict=True))
        waiting = pd.concat(each_waiting, ignore_index=True)
        self._refuse_respelt(waiting, raw_tables[0].origin.name)
        return replace(parts, unanswered=self._unanswered(waiting, unlabelled, columns))

    def none_found(self, raw_tables: Sequence[RawTable]) -> str:
        first = raw_tables[0]
        return (
            f"{first.origin.name}: none of its ids ({examples(read_ids(first, self.id))}) is in "
            f"{self.name}, which has {examples(self.ids)}. Wait for the labels, or correct "
            "columns.id."
        )

    def _ids_in(self, raw_tables: Sequence[RawTable]) -> "list[pd.Series[Any]]":
        """Each table's ids as they are joined, which is without a request's apostrophes."""
        written = [read_ids(raw_table, self.id) for raw_table in raw_tables]
        ids = [*map(without_apostrophes, written)]
        if any(one is not other for one, other in zip(ids, written, strict=True)):
            distinct = pd.concat([each.astype("str") for each in written]).drop_duplicates()
            if len(rows := repeated_rows(without_apostrophes(distinct))):
                raise InputError(
                    f"{raw_tables[0].origin.name}: the ids {examples(distinct.iloc[rows])} differ "
                    "only by an apostrophe, which a spreadsheet may drop. Rename one."
                )
        return ids

    def _filled(self, raw_table: RawTable, rows: Ints) -> RawTable:
        for column, cells in self.cells.items():
            raw_table = raw_table.with_column(column.name, cells.take(rows).reset_index(drop=True))
        return raw_table

    def _unanswered(
        self, ids: "pd.Series[str]", unlabelled: Sequence[RawTable], columns: Sequence[Column]
    ) -> int:
        """How many unlabelled rows were picked for a label.

        A row that this table lists with a probability was picked, unless it lists every row.
        """
        if not any(column.key == CHANCE for column in self.cells):
            return _certain_picks(unlabelled, columns)
        is_asked = [positions(each.astype("str"), ids) >= 0 for each in self._ids_in(self.empty)]
        listed = [raw.take(chosen) for raw, chosen in zip(self.empty, is_asked, strict=True)]
        count = _count_rows(listed)
        return _certain_picks(listed, columns) if count == len(ids) else count

    def _refuse_respelt(self, unlabelled: "pd.Series[str]", name: str) -> None:
        """Refuse ids that would have a label but for letter case, or the way a number is written.

        Their rows would otherwise be left out as not labelled yet.
        """
        found = positions(_loosely(unlabelled), _loosely(self.ids))
        if len(near := np.flatnonzero(found >= 0)):
            raise InputError(
                f'{name}: the id "{unlabelled.iloc[near[0]]}" has no label, but {self.name} has '
                f'"{self.ids.iloc[found[near[0]]]}" ({len(near):,} such ids). Spell ids alike in '
                "both; a spreadsheet drops leading zeros unless the column is text."
            )
        written = as_text(self.ids)
        if len(rounded := written[written.str.contains(_ROUNDED)]):
            raise InputError(
                f"{self.name}: a spreadsheet has rounded the ids {examples(rounded)}, so their "
                f"rows in {name} have no label. Import the ids as text, and save the labels again."
            )


def _as_before_request(raw_table: RawTable, column: Column) -> RawTable:
    """The table without the apostrophes that a request put into one column."""
    header = column.required_in(raw_table)
    return raw_table.with_column(header, without_apostrophes(raw_table.frame[header]))


def _without_thousands_marks(id_: str) -> str:
    parts = id_.split(SEPARATOR)
    return SEPARATOR.join(re.sub(r"\D", "", p) if re.fullmatch(_GROUPED, p) else p for p in parts)


def _loosely(ids: "pd.Series[Any]") -> "pd.Series[str]":
    text = as_text(ids)
    if (wide := text.str.contains("[\uff01-\uff5e]")).any():  # from an East Asian keyboard
        text = text.mask(wide, text[wide].str.normalize("NFKC"))
    grouped = text.str.contains(f"(?:^|{SEPARATOR}){_GROUPED}(?:$|{SEPARATOR})")
    text = text.mask(grouped, text[grouped].map(_without_thousands_marks))
    text = text.str.lower().str.lstrip("0").str.removesuffix(".0")
    return text.str.replace(f"{SEPARATOR}0+", SEPARATOR, regex=True)
