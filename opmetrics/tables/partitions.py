"""The one way in which an evaluation reads rows: a partition at a time, adding up the sums."""

import operator
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Protocol, Self, TypeVar, cast

from opmetrics.metrics.curve import Curve
from opmetrics.tables.rows import Rows

T = TypeVar("T")
Parts = TypeVar("Parts", bound=tuple[Any, ...])

Paired = Mapping[str, Rows]
"""The same rows in the same order, as each model scored them."""


class Partitions(Protocol):
    """Paired rows that are read a partition at a time."""

    @property
    def memo(self) -> dict[Hashable, Any]:
        """What earlier passes over the rows found, for `Sample.remembered`."""
        ...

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
    memo: dict[Hashable, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return 1

    def map(self, function: Callable[[Paired], T]) -> Iterable[T]:
        return [function(self.paired)]

    def curve(self, model: str) -> Curve:
        return self.paired[model].curve()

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

    def remembered(self, key: Hashable, compute: Callable[[], T]) -> T:
        """What `compute` gives, which is computed once for each key on these partitions."""
        memo = self.partitions.memo
        if key not in memo:
            memo[key] = compute()
        return cast(T, memo[key])

    def curve(self) -> Curve:
        return self.remembered((Curve, self.model), lambda: self.partitions.curve(self.model))

    def excerpt(self) -> Rows:
        return self.partitions.excerpt(self.model)
