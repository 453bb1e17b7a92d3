"""Chooses the test rows, and checks that nothing was fitted or trained on them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from opmetrics.decision.queue import Queue
from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Bools, Ints
from opmetrics.metrics.episodes import series_order, series_starts
from opmetrics.policy import Policy
from opmetrics.tables.columns import GROUP, Column, names_of
from opmetrics.tables.ids import examples, positions, stable_hash
from opmetrics.tables.layout import Layout
from opmetrics.tables.parsing.row_ids import read_ids
from opmetrics.tables.raw_table import RawTable
from opmetrics.tables.reader import Source, read_raw_tables
from opmetrics.tables.rows import seconds
from opmetrics.tables.table import Table

FEW_ENTITIES = 20
"""Halving fewer entities than this would leave too few on either side."""
_LEAST_NEIGHBOURS = 100
_ALIKE = 0.5
"""The correlation of neighbours' labels above which one half gives away much of the other."""


def mark_test_rows(table: Table, layout: Layout, entities: int | None) -> Bools:
    """The test rows: those that the split column names, or else half, or all if nothing is fitted.

    `entities` is the number of entities in the whole table, of which `table` may be one partition.
    """
    frame = table.frame
    if (queue := layout.policy.threshold.queue) is not None:
        return _whole_test_periods(table, layout.policy, queue)
    if "split" in frame:
        return frame["split"].to_numpy()
    if not layout.policy.sets_rows_aside:
        return np.ones(len(frame), dtype=bool)
    if layout.splits_in_time(table, entities):
        if not layout.policy.columns.time or layout.policy.labelling.probability:
            fix = "" if layout.policy.columns.time else "Set columns.time, or "
            raise InputError(
                f"{table.name}: threshold.by names the entity, so each one needs its early rows "
                f"in calibration and its later ones in test. {(fix + 'add').capitalize()} a split "
                "column that says so."
            )
        if "time" not in frame:  # only a partition's ids are at hand, so any may be a test row
            return np.ones(len(frame), dtype=bool)
        return _later_halves(table)
    by = next((frame[key] for key in ("entity", "id") if key in frame), None)
    if by is None:
        by = pd.Series(np.arange(len(frame)) if table.order is None else table.order)
    return np.asarray(
        (table.hash_ids if by.name == "id" else stable_hash)(by) >= np.uint64(1 << 63)
    )


def _whole_test_periods(table: Table, policy: Policy, queue: Queue) -> Bools:
    """A queue's test rows. A period that lacks labels cannot be ranked, and only calibrates."""
    periods = _periods(table, queue)
    if "split" in table.frame:
        is_test = table.frame["split"].to_numpy()
        if len(cut := np.flatnonzero(is_test & np.isin(periods, periods[~is_test]))):
            raise InputError(
                f"{table.place(int(cut[0]))}: is a test row, but its {queue.period} has "
                "calibration rows too. A queue ranks whole periods, so put each in one split. "
                f"They begin by the clock of {queue.timezone}."
            )
    elif policy.sets_rows_aside:
        is_test = stable_hash(pd.Series(periods)) >= np.uint64(1 << 63)
    else:
        is_test = np.ones(len(periods), dtype=bool)
    return np.asarray(is_test & ~np.isin(periods, _incomplete_periods(table, queue)))


def _periods(table: Table, queue: Queue) -> Ints:
    if "time" not in table.frame or table.frame["time"].dtype.kind != "M":
        raise InputError(
            f"{table.name}: threshold.top needs a date on every row, with a label or without. "
            "Write dates in columns.time, such as 2026-03-04 14:30."
        )
    return queue.periods(seconds(table.frame["time"]))


def _incomplete_periods(table: Table, queue: Queue) -> Ints:
    waiting = (_periods(each, queue) for each in (table.unlabelled, table.immature) if each)
    return np.unique(np.concatenate([np.empty(0, np.intp), *waiting]))


def on_halving(table: Table, policy: Policy) -> Iterator[str]:
    """Warnings where rows are set aside for nothing, or not as the policy asks."""
    if (queue := policy.threshold.queue) and len(lacking := _incomplete_periods(table, queue)):
        yield (
            f"Some labels are missing in {len(lacking):,} of the queue's periods, so none of their "
            "rows is a test row."
        )
    if "split" in table.frame or not (policy.fits_anything or policy.sets_rows_aside):
        return
    if not policy.sets_rows_aside:
        yield (
            "The policy has gate.rows: all, so each model's threshold is chosen on the rows that "
            "judge it. The comparison stays fair, but the stated costs are a little too low: by "
            "about 5% on 1,000 rows, and by less on more."
        )
    elif policy.gate.rows == "all":
        yield (
            "The rows were halved, because gate.rows: all is not known to keep the gate's error "
            f"rate with {policy.needs_halves_for}."
        )
    elif policy.threshold.value is not None and not policy.searches and policy.fits_anything:
        yield (
            "Half of the rows were set aside to fit a calibrator, which a fixed threshold does not "
            "need. To judge on all of them, set calibration: none."
        )


def halved_neighbours(table: Table, layout: Layout) -> list[str]:
    """A warning where a hash halves the rows of one stream, in which neighbours are alike."""
    frame = table.frame
    is_by_row = "split" not in frame and "entity" not in frame and layout.policy.sets_rows_aside
    is_by_row &= layout.policy.threshold.top is None
    if not (is_by_row and {"time", "label"} <= set(frame)) or layout.splits_in_time(table, None):
        return []
    time = seconds(frame["time"])
    order = np.argsort(time, kind="stable")
    # Rows of one time are in the file's order, which may be by label, so they do not count.
    steps = np.flatnonzero(np.diff(time[order]) > 0)
    labels = frame["label"].to_numpy(np.float64)[order]
    if len(steps) < _LEAST_NEIGHBOURS:
        return []
    with np.errstate(all="ignore"):  # labels that never change have no correlation
        if not np.corrcoef(labels[steps], labels[steps + 1])[0, 1] > _ALIKE:
            return []
    return [
        f'Rows that follow each other in "{table.columns["time"].name}" have much the same label, '
        "and a hash put such neighbours in both halves, so the result may look better than it "
        'will be. Split in time: add a split column that says "calibration" before some moment, '
        'and "test" after it.'
    ]


def entity_count(table: Table) -> int | None:
    return len(table.frame["entity"].cat.categories) if "entity" in table.frame else None


def _later_halves(table: Table) -> Bools:
    """The second half of each entity's rows in time. Rows of one time stay in the table's order."""
    entity = table.frame["entity"].cat.codes.to_numpy()
    order = series_order(entity, seconds(table.frame["time"]))
    rows = slice(None) if order is None else order
    starts = series_starts(entity[rows])
    sizes, is_later = np.diff(starts, append=len(entity)), np.empty(len(entity), dtype=bool)
    is_later[rows] = np.arange(len(entity)) >= np.repeat(starts + sizes // 2, sizes)
    return is_later


def split_problems(table: Table, is_test: Bools, layout: Layout) -> list[str]:
    """A problem for a split that is empty, and for each column that leaks across the two."""
    policy, entities = layout.policy, entity_count(table)
    keys = [GROUP + name for name in policy.leakage.columns]
    may_share = policy.leakage.allow_shared_entities or layout.splits_in_time(table, entities)
    if policy.columns.entity and entities and not may_share:
        keys.append("entity")
    return [*_shared_groups(table, is_test, keys), *empty_splits(table, is_test, policy)]


def _shared_groups(table: Table, is_test: Bools, keys: list[str]) -> Iterator[str]:
    """A problem for each of the columns whose values span the splits."""
    frame = table.frame
    if not keys or is_test.all() or not is_test.any():
        return
    if "time" in frame and frame["time"][~is_test].max() < frame["time"][is_test].min():
        keys = [key for key in keys if key != "entity"]
    for key in keys:
        codes, names = frame[key].cat.codes.to_numpy(), frame[key].cat.categories
        seen = np.zeros((2, len(names)), dtype=bool)
        seen[is_test.astype(np.intp), codes] = True
        if len(shared := names[seen[0] & seen[1]]):
            escape = (
                ", put all calibration rows before all test rows in time, or set "
                "leakage.allow_shared_entities"
                if key == "entity"
                else " with a split column"
            )
            yield (
                f'{table.name}, column "{table.columns[key].name}": {len(shared):,} of '
                f"{len(names):,} values are in both splits: {examples(pd.Series(shared))}. "
                f"Split by this column{escape}."
            )


def id_column(table: Table) -> Column:
    if "id" not in table.columns:
        raise InputError(f"{table.name}: leakage.training needs an id column. Set columns.id.")
    return table.columns["id"]


def training_ids(raw_table: RawTable, column: Column) -> "pd.Series[Any]":
    ids = read_ids(raw_table, column)
    if not len(ids):
        raise InputError(f"{raw_table.origin.name}: has no rows. Write the training ids to it.")
    return ids


def training_leaks(table: Table, is_test: Bools, training: Source) -> Iterator[str]:
    """A problem for each file of a training table that holds test ids."""
    column = id_column(table)
    for raw_table in read_raw_tables(training, names_of([column]), "the training table"):
        ids = training_ids(raw_table, column)
        yield from trained_on(table, is_test, ids, raw_table.origin.name)


def trained_on(table: Table, is_test: Bools, ids: "pd.Series[Any]", name: str) -> Iterator[str]:
    test_ids = table.frame["id"][is_test]
    if len(leaked := test_ids[positions(test_ids, ids) >= 0]):
        yield (
            f"{table.name}: {len(leaked):,} test rows were trained on, according to {name}: "
            f"ids {examples(leaked)}. Test on rows that no model has seen."
        )


def empty_splits(table: Table, is_test: Bools, policy: Policy) -> list[str]:
    counted = table.frame["weight"].to_numpy() > 0 if "weight" in table.frame else np.True_
    hashed = "" if "split" in table.frame else " after halving by hash"
    hashed += " (with a weight above 0)" if "weight" in table.frame else ""
    if not (is_test & counted).any():
        return [f'{table.name}: has no test rows{hashed}. Mark some "test" in a split column.']
    needs_some = policy.sets_rows_aside or (policy.fits_anything and "split" in table.frame)
    if needs_some and not (~is_test & counted).any():
        return [
            f'{table.name}: has no calibration rows{hashed}. Mark some "calibration" in a split '
            "column. Only a lone model under calibration: none, with a fixed threshold or no "
            "limits, needs none."
        ]
    return []
