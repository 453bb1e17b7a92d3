"""The paired calibration and test rows of all the models in one evaluation."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from opmetrics.errors import InputError, NoLabelsYetError
from opmetrics.metrics.arrays import Bools
from opmetrics.tables.checks.leakage import empty_splits, split_problems, training_leaks
from opmetrics.tables.checks.pairing import align
from opmetrics.tables.ids import positions
from opmetrics.tables.io.reading import Source
from opmetrics.tables.layout import Layout, Splits
from opmetrics.tables.parsing.labels import absent_labels
from opmetrics.tables.partitions import InMemory, Paired, Partitions, Sample
from opmetrics.tables.rows import Rows, class_scores_in, selection
from opmetrics.tables.splitting import entity_count, mark_test_rows, needless_halving
from opmetrics.tables.table import Provenance, Table

CHALLENGER, CHAMPION, BASELINE = "challenger", "champion", "baseline"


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

    @property
    def name(self) -> str:
        return self.provenance[CHALLENGER].source

    @property
    def models(self) -> list[str]:
        return list(self.provenance)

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
    warnings += needless_halving(reference, layout.policy)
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
    )


def paired_columns(
    tables: Mapping[str, Table], layout: Layout
) -> tuple[Table, dict[str, pd.DataFrame]]:
    """The challenger's table, and every other model's `MODEL_KEYS` columns in the same order."""
    reference = layout.ordered(tables[CHALLENGER])
    others = {model: table for model, table in tables.items() if model != CHALLENGER}
    if "id" not in reference.columns:  # the rows then pair by their place in the kind's order
        others = {model: layout.ordered(table) for model, table in others.items()}
    own = {model: align(reference, table) for model, table in others.items()}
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
