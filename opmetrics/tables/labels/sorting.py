"""Sorting one model's rows into those with a final label, those without, and those too young."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from opmetrics.errors import InputError, MissingFileError, NoLabelsYetError
from opmetrics.metrics.arrays import Bools
from opmetrics.tables.columns import CHANCE, NUMBER, Column, column_at
from opmetrics.tables.io.raw_table import RawTable
from opmetrics.tables.io.reading import Source
from opmetrics.tables.labels.joining import Labels
from opmetrics.tables.labels.parts import ByLabel, certain_picks, count_rows, cut, is_filled
from opmetrics.tables.layout import Layout
from opmetrics.tables.parsing.cells import Cells
from opmetrics.tables.parsing.typed import type_table
from opmetrics.tables.rows import seconds
from opmetrics.tables.splitting import mark_test_rows


@dataclass(frozen=True)
class LabelSorter:
    columns: Sequence[Column]
    layout: Layout
    locate_labels: Callable[[], Source]
    optional: bool
    """Whether any row, or all, may lack a label."""
    is_request: bool
    """A request for labels comes before their table, which may therefore be missing."""

    def sort(self, raw_tables: Sequence[RawTable]) -> ByLabel:
        """Raises `NoLabelsYetError` where no row has a final label, unless that is optional."""
        policy = self.layout.policy
        if (wait := policy.labelling.mature_after) is None:
            return self._sort_mature(raw_tables)
        cutoff = time.time() - wait.length
        mature, immature = cut(raw_tables, [self._is_before(raw, cutoff) for raw in raw_tables])
        if not (mature or self.optional):
            raise NoLabelsYetError(
                f"{immature[0].origin.name}: all its rows are younger than labelling.mature_after "
                f"({wait}). Wait, or use an earlier batch."
            )
        parts = self._sort_mature(mature) if mature else ByLabel()
        if not immature:
            return parts
        note = f"{count_rows(immature):,} rows are younger than {wait}, and are left out."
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
        labelled, unlabelled = cut(raw_tables, [is_filled(raw, label) for raw in raw_tables])
        if not (labelled or self.optional):
            raise NoLabelsYetError(
                f'{raw_tables[0].origin.name}: has no labels in a column "{label.name}". Wait for '
                "some, or name their table in labels."
            )
        return ByLabel(labelled, unlabelled, unanswered=certain_picks(unlabelled, self.columns))

    def _joined(self, raw_tables: Sequence[RawTable]) -> ByLabel:
        try:
            labels = Labels.read(self.locate_labels(), self.columns, self.layout)
        except (NoLabelsYetError, MissingFileError) as error:
            if self.is_request or (self.optional and isinstance(error, NoLabelsYetError)):
                return ByLabel(unlabelled=raw_tables)
            raise
        for chance in (c for c in self.columns if c.key == CHANCE and c.required):
            if chance not in labels.cells and chance.header_in(raw_tables[0]) is None:
                raise InputError(
                    f'{labels.name}: no column "{chance.name}", and the predictions have none '
                    "either. Keep the request's probabilities beside the labels."
                )
        parts = labels.join(raw_tables, self.columns)
        if not (parts.labelled or self.optional):
            # Mature rows should have their labels by now, so waiting will not help.
            is_due = self.layout.policy.labelling.mature_after is not None
            raise (InputError if is_due else NoLabelsYetError)(labels.none_found(raw_tables))
        return replace(parts, warnings=tuple(self._on_join(labels, raw_tables, parts)))

    def _on_join(
        self, labels: Labels, raw_tables: Sequence[RawTable], parts: ByLabel
    ) -> Iterator[str]:
        policy = self.layout.policy
        if parts.unlabelled and not policy.labelling.probability:
            yield (
                f"{count_rows(parts.unlabelled):,} of {count_rows(raw_tables):,} rows have no "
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
        """Calibration rows, which a request passes over, keep the labels of their own table."""
        label, chance = column_at(self.columns, "label"), column_at(self.columns, CHANCE)
        placing = [column for column in self.columns if column.key in ("id", "split", "entity")]

        def keeps_label(raw_table: RawTable) -> Bools:
            if not (filled := is_filled(raw_table, label)).any():
                return filled
            if (typed := type_table(raw_table, placing, self.layout)).problems:
                raise InputError(*typed.problems)
            return filled & ~mark_test_rows(typed.table, self.layout, None)

        own, unlabelled = cut(parts.unlabelled, [keeps_label(raw) for raw in parts.unlabelled])
        if CHANCE in parts.joined or not parts.joined:
            own = [raw.with_column(chance.name, np.ones(raw.origin.rows)) for raw in own]
        return replace(parts, labelled=[*parts.labelled, *own], unlabelled=unlabelled)
