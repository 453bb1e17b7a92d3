"""Reading and checking a table that has one row for each event."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from opmetrics.errors import InputError
from opmetrics.kinds.events.series import Windows
from opmetrics.metrics.arrays import Floats, Ints
from opmetrics.metrics.episodes import first_reaching
from opmetrics.policy import Policy
from opmetrics.tables.columns import Column
from opmetrics.tables.io.raw_table import RawTable
from opmetrics.tables.io.reading import Source, read_raw_tables
from opmetrics.tables.parsing.cells import Cells
from opmetrics.tables.rows import Rows, seconds
from opmetrics.tables.table import Table, frame_digest


@dataclass(frozen=True, eq=False)
class EventTable:
    name: str
    frame: pd.DataFrame
    """`entity` as text, and `start`, `end` and `at` as numbers."""
    dated: bool | None
    """Whether its times are dates and not plain numbers. None if it has no events."""
    zoned: frozenset[bool]
    """For its columns of times, whether they named a time zone."""

    @property
    def sha256(self) -> str:
        return frame_digest(self.frame)

    def windows_of(self, rows: Rows, starts: Ints, ends: Ints) -> Windows:
        """The events whose window meets the period in which their entity was scored."""
        assert rows.entity is not None and rows.time is not None
        if self.dated not in (None, rows.dated):
            kinds = ("plain numbers", "dates")
            raise InputError(
                f"{self.name}: its times are {kinds[not rows.dated]}, but those of the predictions "
                f"are {kinds[rows.dated]}. Use the same clock for both."
            )
        series_of = np.full(len(rows.entity.names) + 1, -1)  # the last is for unknown names
        series_of[rows.entity.codes[starts]] = np.arange(len(starts))
        series = series_of[rows.entity.names.get_indexer(pd.Index(self.frame["entity"]))]
        first = np.append(rows.time[starts], np.inf)[series]
        last = np.append(rows.time[ends - 1], -np.inf)[series]
        start, end, at = (self.frame[key].to_numpy() for key in ("start", "end", "at"))
        met = np.flatnonzero((start <= last) & (end >= first))
        bounds = starts[series[met]], ends[series[met]]
        first_row = first_reaching(rows.time, *bounds, start[met], strictly=False)
        beyond = first_reaching(rows.time, *bounds, end[met], strictly=True)
        return Windows(series[met], start[met], end[met], at[met], met, first_row, beyond)

    def other_zone(self, predictions: Table) -> Iterator[str]:
        """A warning if only one of this table and the predictions gives time zones."""
        if self.zoned - {predictions.zoned}:
            yield (
                f"Of {self.name} and {predictions.name}, only one gives time zones, so the other's "
                "times were read as UTC. If they are local, each window is off: add the zone."
            )

    def unscored(self, scored: frozenset[int]) -> Iterator[str]:
        """A warning about the events that no model had the chance to catch."""
        left_out = self.frame.drop(index=list(scored))
        if len(left_out) and not scored:
            raise InputError(
                f"{self.name}: none of its {len(left_out):,} events lies in the scored period of "
                f'its entity, such as "{left_out["entity"].iloc[0]}". Check that both tables name '
                "entities alike, and use the same clock."
            )
        if len(left_out):
            yield (
                f"{self.name}: {len(left_out):,} of {len(self.frame):,} events are left out, as "
                "their entity was not scored then, or at all. The first is on row "
                f'{left_out.index[0] + 1}, of "{left_out["entity"].iloc[0]}".'
            )


def read_events(source: Source, policy: Policy) -> EventTable:
    """Read and check the events table. All its problems are reported together."""
    named = policy.events.columns
    names = {
        "entity": named.entity or policy.columns.entity,
        "start": named.start,
        "end": named.end,
    }
    columns = [
        Column(key, name, "group" if key == "entity" else "time", f"events.columns.{key}")
        for key, name in (names | {"at": named.at}).items()
        if name
    ]
    raw_tables = read_raw_tables(source, [column.name for column in columns], "the events table")
    problems = [
        column.missing_from(raw_table)
        for raw_table in raw_tables
        for column in columns
        if not column.header_in(raw_table)
    ]
    parts = [] if problems else [_typed(raw_table, columns, problems) for raw_table in raw_tables]
    if problems:
        raise InputError(*problems)
    name = raw_tables[0].origin.name
    clocks = {dated for _, found in parts for dated in found}
    if len(clocks) > 1:
        raise InputError(
            f"{name}: mixes dates with plain numbers. Use one clock for all its times."
        )
    frame = pd.concat([frame for frame, _ in parts], ignore_index=True)
    for bad, rule in (
        (frame["end"] < frame["start"], "ends before it starts. Correct its window"),
        (frame["at"] < frame["start"], "happens before its window starts. Correct it"),
        (frame.duplicated(), "repeats an earlier one, and would count twice. Remove it"),
    ):
        if bad.any():
            problems.append(
                f"{name}, row {bad.argmax() + 1}: the event {rule} ({bad.sum():,} in all)."
            )
    if problems:
        raise InputError(*problems)
    times = [Cells(raw_tables[0], c.header_in(raw_tables[0]) or c.name) for c in columns[1:3]]
    zoned = frozenset(cells.names_zone for cells in times if len(cells.raw))
    return EventTable(name, frame, clocks.pop() if clocks else None, zoned)


def _typed(
    raw_table: RawTable, columns: list[Column], problems: list[str]
) -> tuple[pd.DataFrame, set[bool]]:
    frame: dict[str, Floats | pd.Series[str]] = {}
    clocks = set()
    for column in columns:
        cells = Cells(raw_table, column.header_in(raw_table) or column.name)
        if column.key == "entity":
            frame["entity"] = pd.Series(cells.groups()).astype("str")
        else:
            known = np.ones(raw_table.origin.rows, dtype=bool)
            if column.key == "at" and (known := (cells.text() != "").to_numpy()).any():
                # Empty cells are filled so that they parse. Below, they become the window's end.
                filled = cells.raw.where(known, cells.raw[known].iloc[0])
                cells = Cells(raw_table.with_column(cells.header, filled), cells.header)
            if column.key != "at" or known.any():
                times = cells.times()
                frame[column.key] = np.where(known, seconds(times), frame.get("end", np.nan))
                clocks |= {times.dtype.kind == "M"} if len(times) else set()
        problems += cells.problems
    return pd.DataFrame({"at": frame["end"]} | frame), clocks
