"""A column that the policy names, and what a typed table calls it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from opmetrics.decision.decision import Decision
from opmetrics.errors import InputError, suggestion
from opmetrics.names import fold
from opmetrics.tables.raw_table import RawTable

Role = Literal[
    "id",
    "label",
    "class",
    "score",
    "split",
    "group",
    "time",
    "amount",
    "error_cost",
    "number",
    "chance",
]
"""How cells are read. An amount may not be negative, and a chance is in (0, 1]. The cost of an
error may not be negative on a row that has a label."""

NUMBER = "number:"
GROUP = "group:"
"""Prefixes for the user's own column names, in a typed table."""

CLASS_SCORE = "score:"
"""The prefix for a class that has a score of its own."""

CHANCE = "chance"
"""The key of `labelling.probability`, in a typed table."""

MODEL_KEYS = ("score", "champion_score", "second_score", "latency")
"""The columns that differ by model. All others must agree between two models' tables."""


def is_models_own(key: str) -> bool:
    return key in MODEL_KEYS or key.startswith(CLASS_SCORE)


@dataclass(frozen=True)
class Column:
    key: str
    """Its name in a typed table."""
    name: str
    """Its name in the user's table."""
    role: Role
    setting: str
    """The policy key that names it."""
    required: bool = True
    may_be_empty: bool = False
    """Whether an empty cell of numbers is read as NaN, and left for the layout to judge."""
    is_segment: bool = False
    """Whether a decision reads it, so that rows with no label need it too."""
    made_of: tuple[str, ...] = ()
    """The names of the columns, for an id of several. Its own `name` is then only for messages."""

    @property
    def parts(self) -> "list[Column]":
        """The columns of the user's table that it reads: itself, unless it is an id of several."""
        return [replace(self, name=name, made_of=()) for name in self.made_of] or [self]

    def header_in(self, raw_table: RawTable) -> str | None:
        """The header that matches exactly, or else the only one that matches in any case."""
        if self.name in raw_table.headers:
            return self.name
        alike = [header for header in raw_table.headers if fold(header) == fold(self.name)]
        return alike[0] if len(alike) == 1 else None

    def required_in(self, raw_table: RawTable) -> str:
        """The header, in a table that must have it."""
        if (header := self.header_in(raw_table)) is None:
            raise InputError(self.missing_from(raw_table))
        return header

    def missing_from(self, raw_table: RawTable) -> str:
        headers = raw_table.headers
        shown = ", ".join(headers[:20]) + (", ..." if len(headers) > 20 else "")
        return (
            f'{raw_table.origin.name}: no column "{self.name}". Add it, or set {self.setting} to '
            f"one of: {shown}.{suggestion(self.name, headers)}"
        )


def policy_column(
    key: str, name: str | tuple[str, ...], role: Role, required: bool = True
) -> Column:
    """The column for one key of the policy's `columns`."""
    if isinstance(name, str):
        return Column(key, name, role, f"columns.{key}", required)
    return Column(key, " + ".join(name), role, f"columns.{key}", required, made_of=name)


def names_of(columns: Iterable[Column]) -> list[str]:
    """The names of all that the columns read in the user's table."""
    return [part.name for column in columns for part in column.parts]


def column_at(columns: Iterable[Column], key: str) -> Column:
    return next(column for column in columns if column.key == key)


def columns_read_by(decision: Decision | None) -> tuple[str, ...]:
    """What a decision reads beside its scores: costs by their names, and segments by their key."""
    if decision is None:
        return ()
    rule = decision.decision_rule
    return (*rule.cost_columns, *([GROUP + rule.segment_column] if rule.segment_column else []))


def segment_column(name: str, setting: str) -> Column:
    return Column(GROUP + name, name, "group", setting, is_segment=True)


def live_column(name: str) -> Column:
    """The column for one entry of `columns_read_by`."""
    if name.startswith(GROUP):
        return segment_column(name.removeprefix(GROUP), "the live decision's threshold.by")
    return Column(NUMBER + name, name, "number", "the live decision's costs")
