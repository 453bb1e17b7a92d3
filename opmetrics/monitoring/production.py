"""Reading production's rows for pricing. Of a row with no final label, only its time is kept."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from opmetrics.decision.decision import Decision, with_threshold
from opmetrics.errors import InputError, MissingFileError, NoLabelsYetError
from opmetrics.kinds.alarms.confusion import reached
from opmetrics.kinds.lookup import layout_of
from opmetrics.metrics.arrays import Floats, Ints
from opmetrics.policy import Policy
from opmetrics.policy.sources import Location, varies_by
from opmetrics.tables.checks.validation import validate
from opmetrics.tables.columns import NUMBER, column_at
from opmetrics.tables.layout import Layout
from opmetrics.tables.parsing.typed import type_table
from opmetrics.tables.predictions import PulledTable, pull
from opmetrics.tables.raw_table import RawTable, joint_name
from opmetrics.tables.reader import Source
from opmetrics.tables.rows import Rows, seconds
from opmetrics.tables.storage.locator import Locator
from opmetrics.tables.table import Table


class NoRowsError(InputError):
    """Production's table does not exist, or is empty."""


@dataclass(frozen=True, eq=False)
class Production:
    """One table of production's rows."""

    name: str
    read_as: object
    """All that the reading depended on, besides the table."""
    unlabelled: Floats
    """The times of the rows that should have a label by now, and have none."""
    immature: Floats
    warnings: list[str] = field(default_factory=list)
    labelled: Rows | None = None
    table: Table | None = None
    """Where the labelled rows came from, in their order."""
    statistics: Any = None

    @property
    def size(self) -> int:
        return len(self.labelled or ()) + len(self.unlabelled) + len(self.immature)

    def serves(self, policy: Policy, numbers: Sequence[str]) -> bool:
        """Whether reading the table under another policy would give the same rows."""
        return self.read_as == _read_as(policy, numbers)

    def as_queued(self, decision: Decision) -> tuple[Rows, Decision]:
        """The labelled rows with a queue's alarms as their scores, and the threshold for those.

        A row's place depends on all the rows of its period, also on those that have no label.
        """
        assert self.labelled is not None and self.table is not None
        waiting = [each for each in (self.table.unlabelled, self.table.immature) if each]
        frame = pd.concat([table.frame for table in (self.table, *waiting)], ignore_index=True)
        costs = [NUMBER + name for name in decision.decision_rule.cost_columns]
        for key in costs:
            if frame[key].isna().any():
                raise InputError(
                    f'{self.name}, column "{self.table.columns[key].name}": the queue ranked every '
                    "row by it, so write it for the rows that have no label too."
                )
        read = [key for key in frame.columns if key in ("id", "score", "time", *costs)]
        alarms = reached(Rows.of(frame[read]), decision)[: len(self.labelled)]
        return replace(self.labelled, score=alarms.astype(float)), with_threshold(decision, 0.5)

    def require_second_scores(self, decision: Decision, at: Ints) -> None:
        """A cascade needs its second score on the rows that it escalated, and on no others."""
        rows, table = self.labelled, self.table
        if rows is None or table is None or rows.second is None:
            return
        lacking = at[decision.decision_rule.escalates(rows.score[at]) & np.isnan(rows.second[at])]
        if len(lacking):
            raise InputError(
                f'{table.place(int(lacking[0]))}, column "{table.columns["second_score"].name}": '
                f"is empty, but the live cascade escalates the row ({len(lacking):,} in all). "
                "Write the second score of every escalated row."
            )


def read_production(
    locator: Locator, recent: Location, version: int | None, numbers: Sequence[str]
) -> Production:
    """Read one table, with the further columns `numbers` that a decision reads.

    Raises:
        NoRowsError: The table is absent or empty.
        InputError: It is wrong, or its times are not dates.
    """
    read_as = _read_as(locator.policy, numbers)
    locator = Locator(as_in_production(locator.policy))
    source, layout = locator.locate(recent, version), layout_of(locator.policy)
    try:
        pulled = _pull(source, layout, locator, numbers)
    except MissingFileError as error:
        raise NoRowsError(*error.problems) from None
    raw_tables = [*pulled.raw_tables, *pulled.unlabelled, *pulled.immature]
    name = joint_name({raw.origin.name: raw.origin for raw in raw_tables}.values())
    if not any(raw.origin.rows for raw in raw_tables):
        raise NoRowsError(f"{name}: has no rows. Have production write its scores there.")

    pulled = replace(
        pulled,
        raw_tables=[raw for raw in pulled.raw_tables if raw.origin.rows],
        columns=[
            replace(c, may_be_empty=True) if c.key == "second_score" else c for c in pulled.columns
        ],
    )
    unlabelled, immature = (
        _times(each, pulled, layout) for each in (pulled.unlabelled, pulled.immature)
    )
    production = Production(name, read_as, unlabelled, immature)
    if pulled.unanswered:
        production.warnings.append(
            f"{name}: {pulled.unanswered:,} rows were picked for a label and have none, so the "
            "estimates leave out the rows that those stand for."
        )
    if not pulled.raw_tables:
        return production
    # The policy's own suite describes held-out tables, so it has no say here.
    table = replace(validate(pulled, layout, expectations=False), warnings=())
    if (events := locator.events(version)) is not None:
        layout = layout.with_events(events)
    return _with_labelled(production, layout.ordered(table), layout)


def _read_as(policy: Policy, numbers: Sequence[str]) -> object:
    columns = layout_of(policy).columns(champion=False, numbers=numbers)
    return columns, policy.score_type, policy.events.model_dump()


def _pull(source: Source, layout: Layout, locator: Locator, numbers: Sequence[str]) -> PulledTable:
    def read(*, labels_optional: bool) -> PulledTable:
        name = "production's rows"
        return pull(
            {None: source},
            layout,
            locator,
            name=name,
            numbers=numbers,
            labels_optional=labels_optional,
        )

    try:  # where another table says what happened, there is no column of labels to be empty
        return read(labels_optional="label" in layout.roles())
    except NoLabelsYetError:
        return read(labels_optional=True)


def _with_labelled(production: Production, table: Table, layout: Layout) -> Production:
    time = _dates(table)
    splits = layout.split(table, np.ones(len(time), dtype=bool))
    try:
        _, warnings = layout.side_tables(splits.statistics, table)
    except InputError as error:  # a table of outcomes that meets none of the rows labels none
        unlabelled = np.concatenate([production.unlabelled, time])
        return replace(production, unlabelled=unlabelled, warnings=[str(error)])
    return replace(
        production,
        warnings=[*production.warnings, *table.warnings, *warnings],
        labelled=splits.test,
        table=table,
        statistics=splits.statistics,
    )


def _times(raw_tables: Sequence[RawTable], pulled: PulledTable, layout: Layout) -> Floats:
    parts = [type_table(raw, [column_at(pulled.columns, "time")], layout) for raw in raw_tables]
    if problems := [problem for part in parts for problem in part.problems]:
        raise InputError(*problems)
    return np.concatenate([np.empty(0), *(_dates(part.table) for part in parts)])


def _dates(table: Table) -> Floats:
    time: pd.Series[Any] = table.frame["time"]
    if time.dtype.kind != "M":
        raise InputError(
            f'{table.name}, column "{table.columns["time"].name}": holds plain numbers, which '
            "cannot be set against the dates of the history. Write dates, such as 2026-03-04 "
            "14:30, or for a spreadsheet's serial numbers set reading.dates: spreadsheet."
        )
    return seconds(time)


def as_in_production(policy: Policy) -> Policy:
    """The policy without the columns and checks that only held-out tables have."""
    stated = policy.to_dict()
    unread = dict.fromkeys(("split", "champion_score", "latency"))
    policy = policy.changed(
        columns=stated.get("columns", {}) | unread,
        gate=stated.get("gate", {}) | {"slices": [], "parity": []},
        leakage={},
        regions={},
        latency=None,
        expectations=None,
    )
    is_held_out = policy.labels is not None and varies_by(policy.labels, "batch")
    return with_own_labels(policy) if is_held_out else policy


def with_own_labels(policy: Policy) -> Policy:
    """The policy without its table of labels, for rows that carry their own labels."""
    labelling = policy.to_dict().get("labelling", {}) | {"probability": None}
    return policy.changed(labels=None, labelling=labelling)
