"""The paired calibration and test rows of all the models in one evaluation."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Bools, Ints
from opmetrics.policy import Policy
from opmetrics.tables.pairing import align
from opmetrics.tables.reading import Source
from opmetrics.tables.rows import InMemory, Paired, Partitions, Rows, Sample
from opmetrics.tables.splitting import mark_test_rows, shared_groups, trained_on
from opmetrics.tables.table import Table

CHALLENGER, CHAMPION, BASELINE = "challenger", "champion", "baseline"


@dataclass(frozen=True)
class Provenance:
    """Which data one model was judged on."""

    source: str
    rows: int
    sha256: str
    validation: tuple[dict[str, Any], ...]


@dataclass(frozen=True, eq=False)
class Dataset:
    calibration: Paired
    test: Partitions
    calibration_rows: int
    test_rows: int
    provenance: Mapping[str, Provenance]
    warnings: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.provenance[CHALLENGER].source

    def sample(self, model: str) -> Sample:
        return Sample(self.test, model)


def pair(tables: Mapping[str, Table], policy: Policy, training: Iterable[Source] = ()) -> Dataset:
    """Pair each model's table with the challenger's, split them, and refuse any leak."""
    reference = tables[CHALLENGER]
    own = {model: align(reference, t) for model, t in tables.items() if model != CHALLENGER}
    if "champion_score" in reference.frame:
        own[CHAMPION] = reference.frame[["champion_score"]].set_axis(["score"], axis="columns")

    is_test = mark_test_rows(reference, policy)
    problems = [
        *_empty_splits(reference, is_test, policy),
        *shared_groups(reference, is_test, policy),
    ]
    problems += [
        problem for source in training for problem in trained_on(reference, is_test, source)
    ]
    if problems:
        raise InputError(*problems)

    whole = Rows.of(reference.frame)

    def split(chosen: Bools) -> Paired:
        rows: Ints | slice = slice(None) if chosen.all() else np.flatnonzero(chosen)
        shared = whole.take(rows)
        return {CHALLENGER: shared} | {
            model: replace(shared, score=frame["score"].to_numpy()[rows])
            for model, frame in own.items()
        }

    return Dataset(
        calibration=split(~is_test),
        test=InMemory(split(is_test)),
        calibration_rows=int(np.count_nonzero(~is_test)),
        test_rows=int(np.count_nonzero(is_test)),
        provenance={
            model: _provenance(tables.get(model, reference)) for model in (CHALLENGER, *own)
        },
        warnings=tuple(dict.fromkeys(w for table in tables.values() for w in table.warnings)),
    )


def _provenance(table: Table) -> Provenance:
    return Provenance(table.name, len(table.frame), table.sha256, table.validation)


def _empty_splits(table: Table, is_test: Bools, policy: Policy) -> list[str]:
    counted = table.frame["weight"].to_numpy() > 0 if "weight" in table.frame else np.True_
    hashed = "" if "split" in table.frame else " after halving by hash"
    hashed += " (with a weight above 0)" if "weight" in table.frame else ""
    if not (is_test & counted).any():
        return [f'{table.name}: has no test rows{hashed}. Mark some "test" in a split column.']
    if policy.fits_anything and not (~is_test & counted).any():
        return [
            f'{table.name}: has no calibration rows{hashed}. Mark some "calibration" in a split '
            "column, or fit nothing: calibration: none, with a fixed threshold or no limits."
        ]
    return []
