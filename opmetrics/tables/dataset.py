"""The paired calibration and test rows of all the models in one evaluation."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Bools, Ints
from opmetrics.policy import Policy
from opmetrics.tables.locating import locate
from opmetrics.tables.pairing import align
from opmetrics.tables.reading import Source
from opmetrics.tables.rows import InMemory, Paired, Partitions, Rows, Sample
from opmetrics.tables.splitting import entity_count, mark_test_rows, split_problems, training_leaks
from opmetrics.tables.streams import Census, Fleet, in_stream_order, with_events, with_whole_events
from opmetrics.tables.table import Table
from opmetrics.tables.windows import EventTable, read_events

CHALLENGER, CHAMPION, BASELINE = "challenger", "champion", "baseline"


@dataclass(frozen=True)
class Provenance:
    """Which data one model was judged on."""

    source: str
    rows: int
    sha256: str
    validation: tuple[dict[str, Any], ...] = ()


@dataclass(frozen=True, eq=False)
class Dataset:
    calibration: Partitions
    test: Partitions
    calibration_rows: int
    test_rows: int
    provenance: Mapping[str, Provenance]
    """Of each model's table, and of the table of `events` if there is one."""
    warnings: tuple[str, ...]
    fleet: Fleet | None = None
    """For `kind: events`."""

    @property
    def name(self) -> str:
        return self.provenance[CHALLENGER].source

    @property
    def models(self) -> list[str]:
        return [model for model in self.provenance if model != "events"]

    def sample(self, model: str) -> Sample:
        return Sample(self.test, model)

    def fitting(self, model: str) -> Sample:
        """The rows that a model's decision may be fitted on."""
        return Sample(self.calibration, model)

    def of_streams(self, census: Census, events: EventTable | None, table: Table) -> Self:
        """This dataset, with what `kind: events` adds."""
        data = replace(self, fleet=census.fleet(table.frame["time"].dtype.kind == "M"))
        if events is None:
            return data
        source = {"events": Provenance(events.name, len(events.frame), events.sha256)}
        warnings = (*self.warnings, *events.other_zone(table), *events.unscored(census.events))
        return replace(data, provenance={**self.provenance, **source}, warnings=warnings)


def pair(
    tables: Mapping[str, Table],
    policy: Policy,
    training: Iterable[Source] = (),
    events: Source | None = None,
) -> Dataset:
    """Pair each model's table with the challenger's, split them, and refuse any leak."""
    provenance = {model: _provenance(table) for model, table in tables.items()}
    event_table = load_events(policy, events)
    reference, own = paired_columns(tables, policy)
    is_test = mark_test_rows(reference, policy, entity_count(reference))
    problems = split_problems(reference, is_test, policy)
    problems += [p for source in training for p in training_leaks(reference, is_test, source)]
    if problems:
        raise InputError(*problems)

    calibration, test, cuts = split(reference, own, is_test, policy, event_table)
    warnings = [*reference.warnings, *cuts, *(w for t in tables.values() for w in t.warnings)]
    if "champion_score" in reference.frame:
        provenance[CHAMPION] = replace(provenance[CHALLENGER], sha256=reference.champion_sha256)
    if not len(test[CHALLENGER]):
        raise InputError(f"{reference.name}: all its test rows lie in events that the split cuts.")
    data = Dataset(
        calibration=InMemory(calibration),
        test=InMemory(test),
        calibration_rows=len(calibration[CHALLENGER]),
        test_rows=len(test[CHALLENGER]),
        provenance=provenance,
        warnings=tuple(dict.fromkeys(warnings)),
    )
    if policy.kind != "events":
        return data
    census = Census.of(calibration[CHALLENGER], test[CHALLENGER])
    return data.of_streams(census, event_table, reference)


def load_events(policy: Policy, source: Source | None) -> EventTable | None:
    if policy.events.table is None:
        return None
    return read_events(locate(policy.events.table, policy) if source is None else source, policy)


def paired_columns(
    tables: Mapping[str, Table], policy: Policy
) -> tuple[Table, dict[str, pd.DataFrame]]:
    """The challenger's table, and in its order the columns that are each other model's own."""
    reference = tables[CHALLENGER]
    others = {model: table for model, table in tables.items() if model != CHALLENGER}
    if policy.kind == "events":
        reference = in_stream_order(reference)
        if "id" not in reference.columns:  # then entity and time pair the rows
            others = {model: in_stream_order(table) for model, table in others.items()}
    own = {model: align(reference, table) for model, table in others.items()}
    if "champion_score" in reference.frame:
        own[CHAMPION] = reference.frame[["champion_score"]].set_axis(["score"], axis="columns")
    return reference, own


def split(
    table: Table,
    own: Mapping[str, pd.DataFrame],
    is_test: Bools,
    policy: Policy,
    events: EventTable | None,
) -> tuple[Paired, Paired, tuple[str, ...]]:
    """The calibration rows, the test rows, and any warning about the line between them."""
    whole = Rows.of(table.frame, table.order)
    warnings: tuple[str, ...] = ()
    if policy.kind == "events":
        is_test, warnings = with_whole_events(table, whole, is_test, events)
    return (
        _take(whole, own, ~is_test, policy, events),
        _take(whole, own, is_test, policy, events),
        warnings,
    )


def _take(
    whole: Rows,
    own: Mapping[str, pd.DataFrame],
    chosen: Bools,
    policy: Policy,
    events: EventTable | None,
) -> Paired:
    """The rows of one split, as each model scored them."""
    rows: Ints | slice = slice(None) if chosen.all() else np.flatnonzero(chosen)
    shared = whole.take(rows)
    shared = with_events(shared, events) if policy.kind == "events" else shared

    def part(frame: pd.DataFrame, key: str) -> Any:
        return frame[key].to_numpy()[rows] if key in frame else None

    return {CHALLENGER: shared} | {
        model: replace(
            shared,
            score=part(f, "score"),
            second=part(f, "second_score"),
            latency=part(f, "latency"),
        )
        for model, f in own.items()
    }


def _provenance(table: Table) -> Provenance:
    return Provenance(table.name, len(table.frame), table.sha256, table.validation)
