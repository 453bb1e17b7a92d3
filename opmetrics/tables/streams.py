"""Rows as streams: in order of entity and time, with their events."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Bools, Floats
from opmetrics.metrics.episodes import stream_order, stream_starts
from opmetrics.tables.rows import Rows, seconds
from opmetrics.tables.table import Table
from opmetrics.tables.windows import EventTable, label_windows

FEW_ENTITIES = 20
"""With fewer, halving them would leave too few on either side, so each stream is halved."""


@dataclass(frozen=True)
class Fleet:
    """What the streams of both splits have in common."""

    entities: int
    test_entities: int
    longest_test_stream: float
    typical_window: float | None
    dated: bool


@dataclass(frozen=True, eq=False)
class Census:
    """What one partition adds to the `Fleet`. No entity spans two."""

    entities: int
    test_entities: int
    longest_test_stream: float
    windows: Floats
    events: frozenset[int]
    """The rows of the events table that were scored."""

    @classmethod
    def of(cls, calibration: Rows, test: Rows) -> Self:
        assert calibration.entity and test.entity and test.time is not None
        windows = [rows.windows for rows in (calibration, test) if rows.windows]
        codes = [calibration.entity.codes[calibration.starts], test.entity.codes[test.starts]]
        return cls(
            entities=len(np.union1d(*codes)),
            test_entities=len(test.starts),
            longest_test_stream=(test.time[test.ends - 1] - test.time[test.starts]).max(initial=0),
            windows=np.concatenate([w.end - w.start for w in windows]),
            events=frozenset(np.concatenate([w.number for w in windows]).tolist()),
        )

    def __add__(self, other: Self) -> "Census":
        return Census(
            self.entities + other.entities,
            self.test_entities + other.test_entities,
            max(self.longest_test_stream, other.longest_test_stream),
            np.concatenate([self.windows, other.windows]),
            self.events | other.events,
        )

    def fleet(self, dated: bool) -> Fleet:
        typical = float(np.median(self.windows)) if len(self.windows) else None
        return Fleet(self.entities, self.test_entities, self.longest_test_stream, typical, dated)


def in_stream_order(table: Table) -> Table:
    """The table by entity and time, with a warning where that had to be guessed at."""
    entity, time = table.frame["entity"].cat.codes.to_numpy(), seconds(table.frame["time"])
    warnings = []
    if (order := stream_order(entity, time)) is not None:
        entity, time = entity[order], time[order]
        as_read = order if table.order is None else table.order[order]
        table = replace(table, frame=table.frame.take(order).reset_index(drop=True), order=as_read)
        if len(back := np.flatnonzero((entity[1:] == entity[:-1]) & (order[1:] < order[:-1]))):
            warnings.append(
                f"{table.place(int(back[0]) + 1)}: rows are out of time order, or a clock steps "
                "back. They were sorted by time; a live stream needs them in that order."
            )
    if len(tied := np.flatnonzero((entity[1:] == entity[:-1]) & (time[1:] == time[:-1]))):
        warnings.append(
            f"{table.place(int(tied[0]) + 1)}: its entity already has a row at that time "
            f"({len(tied):,} in all). Such rows are all kept, in the table's order."
        )
    return replace(table, warnings=(*table.warnings, *warnings))


def later_halves(table: Table) -> Bools:
    """The second half of each entity's rows."""
    starts = stream_starts(table.frame["entity"].cat.codes.to_numpy())
    sizes = np.diff(starts, append=len(table.frame))
    return np.arange(len(table.frame)) >= np.repeat(starts + sizes // 2, sizes)


def with_events(rows: Rows, events: EventTable | None) -> Rows:
    """Rows of one split with their events, and labelled by them."""
    if events is None:
        return replace(rows, windows=label_windows(rows))
    rows = replace(rows, windows=events.windows_of(rows))
    return replace(rows, label=rows.timeline.in_window)


def with_whole_events(
    table: Table, rows: Rows, is_test: Bools, events: EventTable | None
) -> tuple[Bools, tuple[str, ...]]:
    """The split, with each event that it cuts given wholly to calibration, and a warning if any.

    Half an event would count as a miss for the model that warned of it early.
    """
    assert rows.entity is not None
    codes = rows.entity.codes
    turns = np.flatnonzero((is_test[1:] != is_test[:-1]) & (codes[1:] == codes[:-1])) + 1
    if len(again := turns[1:][codes[turns[1:]] == codes[turns[:-1]]]):
        raise InputError(
            f"{table.place(int(again[0]))}: its entity goes back and forth between the splits, "
            "which breaks up its episodes and its observed time. Split by entity, or at one time."
        )
    if not len(turns):
        return is_test, ()
    timeline, whole = with_events(rows, events).timeline, is_test.copy()
    while True:  # moving one event may cut another that overlaps it
        tested = np.concatenate([[0], np.cumsum(whole)])
        inside = tested[timeline.beyond] - tested[timeline.first]
        if not (cut := (inside > 0) & (inside < timeline.beyond - timeline.first)).any():
            break
        for first, beyond in zip(timeline.first[cut], timeline.beyond[cut], strict=True):
            whole[first:beyond] = False
    if not len(moved := np.flatnonzero(whole != is_test)):
        return is_test, ()
    return whole, (
        f"{table.place(int(moved[0]))}: the split cuts through an event. Such events count as "
        f"calibration, with {len(moved):,} rows that would have been test rows.",
    )
