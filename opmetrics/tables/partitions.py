"""The one way in which an evaluation reads rows: a partition at a time, adding up the sums."""

import operator
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, Protocol, Self, TypeVar, cast

import numpy as np

from opmetrics.metrics.curve import Curve
from opmetrics.tables.rows import Rows

T = TypeVar("T")
Parts = TypeVar("Parts", bound=tuple[Any, ...])

Paired = Mapping[str, Rows]
"""The same rows in the same order, as each model scored them."""


class Partitions(Protocol):
    """One split's rows for every model, read a partition at a time.

    Each row is in exactly one partition, and all rows of one entity are in the same one. There
    is always at least one partition, which is empty if the split has no rows. `InMemory` holds a
    single partition, and `out_of_core.partitions.OnScratch` keeps many on storage.
    """

    @property
    def memo(self) -> dict[Hashable, Any]:
        """The cache of `Sample.remembered`. It is shared by all models' samples of this split."""
        ...

    @property
    def unlabelled(self) -> Paired | None:
        """The split's rows that have no label, whose `label` means nothing. None if it has none."""
        ...

    def __len__(self) -> int:
        """The number of partitions, not of rows."""
        ...

    def map(self, function: Callable[[Paired], T]) -> Iterable[T]:
        """Call a function on each partition.

        Args:
            function: Takes one partition's rows, by model, and must not change them. It may run
                on another machine and more than once, so it must have no side effects, and both
                it and its result must be picklable. Lambdas and closures are allowed.

        Returns:
            One result for each partition, in the same order on every call. The results may be
            computed lazily, so iterate over them only once.
        """
        ...

    def curve(self, model: str) -> Curve:
        """One model's weighted positives and negatives by score, over all the partitions.

        It needs labels of two classes, and is not cached. Out of core, every positive is kept
        and negatives with neighbouring scores are pooled.

        Raises:
            InputError: The positives do not fit in memory.
        """
        ...

    def excerpt(self, model: str) -> Rows:
        """One model's rows in memory, for a fit that cannot work from sums.

        Returns:
            Every row, if they are few or already in memory. Otherwise a random sample of each
            class, weighted to stand for the whole, or some whole entities where rows depend on
            their neighbours. Every call gives the same rows. Their ids may be left out.
        """
        ...

    def transformed(self, model: str, function: Callable[[Rows], Rows]) -> "Partitions":
        """One model's rows alone, each partition as `function` gives it, with an empty cache."""
        ...


@dataclass(frozen=True, eq=False)
class InMemory:
    """`Partitions` for rows that fit in memory, which form a single partition."""

    paired: Paired
    unlabelled: Paired | None = None
    memo: dict[Hashable, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return 1

    def map(self, function: Callable[[Paired], T]) -> Iterable[T]:
        return [function(self.paired)]

    def curve(self, model: str) -> Curve:
        return self.paired[model].curve()

    def excerpt(self, model: str) -> Rows:
        return self.paired[model]

    def transformed(self, model: str, function: Callable[[Rows], Rows]) -> "InMemory":
        return InMemory({model: function(self.paired[model])})


@dataclass(frozen=True)
class Sample:
    """One model's rows of one split, however many partitions they are in.

    Write a statistic as totals that can be added across partitions, and divide at the end. The
    same code then runs in memory, out of core and on a cluster. A function that is passed to
    `map`, `sum` or `sums` must follow the rules of `Partitions.map`.

    Args:
        partitions: The split's rows for every model.
        model: Whose scores to read, such as "challenger".

    Example:
        >>> import numpy as np
        >>> label, score = np.array([True, False, False, False]), np.array([0.9, 0.6, 0.2, 0.1])
        >>> sample = Sample.of(Rows(label=label, score=score))
        >>> sample.sum(len)
        4
        >>> alarms, total = sample.sums(lambda rows: (int((rows.score >= 0.5).sum()), len(rows)))
        >>> alarms / total
        0.5
        >>> max(sample.map(lambda rows: float(rows.score.max())))
        0.9
    """

    partitions: Partitions
    model: str

    @classmethod
    def of(cls, rows: Rows) -> Self:
        """A sample of one partition, from rows that are in memory."""
        return cls(InMemory({"": rows}), "")

    def map(self, function: Callable[[Rows], T]) -> Iterable[T]:
        """The result of `function` on each partition's rows, in order. Iterate over it once."""
        model = self.model
        return self.partitions.map(lambda paired: function(paired[model]))

    def sum(self, function: Callable[[Rows], T]) -> T:
        """The results of `function` on all partitions, added with `+`. Use `sums` for tuples."""
        return reduce(operator.add, self.map(function))

    def sums(self, function: Callable[[Rows], Parts]) -> Parts:
        """Several sums in one pass: `function` returns a tuple, which is added item by item."""
        return reduce(lambda a, b: cast(Parts, tuple(map(operator.add, a, b))), self.map(function))

    def remembered(self, key: Hashable, compute: Callable[[], T]) -> T:
        """The result of `compute`, which is called only the first time that `key` is used.

        All models share the cache, so the key must include `model` if the result depends on it.
        """
        memo = self.partitions.memo
        if key not in memo:
            memo[key] = compute()
        return cast(T, memo[key])

    def curve(self) -> Curve:
        """This model's `Partitions.curve`, computed once and then cached."""
        return self.remembered((Curve, self.model), lambda: self.partitions.curve(self.model))

    def transformed(self, function: Callable[[Rows], Rows]) -> "Sample":
        """These rows as `function` gives them, such as with another score."""
        return Sample(self.partitions.transformed(self.model, function), self.model)

    def with_unlabelled(self) -> "Sample | None":
        """All the rows of which the labelled ones are a sample, for what needs no label.

        None unless the chance of a label is stated, and the other rows and their weights are known.
        """
        if self.partitions.unlabelled is None or (labelled := self.excerpt()).chance is None:
            return None
        rest, weights = self.partitions.unlabelled[self.model], labelled.weights * labelled.chance
        is_weighted = not np.allclose(weights, 1)
        if is_weighted and (rest.weight is None or np.isnan(rest.weight).any()):
            return None
        groups = {name: labelled.groups[name] for name in rest.groups}
        labelled = replace(
            labelled, weight=weights if is_weighted else None, chance=None, groups=groups
        )
        return Sample.of(Rows.concatenate([replace(labelled, latency=None), rest]))

    def excerpt(self) -> Rows:
        """This model's `Partitions.excerpt`: all its rows, or a sample that fits in memory."""
        return self.partitions.excerpt(self.model)
