"""The tables of events: rows in order of entity and time, split so that no event is cut."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from opmetrics.errors import InputError
from opmetrics.kinds.events.event_table import ONE_STREAM, EventTable, read_events
from opmetrics.kinds.events.series import Reach, SeriesRows, label_windows, series_bounds
from opmetrics.kinds.events.settings import EntityStatistics
from opmetrics.metrics.arrays import Bools
from opmetrics.metrics.episodes import series_order
from opmetrics.policy import Policy
from opmetrics.tables.columns import Column, Role
from opmetrics.tables.layout import Layout, Splits
from opmetrics.tables.parsing.cells import Cells
from opmetrics.tables.reader import Source
from opmetrics.tables.rows import Rows, seconds
from opmetrics.tables.splits import FEW_ENTITIES
from opmetrics.tables.table import Provenance, Table
from opmetrics.tables.units import length_of

_MOST_TIES = 0.1  # of the rows of what is said to be one stream


class EventsLayout(Layout):
    def __init__(self, policy: Policy, events: EventTable | None = None) -> None:
        """With no table of events, each run of positive labels is an event."""
        super().__init__(policy)
        self._events = events

    def roles(self) -> dict[str, Role]:
        roles = super().roles()
        if self.policy.events.table is not None:
            del roles["label"]
        return roles

    def own_columns(self) -> list[Column]:
        """None, because a cost column belongs to the events table and not to the predictions."""
        return []

    def check_cells(self, values: dict[str, Any], cells: Mapping[str, Cells]) -> None:
        if "time" not in values:
            return
        if not self.policy.columns.entity:
            codes = np.zeros(len(values["time"]), dtype=np.int8)
            values["entity"] = pd.Categorical.from_codes(codes, pd.Index([ONE_STREAM], dtype="str"))
        if self.policy.events.time_unit and values["time"].dtype.kind == "M":
            cells["time"].problems.append(
                f'{cells["time"].raw_table.origin.name}, column "{cells["time"].header}": holds '
                "dates, but events.time_unit is for a time of plain numbers. Remove that key."
            )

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
            if not self.policy.columns.entity and len(tied) > _MOST_TIES * len(time):
                raise InputError(
                    f"{table.place(int(tied[0]) + 1)}: another row has the same time "
                    f"({len(tied):,} in all), so the table seems to hold several streams. Name the "
                    "column that tells them apart in columns.entity."
                )
            warnings.append(
                f"{table.place(int(tied[0]) + 1)}: its entity already has a row at that time "
                f"({len(tied):,} in all). Such rows are all kept, in the table's order."
            )
        return replace(table, warnings=(*table.warnings, *warnings))

    def splits_in_time(self, table: Table, entities: int | None) -> bool:
        are_few = "split" not in table.frame and (entities or 0) < FEW_ENTITIES
        return are_few or super().splits_in_time(table, entities)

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
        listed = 0 if self._events is None else len(self._events.frame)
        statistics = EntityStatistics.of(calibration, test, listed)
        return Splits(whole, calibration, test, warnings, statistics)

    def side_tables(
        self, statistics: EntityStatistics, table: Table
    ) -> tuple[dict[str, Provenance], list[str]]:
        if (events := self._events) is None:
            return {}, []
        warnings = [*events.other_zone(table), *events.unscored(statistics.scored_events)]
        return {"events": Provenance(events.name, len(events.frame), events.sha256)}, warnings

    def _series(self, rows: Rows) -> SeriesRows:
        """The rows as time series with their events. A row in an event's window is positive."""

        def length(key: str) -> float | None:
            stated = getattr(self.policy.events, key)
            return stated and length_of(stated, rows.dated, f"events.{key}", self.policy)

        starts, reach = series_bounds(rows)[0], Reach(length("before") or 0, length("after") or 0)
        if self._events is None:
            windows = label_windows(rows, reach, length("max_gap"))
        else:
            windows = self._events.windows_of(rows, reach)
        series = SeriesRows.with_windows(rows, starts, windows)
        if self._events is None and reach == Reach():
            return series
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
