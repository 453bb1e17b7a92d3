"""The tables of events: rows in order of entity and time, split so that no event is cut."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from opmetrics.errors import InputError
from opmetrics.kinds.events.event_table import EventTable, read_events
from opmetrics.kinds.events.series import SeriesRows, label_windows, series_bounds
from opmetrics.metrics.arrays import Bools, Floats
from opmetrics.metrics.episodes import series_order
from opmetrics.policy import Policy
from opmetrics.tables.columns import Role
from opmetrics.tables.io.reading import Source
from opmetrics.tables.layout import Layout, Splits
from opmetrics.tables.rows import Rows, seconds
from opmetrics.tables.splitting import FEW_ENTITIES
from opmetrics.tables.table import Provenance, Table


@dataclass(frozen=True, eq=False)
class EntityStatistics:
    """What the series of both splits have in common.

    Those of two partitions can be added, as no entity is in both.
    """

    entities: int
    test_entities: int
    longest_test_series: float
    window_lengths: Floats
    scored_events: frozenset[int]
    """The rows of the events table whose window meets a series."""
    dated: bool

    @classmethod
    def of(cls, calibration: SeriesRows, test: SeriesRows) -> Self:
        assert calibration.entity and test.entity and test.time is not None
        windows = calibration.windows, test.windows
        codes = calibration.entity.codes[calibration.starts], test.entity.codes[test.starts]
        return cls(
            entities=len(np.union1d(*codes)),
            test_entities=len(test.starts),
            longest_test_series=(test.time[test.ends - 1] - test.time[test.starts]).max(initial=0),
            window_lengths=np.concatenate([each.end - each.start for each in windows]),
            scored_events=frozenset(np.concatenate([each.number for each in windows]).tolist()),
            dated=test.dated,
        )

    def __add__(self, other: Self) -> "EntityStatistics":
        return EntityStatistics(
            self.entities + other.entities,
            self.test_entities + other.test_entities,
            max(self.longest_test_series, other.longest_test_series),
            np.concatenate([self.window_lengths, other.window_lengths]),
            self.scored_events | other.scored_events,
            self.dated,
        )

    @property
    def typical_window(self) -> float | None:
        return float(np.median(self.window_lengths)) if len(self.window_lengths) else None


class EventsLayout(Layout):
    def __init__(self, policy: Policy, events: EventTable | None = None) -> None:
        """With no table of events, each run of positive labels is one."""
        super().__init__(policy)
        self._events = events

    def roles(self) -> dict[str, Role]:
        roles = super().roles()
        if self.policy.events.table is not None:
            del roles["label"]
        return roles

    def with_events(self, source: Source) -> Self:
        return type(self)(self.policy, read_events(source, self.policy))

    def ordered(self, table: Table) -> Table:
        """The table by entity and time, with a warning where that order was not the table's."""
        entity, time = table.frame["entity"].cat.codes.to_numpy(), seconds(table.frame["time"])
        warnings = []
        if (order := series_order(entity, time)) is not None:
            entity, time = entity[order], time[order]
            as_read = order if table.order is None else table.order[order]
            frame = table.frame.take(order).reset_index(drop=True)
            table = replace(table, frame=frame, order=as_read)
            if len(back := np.flatnonzero((entity[1:] == entity[:-1]) & (order[1:] < order[:-1]))):
                warnings.append(
                    f"{table.place(int(back[0]) + 1)}: rows are out of time order, or a clock "
                    "steps back. They were sorted by time; a live stream needs them in that order."
                )
        if len(tied := np.flatnonzero((entity[1:] == entity[:-1]) & (time[1:] == time[:-1]))):
            warnings.append(
                f"{table.place(int(tied[0]) + 1)}: its entity already has a row at that time "
                f"({len(tied):,} in all). Such rows are all kept, in the table's order."
            )
        return replace(table, warnings=(*table.warnings, *warnings))

    def splits_in_time(self, table: Table, entities: int | None) -> bool:
        return "split" not in table.frame and (entities or 0) < FEW_ENTITIES

    def split(self, table: Table, is_test: Bools) -> Splits:
        rows = Rows.of(table.frame, table.order)
        whole = self._with_whole_events(table, rows, is_test)
        warnings: tuple[str, ...] = ()
        if len(moved := np.flatnonzero(whole != is_test)):
            warnings = (
                f"{table.place(int(moved[0]))}: the split cuts through an event. Such events count "
                f"as calibration, with {len(moved):,} rows that would have been test rows.",
            )
        calibration, test = self._series(rows.where(~whole)), self._series(rows.where(whole))
        return Splits(whole, calibration, test, warnings, EntityStatistics.of(calibration, test))

    def side_tables(
        self, statistics: EntityStatistics, table: Table
    ) -> tuple[dict[str, Provenance], list[str]]:
        if (events := self._events) is None:
            return {}, []
        warnings = [*events.other_zone(table), *events.unscored(statistics.scored_events)]
        return {"events": Provenance(events.name, len(events.frame), events.sha256)}, warnings

    def _series(self, rows: Rows) -> SeriesRows:
        """Some rows with their events, and labelled by them."""
        starts, ends = series_bounds(rows)
        if self._events is None:
            return SeriesRows.with_windows(rows, starts, label_windows(rows, starts, ends))
        series = SeriesRows.with_windows(rows, starts, self._events.windows_of(rows, starts, ends))
        return replace(series, label=series.timeline.in_window)

    def _with_whole_events(self, table: Table, rows: Rows, is_test: Bools) -> Bools:
        """The split, with each event that it cuts given wholly to calibration.

        Half an event would count as a miss for the model that warned of it early.
        """
        assert rows.entity is not None
        codes = rows.entity.codes
        turns = np.flatnonzero((is_test[1:] != is_test[:-1]) & (codes[1:] == codes[:-1])) + 1
        if len(again := turns[1:][codes[turns[1:]] == codes[turns[:-1]]]):
            raise InputError(
                f"{table.place(int(again[0]))}: its entity goes back and forth between the splits, "
                "which breaks up its episodes and its observed time. Split by entity, or at one "
                "time."
            )
        if not len(turns):
            return is_test
        windows, whole = self._series(rows).windows, is_test.copy()
        while True:  # moving one event may cut another that overlaps it
            tested = np.concatenate([[0], np.cumsum(whole)])
            inside = tested[windows.beyond] - tested[windows.first]
            if not (cut := (inside > 0) & (inside < windows.beyond - windows.first)).any():
                return whole
            for first, beyond in zip(windows.first[cut], windows.beyond[cut], strict=True):
                whole[first:beyond] = False
