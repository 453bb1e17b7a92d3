"""Typed rows as plain arrays, and the one way in which an evaluation reads its test rows."""

import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, Protocol, Self, TypeVar, cast

import numpy as np
import pandas as pd

from opmetrics.metrics.arrays import Bools, Floats, Ints
from opmetrics.metrics.curve import Curve
from opmetrics.metrics.episodes import Timeline, first_reaching, persist, stream_starts
from opmetrics.metrics.ledger import Units
from opmetrics.tables.columns import GROUP, NUMBER
from opmetrics.tables.hashing import stable_hash

T = TypeVar("T")
Parts = TypeVar("Parts", bound=tuple[Any, ...])

_PLAIN_KEYS = ("label", "score", "second_score", "latency", "weight")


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
    """What some rows of a table are called. Few are ever looked up, so none is copied."""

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

    def __reduce__(self) -> tuple[Any, ...]:
        """A stored partition carries its own ids alone."""
        return Ids, (
            self.values if self.rows is None else self.values[self.rows],
            self.are_positions,
        )


@dataclass(frozen=True, eq=False)
class Windows:
    """The events of some streams. Every array has one entry for each event."""

    stream: Ints
    """Which of the streams it is on, counting them in order."""
    start: Floats
    end: Floats
    at: Floats
    number: Ints
    """Its row in the events table."""
    rows: tuple[Ints, Ints] | None = None
    """Its first row and the one after its last, where labels say so and not times."""


@dataclass(frozen=True, eq=False)
class Rows:
    """One model's rows of one split. Every array has one entry for each row."""

    label: Bools
    score: Floats
    weight: Floats | None = None
    entity: Groups | None = None
    time: Floats | None = None
    """Seconds since 1970 if `dated`, and otherwise the column's own numbers."""
    dated: bool = False
    numbers: Mapping[str, Floats] = field(default_factory=dict)
    """Columns that the policy names, such as per-row costs, by the user's names."""
    groups: Mapping[str, Groups] = field(default_factory=dict)
    truth: Floats | None = None
    """For regression, where no label is true."""
    second: Floats | None = None
    latency: Floats | None = None
    windows: Windows | None = None
    """For events, where rows are in order of entity and time."""
    ids: Ids | None = None

    @classmethod
    def of(cls, frame: pd.DataFrame, order: Ints | None = None) -> Self:
        """The arrays of a typed table's frame, whose rows were read at the positions `order`."""
        dated = "time" in frame and frame["time"].dtype.kind == "M"
        arrays = {key: frame[key].to_numpy() for key in _PLAIN_KEYS if key in frame}
        label = arrays.get("label")
        is_class = label is not None and label.dtype == np.bool_
        return cls(
            label=arrays["label"] if is_class else np.zeros(len(frame), dtype=bool),
            truth=None if is_class else label,
            score=arrays["score"],
            second=arrays.get("second_score"),
            latency=arrays.get("latency"),
            weight=arrays.get("weight"),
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
        """Some of the rows, or all in another order, without their events."""

        def part(value: Any) -> Any:
            if isinstance(value, Mapping):
                return {name: part(column) for name, column in value.items()}
            if isinstance(value, Groups | Ids):
                return value.take(rows)
            if isinstance(value, Windows):
                return None
            return value[rows] if isinstance(value, np.ndarray) else value

        return Rows(**{name: part(getattr(self, name)) for name in self.__dataclass_fields__})

    def curve(self) -> Curve:
        return Curve(self.label, self.score, sample_weight=self.weight)

    @cached_property
    def starts(self) -> Ints:
        """The first row of each stream."""
        assert self.entity is not None
        return stream_starts(self.entity.codes)

    @cached_property
    def ends(self) -> Ints:
        """The row after the last of each stream."""
        return np.append(self.starts, len(self))[1:]

    def persisted(self, k: int, n: int) -> Floats:
        """The score under a persistence rule. A search asks for the same one many times."""
        if (k, n) not in self._persisted:
            self._persisted.clear()
            self._persisted[k, n] = persist(self.score, self.starts, k, n)
        return self._persisted[k, n]

    @cached_property
    def _persisted(self) -> dict[tuple[int, int], Floats]:
        return {}

    @cached_property
    def timeline(self) -> Timeline:
        windows, time = self.windows, self.time
        assert windows is not None and time is not None
        stream = self.starts[windows.stream], self.ends[windows.stream]
        first, beyond = windows.rows or (
            first_reaching(time, *stream, windows.start, strictly=False),
            first_reaching(time, *stream, windows.end, strictly=True),
        )
        return Timeline(time, self.starts, first, beyond)


def seconds(time: "pd.Series[Any]") -> Floats:
    """A typed time column as numbers."""
    if time.dtype.kind == "M":
        return time.astype(np.int64).to_numpy() / 1e6
    return time.to_numpy(np.float64)


def _prefixed(frame: pd.DataFrame, prefix: str) -> list[tuple[str, str]]:
    return [(key.removeprefix(prefix), key) for key in frame.columns if key.startswith(prefix)]


Paired = Mapping[str, Rows]
"""The same rows in the same order, as each model scored them."""


class Partitions(Protocol):
    """Paired rows that are read a partition at a time."""

    def __len__(self) -> int: ...

    def map(self, function: Callable[[Paired], T]) -> Iterable[T]: ...

    def curve(self, model: str) -> Curve: ...

    def excerpt(self, model: str) -> Rows:
        """As many of the rows as are comfortable in memory."""
        ...


@dataclass(frozen=True, eq=False)
class InMemory:
    """Paired rows that are one partition."""

    paired: Paired
    _curves: dict[str, Curve] = field(default_factory=dict)

    def __len__(self) -> int:
        return 1

    def map(self, function: Callable[[Paired], T]) -> Iterable[T]:
        return [function(self.paired)]

    def curve(self, model: str) -> Curve:
        if model not in self._curves:
            self._curves[model] = self.paired[model].curve()
        return self._curves[model]

    def excerpt(self, model: str) -> Rows:
        return self.paired[model]


@dataclass(frozen=True)
class Sample:
    """One model's rows of one split."""

    partitions: Partitions
    model: str

    @classmethod
    def of(cls, rows: Rows) -> Self:
        return cls(InMemory({"": rows}), "")

    def map(self, function: Callable[[Rows], T]) -> Iterable[T]:
        model = self.model
        return self.partitions.map(lambda paired: function(paired[model]))

    def sum(self, function: Callable[[Rows], T]) -> T:
        """Add up what `function` makes of each partition."""
        return reduce(operator.add, self.map(function))

    def sums(self, function: Callable[[Rows], Parts]) -> Parts:
        """The same, for several things in one pass."""
        return reduce(lambda a, b: cast(Parts, tuple(map(operator.add, a, b))), self.map(function))

    def curve(self) -> Curve:
        return self.partitions.curve(self.model)

    def excerpt(self) -> Rows:
        return self.partitions.excerpt(self.model)
