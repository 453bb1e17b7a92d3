"""One model's typed rows as plain arrays."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from opmetrics.metrics.arrays import Bools, Floats, Ints
from opmetrics.metrics.curve import Curve
from opmetrics.metrics.unit_losses import Units
from opmetrics.tables.columns import CHANCE, CLASS_SCORE, GROUP, NUMBER
from opmetrics.tables.ids import Hashes, stable_hash

_PLAIN_KEYS = ("label", "score", "second_score", "latency", "weight", CHANCE)


@dataclass(frozen=True, eq=False)
class Groups:
    """A name for each row, as an index into `names`."""

    codes: Ints
    names: "pd.Index[str]"

    @classmethod
    def of(cls, column: "pd.Series[Any]") -> Self:
        return cls(column.cat.codes.to_numpy(), column.cat.categories)

    def take(self, rows: Ints | Bools | slice) -> "Groups":
        return Groups(self.codes[rows], self.names)

    @cached_property
    def units(self) -> Units:
        return Units(self.codes.astype(np.intp), stable_hash(pd.Series(self.names)))

    def members(self) -> Iterable[tuple[str, Ints]]:
        """Each name that occurs, with its rows in order."""
        order = np.argsort(self.codes, kind="stable")
        ends = np.cumsum(np.bincount(self.codes, minlength=len(self.names)))
        for name, rows in zip(self.names, np.split(order, ends[:-1]), strict=False):
            if len(rows):
                yield name, rows


@dataclass(frozen=True, eq=False)
class Ids:
    """The ids of some rows. Few are ever looked up, so `take` stores an index where it can."""

    values: Any
    """The table's ids or, where it has none, the position of each row as it was read."""
    are_positions: bool
    rows: Ints | None = None

    @classmethod
    def of(cls, frame: pd.DataFrame, order: Ints | None) -> Self:
        if "id" in frame:
            return cls(frame["id"].array, False)
        return cls(pd.RangeIndex(len(frame)) if order is None else order, True)

    def take(self, rows: Ints | Bools | slice) -> "Ids":
        if self.rows is not None:
            return replace(self, rows=self.rows[rows])
        if isinstance(rows, slice) or rows.dtype == np.bool_:
            return replace(self, values=self.values[rows])
        return replace(self, rows=cast(Ints, rows))

    def name(self, row: int) -> str:
        value = self.values[row if self.rows is None else self.rows[row]]
        return f"row {value + 1:,}" if self.are_positions else str(value)

    def series(self) -> "pd.Series[Any]":
        return pd.Series(self.values if self.rows is None else self.values[self.rows])

    def hashes(self) -> Hashes:
        return stable_hash(self.series())

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the selected ids, so that a stored partition does not carry the rest."""
        return Ids, (
            self.values if self.rows is None else self.values[self.rows],
            self.are_positions,
        )


@dataclass(frozen=True, eq=False)
class Rows:
    """One model's rows of one split. Every array has one entry for each row."""

    independent: ClassVar[bool] = True
    """Whether a row can be judged without its neighbours, so that a sample of rows may serve."""

    label: NDArray[Any]
    """The true class: booleans for two classes, or else an index. All false for a number."""
    score: Floats
    """With a score for each class, the raw probability of any but the first."""
    class_scores: Mapping[str, Floats] = field(default_factory=dict)
    """Those scores, by class."""
    weight: Floats | None = None
    """The weight column, divided by the chance."""
    chance: Floats | None = None
    """The probability with which each row was picked for a label."""
    entity: Groups | None = None
    time: Floats | None = None
    """Seconds since 1970 if `dated`, and otherwise the column's own numbers."""
    dated: bool = False
    numbers: Mapping[str, Floats] = field(default_factory=dict)
    """Columns that the policy names, such as per-row costs, by the user's names."""
    groups: Mapping[str, Groups] = field(default_factory=dict)
    truth: Floats | None = None
    """The true value, where that is a number and not a class."""
    second: Floats | None = None
    latency: Floats | None = None
    ids: Ids | None = None

    @classmethod
    def of(cls, frame: pd.DataFrame, order: Ints | None = None) -> Self:
        """The arrays of a typed table's frame, whose rows were read at the positions `order`."""
        dated = "time" in frame and frame["time"].dtype.kind == "M"
        arrays = {key: frame[key].to_numpy() for key in _PLAIN_KEYS if key in frame}
        label = arrays.get("label")
        is_class = label is not None and label.dtype.kind != "f"
        weight, chance = arrays.get("weight"), arrays.get(CHANCE)
        if chance is not None:
            weight = (1 if weight is None else weight) / chance
        return cls(
            label=arrays["label"] if is_class else np.zeros(len(frame), dtype=bool),
            truth=None if is_class else label,
            score=arrays["score"],
            class_scores=class_scores_in(frame),
            second=arrays.get("second_score"),
            latency=arrays.get("latency"),
            weight=weight,
            chance=chance,
            entity=Groups.of(frame["entity"]) if "entity" in frame else None,
            time=seconds(frame["time"]) if "time" in frame else None,
            dated=dated,
            numbers={name: frame[key].to_numpy() for name, key in _prefixed(frame, NUMBER)},
            groups={name: Groups.of(frame[key]) for name, key in _prefixed(frame, GROUP)},
            ids=Ids.of(frame, order),
        )

    def __len__(self) -> int:
        return len(self.score)

    def take(self, rows: Ints | Bools | slice) -> "Rows":
        """Some of the rows, or all in another order, as plain `Rows` without subclass fields."""

        def part(value: Any) -> Any:
            if isinstance(value, Mapping):
                return {name: part(column) for name, column in value.items()}
            if isinstance(value, Groups | Ids):
                return value.take(rows)
            return value[rows] if isinstance(value, np.ndarray) else value

        return Rows(**{field.name: part(getattr(self, field.name)) for field in fields(Rows)})

    def where(self, chosen: Bools) -> "Rows":
        return self.take(selection(chosen))

    @property
    def outputs(self) -> list[Floats]:
        """What the model gave: its score, or one for each class."""
        return [*self.class_scores.values()] or [self.score]

    @property
    def weights(self) -> Floats:
        """Each row's weight, which is 1 where the table has none."""
        return np.ones(len(self)) if self.weight is None else self.weight

    def weighted(self, values: Floats) -> Floats:
        return values if self.weight is None else values * self.weight

    def outcomes(self, at: Ints | slice) -> Floats:
        """What really happened on some rows, as numbers: the true value, or the class's index."""
        return self.label[at].astype(np.float64) if self.truth is None else self.truth[at]

    def curve(self) -> Curve:
        return Curve(self.label, self.score, sample_weight=self.weight)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> "Rows":
        """The rows of several partitions, without their ids."""
        names = (field.name for field in fields(Rows) if field.name != "ids")
        return Rows(**{name: _joined([getattr(part, name) for part in parts]) for name in names})


def selection(chosen: Bools) -> Ints | slice:
    """An index for the chosen rows, which copies nothing if all are chosen."""
    return slice(None) if chosen.all() else np.flatnonzero(chosen)


def _joined(values: Sequence[Any]) -> Any:
    if isinstance(values[0], np.ndarray):
        return np.concatenate(values)
    if isinstance(values[0], dict):
        return {name: _joined([value[name] for value in values]) for name in values[0]}
    if isinstance(values[0], Groups):
        each = [pd.Categorical.from_codes(groups.codes, groups.names) for groups in values]
        return Groups.of(pd.Series(pd.api.types.union_categoricals(each)))
    return values[0]


def seconds(time: "pd.Series[Any]") -> Floats:
    """A typed time column as numbers."""
    if time.dtype.kind == "M":
        return time.astype(np.int64).to_numpy() / 1e6
    return time.to_numpy(np.float64)


def class_scores_in(frame: pd.DataFrame) -> dict[str, Floats]:
    return {name: frame[key].to_numpy() for name, key in _prefixed(frame, CLASS_SCORE)}


def _prefixed(frame: pd.DataFrame, prefix: str) -> list[tuple[str, str]]:
    return [(key.removeprefix(prefix), key) for key in frame.columns if key.startswith(prefix)]
