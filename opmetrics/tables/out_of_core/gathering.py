"""The second pass: pair and split one bucket, with the same code as for a table in memory."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Bools
from opmetrics.policy import Policy
from opmetrics.tables.checks.leakage import trained_on
from opmetrics.tables.checks.validation import repeats
from opmetrics.tables.columns import GROUP
from opmetrics.tables.dataset import CHALLENGER, for_each_model, paired_columns
from opmetrics.tables.layout import Layout
from opmetrics.tables.out_of_core.partitioning import PartitionedTable
from opmetrics.tables.out_of_core.scratch import Scratch
from opmetrics.tables.splitting import mark_test_rows
from opmetrics.tables.table import Table


@dataclass(frozen=True, eq=False)
class Gathered:
    """What the second pass learnt of one bucket."""

    rows: dict[str, int]
    """The number of rows in each split."""
    witness: Table
    """A few of its rows, which are enough to check for leaks and empty splits across buckets."""
    witness_is_test: Bools
    statistics: Any
    """The bucket's `Splits.statistics`."""


@dataclass(frozen=True, eq=False)
class Gatherer:
    scratch: Scratch
    tables: Mapping[str, PartitionedTable]
    training: Mapping[str, list[str]]
    """For each training table, the scratch files that hold its ids."""
    layout: Layout

    def gather(self, bucket: int) -> Gathered | None:
        """Store the bucket's paired rows of each split. None if it has no rows."""
        try:
            return self._gather(bucket)
        except InputError as error:
            buckets = len(self.tables[CHALLENGER].sizes)
            note = f" Counts are of one of {buckets:,} partitions." if buckets > 1 else ""
            raise InputError(*(problem + note for problem in error.problems)) from None

    def _gather(self, bucket: int) -> Gathered | None:
        tables = {model: table.bucket(self.scratch, bucket) for model, table in self.tables.items()}
        if "id" in tables[CHALLENGER].columns:
            self._check_ids(bucket, tables)
        if not any(len(table.frame) for table in tables.values()):
            return None
        reference, own = paired_columns(tables, self.layout)
        is_test = mark_test_rows(reference, self.layout, self.tables[CHALLENGER].entities)
        splits = self.layout.split(reference, is_test)
        calibration, test = for_each_model(splits, own)
        self.scratch.put(f"calibration-{bucket}", calibration)
        self.scratch.put(f"test-{bucket}", test)
        shown = _witnesses(reference, is_test, self.layout.policy)
        witness = replace(
            reference,
            frame=reference.frame.take(shown),
            order=None,
            origins=(),
            warnings=(*reference.warnings, *splits.warnings),
        )
        rows = {"calibration": len(splits.calibration), "test": len(splits.test)}
        return Gathered(rows, witness, is_test[shown], splits.statistics)

    def _check_ids(self, bucket: int, tables: Mapping[str, Table]) -> None:
        challenger = self.tables[CHALLENGER]
        if "entity" in challenger.blank.columns:
            tables = {
                model: t.bucket(self.scratch, bucket, "-ids") for model, t in self.tables.items()
            }
        problems = [problem for table in tables.values() for problem in repeats(table)]
        if self.training:
            is_test = mark_test_rows(tables[CHALLENGER], self.layout, challenger.entities)
            for name, files in self.training.items():
                ids = self.scratch.gather(files, bucket)["id"]
                problems += trained_on(tables[CHALLENGER], is_test, ids, name)
        if problems:
            raise InputError(*problems)


def _witnesses(table: Table, is_test: Bools, policy: Policy) -> np.typing.NDArray[np.intp]:
    """In each split, a row of each group, the first and the last, and the heaviest."""
    frame, shown = table.frame, []
    groups = ["entity", *(GROUP + name for name in policy.leakage.columns)]
    for rows in (np.flatnonzero(is_test), np.flatnonzero(~is_test)):
        shown.append(rows[:1])
        for key in frame.columns.intersection(groups):
            shown.append(rows[~frame[key].take(rows).duplicated().to_numpy()])
        for key in frame.columns.intersection(["time", "weight"]) if len(rows) else ():
            values = frame[key].take(rows)
            shown.append(rows[[values.argmin(), values.argmax()]])
    return np.unique(np.concatenate(shown))
