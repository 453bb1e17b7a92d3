"""Reads and checks a table that has one row for each event."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from opmetrics.errors import InputError
from opmetrics.kinds.events.series import Reach, Windows, rows_between, series_bounds
from opmetrics.metrics.arrays import Floats
from opmetrics.policy import Policy
from opmetrics.policy.sections import EventColumns
from opmetrics.tables.columns import Column
from opmetrics.tables.parsing.cells import Cells
from opmetrics.tables.raw_table import RawTable
from opmetrics.tables.reader import Source, read_raw_tables
from opmetrics.tables.rows import Rows, seconds
from opmetrics.tables.table import Table, frame_digest

ONE_STREAM = "the stream"
"""The name of the only entity, where the policy names no column of them."""


@dataclass(frozen=True, eq=False)
class EventTable:
    name: str
    frame: pd.DataFrame
    """`entity` as text, and `start`, `end`, `at` and perhaps `price` as numbers."""
    dated: bool | None
    """Whether its times are dates and not plain numbers. None if it has no events."""
    zoned: frozenset[bool]
    """For its columns of times, whether they named a time zone."""

    @property
    def sha256(self) -> str:
        return frame_digest(self.frame)

    def windows_of(self, rows: Rows, reach: Reach) -> Windows:
        """The events whose window meets the period in which their entity was scored."""
        assert rows.entity is not None and rows.time is not None
        if self.dated not in (None, rows.dated):
            kinds = ("plain numbers", "dates")
            raise InputError(
                f"{self.name}: its times are {kinds[not rows.dated]}, but those of the predictions "
                f"are {kinds[rows.dated]}. Use the same clock for both."
            )
        starts, ends = series_bounds(rows)
        series_of = np.full(len(rows.entity.names) + 1, -1)  # the last is for unknown names
        series_of[rows.entity.codes[starts]] = np.arange(len(starts))
        series = series_of[rows.entity.names.get_indexer(pd.Index(self.frame["entity"]))]
        first = np.append(rows.time[starts], np.inf)[series]
        last = np.append(rows.time[ends - 1], -np.inf)[series]
        start, end, at = (self.frame[key].to_numpy() for key in ("start", "end", "at"))
        start, end = reach.widened(start, end)
        price = self.frame["price"].to_numpy() if "price" in self.frame else np.zeros(len(at))
        met = np.flatnonzero((start <= last) & (end >= first))
        series, start, end = series[met], start[met], end[met]
        inside = rows_between(rows.time, starts[series], ends[series], start, end)
        return Windows(series, start, end, at[met], price[met], met, *inside)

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
                "entities alike, and use the same clock. If an alarm counts from some time before "
                "an event, set events.before."
            )
        if len(left_out):
            yield (
                f"{self.name}: {len(left_out):,} of {len(self.frame):,} events are left out, as "
                "their entity was not scored then, or at all. The first is on row "
                f'{left_out.index[0] + 1}, of "{left_out["entity"].iloc[0]}".'
            )


def read_events(source: Source, policy: Policy) -> EventTable:
    """Read and check the events table. All its problems are reported together."""
    columns = _columns(policy)
    raw_tables = read_raw_tables(source, [column.name for column in columns], "the events table")
    problems = [
        column.missing_from(raw_table)
        for raw_table in raw_tables
        for column in columns
        if column.required and not column.header_in(raw_table)
    ]
    if problems and policy.events.columns.at is None:
        problems[-1] += " For events that are one moment, name its column in events.columns.at."
    parts = [] if problems else [_typed(each, columns, policy, problems) for each in raw_tables]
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
        (
            frame.duplicated(["entity", "start", "end", "at"]),
            "repeats an earlier one, and would count twice. Remove it",
        ),
    ):
        if bad.any():
            problems.append(
                f"{name}, row {bad.argmax() + 1}: the event {rule} ({bad.sum():,} in all)."
            )
    if problems:
        raise InputError(*problems)
    headers = [column.header_in(raw_tables[0]) for column in columns if column.role == "time"]
    times = [Cells(raw_tables[0], header) for header in headers if header][:2]
    zoned = frozenset(cells.names_zone for cells in times if len(cells.raw))
    return EventTable(name, frame, clocks.pop() if clocks else None, zoned)


def _columns(policy: Policy) -> list[Column]:
    """The columns to read. If `at` is named, the default start and end columns are optional."""
    named, usual, columns = policy.events.columns, EventColumns(), []
    if entity := named.entity or policy.columns.entity:
        columns.append(Column("entity", entity, "group", "events.columns.entity"))
    for key, name in (("start", named.start), ("end", named.end), ("at", named.at)):
        is_required = named.at is None or name != getattr(usual, key)
        columns += [Column(key, name, "time", f"events.columns.{key}", is_required)] if name else []
    if isinstance(price := policy.cell_costs.false_negative, str):
        columns.append(Column("price", price, "amount", "costs.false_negative"))
    return columns


def _typed(
    raw_table: RawTable, columns: list[Column], policy: Policy, problems: list[str]
) -> tuple[pd.DataFrame, set[bool]]:
    frame: dict[str, Floats | pd.Series[str]] = {
        "entity": pd.Series([ONE_STREAM] * raw_table.origin.rows, dtype="str")
    }
    clocks = set()
    for column in columns:
        if (header := column.header_in(raw_table)) is None:
            continue
        cells = Cells(raw_table, header)
        if column.key == "entity":
            frame["entity"] = pd.Series(cells.groups()).astype("str")
        elif column.key == "price":
            frame["price"] = _prices(cells, policy)
        else:
            known = np.ones(raw_table.origin.rows, dtype=bool)
            may_be_empty = column.key == "at" and "end" in frame and "start" in frame
            if may_be_empty and (known := (cells.text() != "").to_numpy()).any():
                # Empty cells are filled so that they parse. Below, they become the event's end.
                filled = cells.raw.where(known, cells.raw[known].iloc[0])
                cells = Cells(raw_table.with_column(cells.header, filled), cells.header)
            if not may_be_empty or known.any():
                times = cells.times()
                frame[column.key] = np.where(known, seconds(times), frame.get("end", np.nan))
                clocks |= {times.dtype.kind == "M"} if len(times) else set()
        problems += cells.problems
    at = frame["at" if "at" in frame else "end"]
    return pd.DataFrame(dict.fromkeys(("start", "end", "at"), at) | frame), clocks


def _prices(cells: Cells, policy: Policy) -> Floats:
    prices, least = cells.numbers(), max(float(policy.cell_costs.true_positive), 0)
    fix = "A missed event must cost at least 0, and at least as much as one that is caught."
    cells.refuse(prices < least, f"is under {least:g}", fix)
    return prices
