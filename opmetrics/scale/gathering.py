"""The second pass: pair and split one bucket, with the code that does so for a whole table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Bools
from opmetrics.policy import Policy
from opmetrics.scale.scattering import Scattered
from opmetrics.scale.scratch import Scratch
from opmetrics.tables.columns import GROUP
from opmetrics.tables.dataset import CHALLENGER, paired_columns, split
from opmetrics.tables.splitting import mark_test_rows, trained_on
from opmetrics.tables.streams import Census
from opmetrics.tables.table import Table
from opmetrics.tables.validation import repeats
from opmetrics.tables.windows import EventTable


@dataclass(frozen=True, eq=False)
class Gathered:
    """What the second pass learnt of one bucket."""

    rows: dict[str, int]
    """In each split."""
    witness: Table
    """A few rows that show all that a check across buckets needs."""
    witness_is_test: Bools
    census: Census | None


@dataclass(frozen=True, eq=False)
class Gatherer:
    scratch: Scratch
    tables: Mapping[str, Scattered]
    training: Mapping[str, list[str]]
    """The scattered ids of each training table."""
    events: EventTable | None
    policy: Policy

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
        reference, own = paired_columns(tables, self.policy)
        is_test = mark_test_rows(reference, self.policy, self.tables[CHALLENGER].entities)
        calibration, test, cuts = split(reference, own, is_test, self.policy, self.events)
        splits = {"calibration": calibration[CHALLENGER], "test": test[CHALLENGER]}
        self.scratch.put(f"calibration-{bucket}", calibration)
        self.scratch.put(f"test-{bucket}", test)
        reference = replace(reference, warnings=(*reference.warnings, *cuts))
        census = Census.of(*splits.values()) if self.policy.kind == "events" else None
        shown = _witnesses(reference, is_test, self.policy)
        witness = replace(reference, frame=reference.frame.take(shown), order=None, origins=())
        return Gathered(
            {k: len(rows) for k, rows in splits.items()}, witness, is_test[shown], census
        )

    def _check_ids(self, bucket: int, tables: Mapping[str, Table]) -> None:
        ours = self.tables[CHALLENGER]
        if "entity" in ours.blank.columns:
            tables = {
                model: t.bucket(self.scratch, bucket, "-ids") for model, t in self.tables.items()
            }
        problems = [problem for table in tables.values() for problem in repeats(table)]
        if self.training:
            is_test = mark_test_rows(tables[CHALLENGER], self.policy, ours.entities)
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
