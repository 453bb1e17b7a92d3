"""One model's predictions, typed."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Ints
from opmetrics.serving.method import ScoringMethod
from opmetrics.tables.columns import Column
from opmetrics.tables.ids import Hash, LastHashes, stable_hash
from opmetrics.tables.raw_table import Origin, joint_name


@dataclass(frozen=True)
class ScoredHere:
    """How opmetrics scored a version itself. The scores are then surely that version's."""

    method: ScoringMethod
    decision_keys: Mapping[str, Any]
    """What a decision that is fitted on these scores must record."""
    unverified: str | None
    """Why the scoring could not be verified, if it could not."""


@dataclass(frozen=True)
class Provenance:
    """Which data one model was judged on."""

    source: str
    rows: int
    sha256: str
    validation: tuple[dict[str, Any], ...] = ()
    scored_here: ScoredHere | None = None


@dataclass(frozen=True, eq=False)
class Table:
    """A frame whose columns are the keys of `columns`, with no missing cell."""

    frame: pd.DataFrame
    columns: dict[str, Column]
    origins: tuple[Origin, ...]
    negative_labels: frozenset[str] = frozenset()
    validation: tuple[dict[str, Any], ...] = ()
    """What Great Expectations found, an entry for each expectation."""
    warnings: tuple[str, ...] = ()
    order: Ints | None = None
    """Where each row was as it was read, if the frame has been sorted since."""
    unlabelled: "Table | None" = None
    """The mature rows that have no label. Costs and weights may be NaN, or missing altogether."""
    immature: "Table | None" = None
    """Likewise, the rows that are too young for a final label."""
    unanswered: int = 0
    """How many of the unlabelled rows had been picked for a label."""
    scored_here: ScoredHere | None = None
    zoned: bool = False
    """Whether its dates named a time zone."""
    shown: str | None = None
    """Its name in messages, if that is not the name of its files."""
    labels: frozenset[str] = frozenset()
    """Every label that occurs, as it is spelt."""
    hash_ids: Hash = field(default_factory=LastHashes, repr=False)

    @property
    def name(self) -> str:
        return self.shown or joint_name(self.origins)

    def place(self, row: int) -> str:
        """The file and row that a position in the frame came from."""
        row = row if self.order is None else int(self.order[row])
        for origin in self.origins:
            if row < origin.rows:
                return origin.place(row)
            row -= origin.rows
        raise IndexError(row)

    @property
    def provenance(self) -> Provenance:
        return Provenance(
            self.name,
            len(self.frame),
            self.sha256,
            self.validation,
            self.scored_here,
        )

    @cached_property
    def sha256(self) -> str:
        """A digest of every cell that one model was judged on, whatever format it was stored in."""
        return frame_digest(
            self.frame.drop(columns="champion_score", errors="ignore"), self.hash_ids
        )

    @cached_property
    def champion_sha256(self) -> str:
        """The champion's `sha256`, where this table holds both models."""
        frame = self.frame.drop(columns="score")
        return frame_digest(frame.rename(columns={"champion_score": "score"}), self.hash_ids)


def frame_digest(frame: pd.DataFrame, hash_ids: Hash = stable_hash) -> str:
    digest = hashlib.sha256()
    for key in sorted(frame.columns):
        column = frame[key]
        column = column.astype(np.int64) if column.dtype.kind == "M" else column
        hashed = hash_ids if key == "id" else stable_hash
        values = hashed(column) if column.dtype.kind == "O" else column.to_numpy()
        digest.update(key.encode())
        digest.update(np.ascontiguousarray(values).data)
    return digest.hexdigest()


def concatenate(parts: Sequence[Table]) -> Table:
    """The rows of several typed tables as one table."""
    first = parts[0]
    if len(parts) == 1:
        return first
    for part in parts[1:]:
        require_same_columns(first, part, ignore=())
    negative_labels = frozenset().union(*(part.negative_labels for part in parts))
    if len(negative_labels) > 1:
        raise InputError(
            f"{first.name}: it and the files read with it have the negative labels "
            f"{', '.join(sorted(negative_labels))}. Map every label to one of two."
        )
    frame = {key: _stack([part.frame[key] for part in parts]) for key in first.frame.columns}
    return Table(
        pd.DataFrame(frame, copy=False),
        first.columns,
        tuple(origin for part in parts for origin in part.origins),
        negative_labels,
        tuple(entry for part in parts for entry in part.validation),
        tuple(warning for part in parts for warning in part.warnings),
        zoned=first.zoned,
        labels=frozenset().union(*(part.labels for part in parts)),
    )


def require_same_columns(one: Table, other: Table, ignore: Sequence[str]) -> None:
    """Refuse an optional column that only one table has, and dates beside numeric time."""
    problems = [
        f'{has.name} has a column "{column.name}", but {lacks.name} has none. Add it there.'
        for has, lacks in ((one, other), (other, one))
        for key, column in has.columns.items()
        if key not in lacks.columns and key not in ignore
    ]
    if "time" in one.columns and one.frame["time"].dtype != other.frame["time"].dtype:
        problems.append(f"Of {one.name} and {other.name}, only one has dates as its time.")
    if problems:
        raise InputError(*problems)


def _stack(columns: list["pd.Series[Any]"]) -> "pd.Series[Any]":
    if isinstance(columns[0].dtype, pd.CategoricalDtype):
        return pd.Series(pd.api.types.union_categoricals(columns, sort_categories=True))
    if len({column.dtype for column in columns}) > 1:  # ids that are numbers in some files only
        columns = [column.astype("str") for column in columns]
    return pd.concat(columns, ignore_index=True)
