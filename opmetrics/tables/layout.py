"""How the tables of one kind of problem are read, ordered and split."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from opmetrics.metrics.arrays import Bools
from opmetrics.metrics.costs import ERROR_AND_CORRECT
from opmetrics.policy import Policy
from opmetrics.tables.columns import (
    CHANCE,
    GROUP,
    NUMBER,
    Column,
    Role,
    live_column,
    policy_column,
    segment_column,
)
from opmetrics.tables.parsing.cells import Cells
from opmetrics.tables.reader import Source
from opmetrics.tables.rows import Rows
from opmetrics.tables.table import Provenance, Table


@dataclass(frozen=True, eq=False)
class Splits:
    """The challenger's calibration and test rows, of a whole table or of one partition."""

    is_test: Bools
    calibration: Rows
    test: Rows
    warnings: tuple[str, ...] = ()
    statistics: Any = None
    """What the kind needs to know of the whole table. Two partitions' values are added with `+`."""


class Layout:
    """The part of a kind's contract that the table readers call.

    This base class reads two classes, with one score for each independent row. A kind overrides
    what differs for it. The same methods serve a table in memory and each partition of a larger
    one, so a layout must be picklable. All rows of one entity are in one partition.

    Args:
        policy: Names the columns, and says how the rows are to be split.

    Example:
        >>> policy = Policy.model_validate({"costs": {"false_positive": 1, "false_negative": 9}})
        >>> [column.name for column in Layout(policy).columns(champion=False)]
        ['id', 'label', 'score', 'split']
    """

    def __init__(self, policy: Policy) -> None:
        self.policy = policy

    def columns(self, *, champion: bool, numbers: Iterable[str] = ()) -> list[Column]:
        """Every column to read, with the champion's score if asked, and with further `numbers`."""
        policy = self.policy
        names, chosen = policy.columns, policy.columns.model_fields_set
        columns = [
            policy_column(key, name, role, required=key in chosen or key not in ("id", "split"))
            for key, role in self.roles().items()
            if (name := getattr(names, key)) and (champion or key != "champion_score")
        ]
        if chance := policy.labelling.probability:
            columns.append(Column(CHANCE, chance, "chance", "labelling.probability"))
        columns += self.own_columns()
        if by := policy.threshold.by:
            columns.append(segment_column(by, "threshold.by"))
        columns += map(live_column, numbers)
        columns += [Column(GROUP + n, n, "group", "gate.slices") for n in policy.gate.slices]
        compared = (name for limit in policy.gate.parity for name in limit.by)
        columns += [Column(GROUP + n, n, "group", "gate.parity") for n in compared]
        columns += [
            Column(GROUP + n, n, "group", "leakage.columns") for n in policy.leakage.columns
        ]
        found: dict[str, Column] = {}
        for column in columns:  # one that is named twice may have empty cells only if both allow
            first = found.setdefault(column.key, column)
            found[column.key] = first if column.may_be_empty else replace(first, may_be_empty=False)
        return list(found.values())

    def roles(self) -> dict[str, Role]:
        """How to read each key of the policy's `columns`. A key that is left out is not read."""
        return {
            "id": "id",
            "label": "label",
            "score": "score",
            "champion_score": "score",
            "split": "split",
            "entity": "group",
            "time": "time",
            "weight": "amount",
            "second_score": "score",
            "latency": "amount",
        }

    def own_columns(self) -> list[Column]:
        """The columns that other sections of the policy name, such as costs for each row."""
        costs = self.policy.costs
        of_errors = [getattr(costs, error, None) for error, _ in ERROR_AND_CORRECT]
        return [
            replace(column, role="error_cost") if column.name in of_errors else column
            for column in named_columns(costs, "costs", "number")
        ]

    def check_cells(self, values: dict[str, Any], cells: Mapping[str, Cells]) -> None:
        """Refuse, through `cells`, typed values that make no sense together.

        Both mappings are by `Column.key`, and lack the columns that the table lacks. Where a
        column may have empty cells, this refuses them or fills them in. It may also add values
        that follow from the others.
        """

    def with_events(self, source: Source) -> Self:
        """This layout with the policy's table of events read, for a kind that has one."""
        return self

    def ordered(self, table: Table) -> Table:
        """The table in the order in which the kind reads its rows."""
        return table

    def splits_in_time(self, table: Table, entities: int | None) -> bool:
        """Whether, with no split column, each entity's later rows are to be the test rows.

        Otherwise a hash halves the entities, of which the whole table has `entities`.
        """
        return self.policy.entities_are_segments

    def split(self, table: Table, is_test: Bools) -> Splits:
        """The rows of each split. A kind may move rows across the line, with a warning."""
        rows = Rows.of(table.frame, table.order)
        return Splits(is_test, rows.where(~is_test), rows.where(is_test))

    def side_tables(self, statistics: Any, table: Table) -> tuple[dict[str, Provenance], list[str]]:
        """The provenance of any table read beside the predictions, and warnings about it."""
        return {}, []


def named_columns(
    section: Iterable[tuple[str, object]] | None, name: str, role: Role
) -> list[Column]:
    """A column for each key of a policy's section whose value is a column's name."""
    return [
        Column(NUMBER + value, value, role, f"{name}.{key}")
        for key, value in section or ()
        if isinstance(value, str)
    ]
