"""Pairs the rows of all the models in one evaluation, and splits them into calibration and test."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from opmetrics.errors import InputError, NoLabelsYetError
from opmetrics.metrics.arrays import Bools, Ints
from opmetrics.names import CHALLENGER, CHAMPION, LIVE
from opmetrics.tables.columns import MODEL_KEYS, is_models_own
from opmetrics.tables.ids import examples, positions
from opmetrics.tables.layout import Layout, Splits
from opmetrics.tables.parsing.typed import absent_labels
from opmetrics.tables.partitions import InMemory, Paired, Partitions, Sample
from opmetrics.tables.reader import Source
from opmetrics.tables.rows import Rows, class_scores_in, selection
from opmetrics.tables.splits import (
    empty_splits,
    entity_count,
    halved_neighbours,
    mark_test_rows,
    on_halving,
    split_problems,
    training_leaks,
)
from opmetrics.tables.table import Provenance, Table, require_same_columns
from opmetrics.threads import MANY_ROWS, in_threads

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Dataset:
    calibration: Partitions
    test: Partitions
    calibration_rows: int
    test_rows: int
    provenance: Mapping[str, Provenance]
    """Where each model's table came from."""
    side_tables: Mapping[str, Provenance]
    """Where any other table that the kind read came from, such as the events table."""
    warnings: tuple[str, ...]
    statistics: Any = None
    """The `Splits.statistics` of the whole table."""
    unanswered: int = 0
    """How many rows were picked for a label, and have none."""
    is_waiting: bool = False
    """Whether some rows have no final label yet."""
    could_use_all_rows: bool = False
    """Whether the rows were halved, and would not be under `gate.rows: all`."""

    @property
    def name(self) -> str:
        return self.provenance[CHALLENGER].source

    @property
    def models(self) -> list[str]:
        """The roles of the models that are judged. `LIVE` is not a further model."""
        return [model for model in self.provenance if model != LIVE]

    def on_each_model(self, work: Callable[[str], T], *models: str) -> dict[str, T]:
        """What `work` gives for some models, or for all. On a large table, they run at once."""
        chosen = models or self.models
        is_worth_it = len(self.test) == 1 and self.test_rows >= MANY_ROWS  # partitions have threads
        found = in_threads(work, chosen, len(chosen) if is_worth_it else 1)
        return dict(zip(chosen, found, strict=True))

    def as_served(self, model: str) -> str:
        """The role whose scores the live decision gets, where `model` is the live version's."""
        return LIVE if LIVE in self.provenance else model

    def only_as_served(self) -> "Dataset":
        """A dataset of the live version alone, with the scores that production gives it."""
        if LIVE not in self.provenance:
            return self
        calibration, test = (
            InMemory({CHALLENGER: split.excerpt(LIVE)}) for split in (self.calibration, self.test)
        )
        provenance = {CHALLENGER: self.provenance[LIVE]}
        return replace(self, calibration=calibration, test=test, provenance=provenance)

    @property
    def tables(self) -> dict[str, Provenance]:
        return {**self.provenance, **self.side_tables}

    def test_sample(self, model: str) -> Sample:
        """The rows on which a model is judged."""
        return Sample(self.test, model)

    def calibration_sample(self, model: str) -> Sample:
        """The rows on which a model's decision may be fitted."""
        return Sample(self.calibration, model)

    def samples(self, model: str) -> list[Sample]:
        """A model's test rows, and its calibration rows if there are any."""
        calibration = [self.calibration_sample(model)] if self.calibration_rows else []
        return [self.test_sample(model), *calibration]


def pair(
    tables: Mapping[str, Table],
    layout: Layout,
    training: Iterable[Source] = (),
    *,
    may_lack_labels: bool = False,
) -> Dataset:
    """Pair each model's table with the challenger's, split them, and refuse any leak.

    With `may_lack_labels`, a split may have no labelled row.
    """
    provenance = {model: table.provenance for model, table in tables.items()}
    reference, own = paired_columns(tables, layout)
    is_test = mark_test_rows(reference, layout, entity_count(reference))
    problems = [*absent_labels(reference, layout), *split_problems(reference, is_test, layout)]
    is_waiting = bool(reference.immature or reference.unlabelled)
    if is_waiting and (empty := list(empty_splits(reference, is_test, layout.policy))):
        if not may_lack_labels:
            fix = "Or wait for more labels; if those answer a request, set labelling.probability."
            raise NoLabelsYetError(*(f"{each} {fix}" for each in empty))
        problems = [problem for problem in problems if problem not in empty]
    problems += [p for source in training for p in training_leaks(reference, is_test, source)]
    if problems:
        raise InputError(*problems)

    splits = layout.split(reference, is_test)
    if not (len(splits.test) or may_lack_labels):
        raise InputError(f"{reference.name}: all its test rows lie in events that the split cuts.")
    if "champion_score" in reference.frame:
        provenance[CHAMPION] = replace(provenance[CHALLENGER], sha256=reference.champion_sha256)
    side_tables, side_table_warnings = layout.side_tables(splits.statistics, reference)
    model_warnings = [warning for table in tables.values() for warning in table.warnings]
    warnings = [*reference.warnings, *splits.warnings, *model_warnings, *side_table_warnings]
    warnings += [*on_halving(reference, layout.policy), *halved_neighbours(reference, layout)]
    calibration, test = for_each_model(splits, own)
    unlabelled = _unlabelled(tables, splits, layout)
    return Dataset(
        calibration=InMemory(calibration, unlabelled.get(False)),
        test=InMemory(test, unlabelled.get(True)),
        calibration_rows=len(splits.calibration),
        test_rows=len(splits.test),
        provenance=provenance,
        side_tables=side_tables,
        warnings=tuple(dict.fromkeys(warnings)),
        statistics=splits.statistics,
        unanswered=reference.unanswered,
        is_waiting=is_waiting,
        could_use_all_rows=layout.policy.sets_rows_aside
        and not (layout.policy.needs_halves_for or "split" in reference.frame),
    )


def paired_columns(
    tables: Mapping[str, Table], layout: Layout
) -> tuple[Table, dict[str, pd.DataFrame]]:
    """The challenger's table, and every other model's `MODEL_KEYS` columns in the same order."""
    reference = layout.ordered(tables[CHALLENGER])
    others = {model: table for model, table in tables.items() if model != CHALLENGER}
    if "id" not in reference.columns:  # the rows then pair by their place in the kind's order
        others = {model: layout.ordered(table) for model, table in others.items()}
    own = {model: _align(reference, table) for model, table in others.items()}
    return reference, own | _champions_column(reference.frame)


def for_each_model(splits: Splits, own: Mapping[str, pd.DataFrame]) -> tuple[Paired, Paired]:
    """The calibration rows and the test rows, as each model scored them."""
    calibration = _scored(splits.calibration, own, ~splits.is_test)
    return calibration, _scored(splits.test, own, splits.is_test)


def _scored(shared: Rows, own: Mapping[str, pd.DataFrame], chosen: Bools) -> Paired:
    rows = selection(chosen) if own else slice(None)

    def part(frame: pd.DataFrame, key: str) -> Any:
        return frame[key].to_numpy()[rows] if key in frame else None

    return {CHALLENGER: shared} | {
        model: replace(
            shared,
            score=part(frame, "score"),
            class_scores={name: each[rows] for name, each in class_scores_in(frame).items()},
            second=part(frame, "second_score"),
            latency=part(frame, "latency"),
        )
        for model, frame in own.items()
    }


def _unlabelled(tables: Mapping[str, Table], splits: Splits, layout: Layout) -> dict[bool, Paired]:
    """Each model's rows that have no label, by whether they are test rows.

    A cost that is not known yet is taken as typical.
    """
    if (reference := tables[CHALLENGER].unlabelled) is None:
        return {}
    frame, rows = reference.frame, Rows.of(reference.frame)
    own = _champions_column(frame) | {
        model: other.frame.take(positions(frame["id"], other.frame["id"]))
        for model, table in tables.items()
        if model != CHALLENGER and (other := table.unlabelled) is not None
    }
    numbers = dict(rows.numbers)
    labelled = splits.test if len(splits.test) else splits.calibration
    for name, known in labelled.numbers.items() if len(labelled) else ():
        values = numbers.get(name, np.full(len(rows), np.nan))
        numbers[name] = np.where(np.isnan(values), np.median(known), values)
    rows, is_test = replace(rows, numbers=numbers), np.ones(len(rows), dtype=bool)
    if labelled.independent:
        is_test = mark_test_rows(reference, layout, None)
    sides = {side: is_test == side for side in (False, True)}
    return {side: _scored(rows.where(at), own, at) for side, at in sides.items() if at.any()}


def _champions_column(frame: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The champion's own columns, where one table holds both models."""
    if "champion_score" not in frame:
        return {}
    return {CHAMPION: frame[["champion_score"]].set_axis(["score"], axis="columns")}


def _align(reference: Table, other: Table) -> pd.DataFrame:
    """The other model's own columns, in the order of the reference's rows."""
    require_same_columns(reference, other, ignore=MODEL_KEYS)
    order = _order(reference, other)
    _require_same_unlabelled(reference, other)
    frame = other.frame.drop(columns="id", errors="ignore")
    frame = frame if order is None else frame.take(order).reset_index(drop=True)
    if problems := list(_disagreements(reference, other, frame)):
        raise InputError(*problems)
    return frame[[*filter(is_models_own, frame.columns)]]


def _order(reference: Table, other: Table) -> Ints | None:
    """Each reference row's position in the other table, or None if the orders already agree."""
    sizes = len(reference.frame), len(other.frame)
    if "id" not in reference.columns:
        if sizes[0] != sizes[1]:
            raise InputError(
                f"{reference.name} has {sizes[0]:,} rows and {other.name} has {sizes[1]:,}. "
                "Score both models on the same rows, and name their id in columns.id."
            )
        return None
    ids, other_ids = reference.frame["id"], other.frame["id"]
    if sizes[0] == sizes[1] and ids.dtype == other_ids.dtype and ids.equals(other_ids):
        return None
    order = positions(ids, other_ids, (reference.hash_ids, other.hash_ids))
    if sizes[0] == sizes[1] and (order >= 0).all():
        return order
    unmatched = (
        (reference, other, ids[order < 0]),
        (other, reference, other_ids[positions(other_ids, ids) < 0]),
    )
    raise InputError(
        *(
            f"{lacks.name} lacks {len(lone):,} of the {len(has.frame):,} rows of {has.name}, with "
            f"the ids {examples(lone)}. Score both models on the same rows."
            for has, lacks, lone in unmatched
            if len(lone)
        )
    )


def _require_same_unlabelled(reference: Table, other: Table) -> None:
    if "id" not in reference.columns and (reference.unlabelled or other.unlabelled):
        raise InputError(
            f"{reference.name}: rows that have no label can only be paired by id. Name its column "
            "in columns.id."
        )
    ids, other_ids = (
        pd.Series([], dtype="str") if table.unlabelled is None else table.unlabelled.frame["id"]
        for table in (reference, other)
    )
    lone = pd.concat([ids[positions(ids, other_ids) < 0], other_ids[positions(other_ids, ids) < 0]])
    if len(lone):
        raise InputError(
            f"Of {reference.name} and {other.name}, only one has the unlabelled ids "
            f"{examples(lone)} ({len(lone):,} in all). Score both models on the same rows."
        )


def _disagreements(reference: Table, other: Table, aligned: pd.DataFrame) -> Iterator[str]:
    for key, column in reference.columns.items():
        if key == "id" or is_models_own(key):
            continue
        rows = np.flatnonzero(_differ(reference.frame[key], aligned[key], column.role == "time"))
        if not len(rows):
            continue
        if "id" in reference.columns:
            which = f"with the ids {examples(reference.frame['id'].iloc[rows])}"
        else:
            which = "paired by position because there is no id column"
        yield (
            f'{reference.place(int(rows[0]))}, column "{column.name}": differs from {other.name} '
            f"on {len(rows):,} of {len(aligned):,} rows, {which}. Export both from the same data."
        )


def _differ(reference: "pd.Series[Any]", other: "pd.Series[Any]", exactly: bool) -> Bools:
    if isinstance(reference.dtype, pd.CategoricalDtype):
        recoded = reference.cat.categories.get_indexer(other.cat.categories)
        return np.asarray(reference.cat.codes.to_numpy() != recoded[other.cat.codes.to_numpy()])
    differ = np.asarray(reference != other)
    if reference.dtype.kind == "f" and not exactly and differ.any():
        # A text format may have lost the last digits.
        return ~np.isclose(reference, other, rtol=1e-9, atol=0)
    return differ
