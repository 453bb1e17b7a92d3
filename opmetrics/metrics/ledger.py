"""What two models lost on the same rows, summed per unit. Every kind of problem reduces to it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from opmetrics.metrics.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Units:
    """The entity or block of time that each row belongs to."""

    codes: Ints
    """For each row, an index into `keys`."""
    keys: Ints
    """A number for each unit that is the same in every partition of a table."""

    def take(self, rows: Ints | Bools) -> "Units":
        return Units(self.codes[rows], self.keys)


@dataclass(frozen=True, eq=False)
class Exposure:
    """What is at stake on each row, whichever model decides it."""

    positive: Bools
    most: Floats
    """The most that a decision on the row can lose, times its weight."""
    weight: Floats | None = None
    units: Units | None = None

    def take(self, rows: Ints | Bools) -> "Exposure":
        return Exposure(
            self.positive[rows],
            self.most[rows],
            None if self.weight is None else self.weight[rows],
            None if self.units is None else self.units.take(rows),
        )


@dataclass(frozen=True, eq=False)
class Totals:
    """A ledger's sums over all units, each with one entry for each class."""

    size: Floats
    ours: Floats
    theirs: Floats
    rows: Floats
    units: Floats
    most: Floats
    most_squared: Floats

    def __add__(self, other: Self) -> "Totals":
        return Totals(**{name: mine + vars(other)[name] for name, mine in vars(self).items()})

    def scaled(self, factors: Floats | None) -> Self:
        """The totals of `Ledger.scaled`."""
        if factors is None:
            return self
        linear = {
            name: getattr(self, name) * factors for name in ("size", "ours", "theirs", "most")
        }
        return replace(self, **linear, most_squared=self.most_squared * factors**2)

    @property
    def typical_stake(self) -> Floats:
        """`sum(c^2)/sum(c)`: the stake of the row on which a unit of stake typically lies."""
        return np.divide(self.most_squared, self.most, out=np.zeros(2), where=self.most > 0)


@dataclass(frozen=True, eq=False)
class Ledger:
    """Weights and losses by class (first axis) and unit (second axis)."""

    size: Floats
    ours: Floats
    theirs: Floats
    repeats: Floats
    """How many identical units each column stands for."""
    keys: Ints | None
    """Which unit each column is; None where the units are rows."""
    rows: Floats
    most: Floats
    most_squared: Floats

    @classmethod
    def of(cls, exposure: Exposure, ours: Floats, theirs: Floats) -> Self:
        """Sum each row's weighted losses into its unit."""
        positive, weight, units = exposure.positive, exposure.weight, exposure.units
        stakes = [exposure.most[~positive], exposure.most[positive]]
        counted = positive if weight is None else positive[weight > 0]
        positives = np.count_nonzero(counted)
        rows = np.array([len(counted) - positives, positives], dtype=np.float64)
        if units is not None:
            cells = units.codes + len(units.keys) * positive
            sums = [
                np.bincount(cells, column, 2 * len(units.keys)).reshape(2, -1).astype(np.float64)
                for column in (weight, ours, theirs)
            ]
            repeats = np.ones(len(units.keys))
        elif weight is not None:
            sums = [np.stack([~positive, positive]) * column for column in (weight, ours, theirs)]
            repeats = np.ones(len(positive))
        else:
            sums, repeats = _distinct_rows(positive, ours, theirs, rows)
        return cls(
            size=sums[0],
            ours=sums[1],
            theirs=sums[2],
            repeats=repeats,
            keys=None if units is None else units.keys,
            rows=rows,
            most=np.array([stake.sum() for stake in stakes]),
            most_squared=np.array([stake @ stake for stake in stakes]),
        )

    def __add__(self, other: Self) -> "Ledger":
        """The ledger of both sets of rows. A unit that is in both becomes one."""
        sums = [
            np.hstack([getattr(self, name), getattr(other, name)])
            for name in ("size", "ours", "theirs")
        ]
        repeats, keys = np.hstack([self.repeats, other.repeats]), None
        if self.keys is not None and other.keys is not None:
            keys, codes = np.unique(np.hstack([self.keys, other.keys]), return_inverse=True)
            sums = [np.array([np.bincount(codes, row, len(keys)) for row in s]) for s in sums]
            repeats = np.ones(len(keys))
        return Ledger(
            size=sums[0],
            ours=sums[1],
            theirs=sums[2],
            repeats=repeats,
            keys=keys,
            rows=self.rows + other.rows,
            most=self.most + other.most,
            most_squared=self.most_squared + other.most_squared,
        )

    @cached_property
    def totals(self) -> Totals:
        return Totals(
            size=self.size @ self.repeats,
            ours=self.ours @ self.repeats,
            theirs=self.theirs @ self.repeats,
            rows=self.rows,
            units=(self.size > 0) @ self.repeats,
            most=self.most,
            most_squared=self.most_squared,
        )

    def scaled(self, factors: Floats | None) -> Self:
        """The ledger if the weights of each class were multiplied by its factor."""
        if factors is None:
            return self
        column = factors[:, None]
        return replace(
            self,
            size=self.size * column,
            ours=self.ours * column,
            theirs=self.theirs * column,
            most=self.most * factors,
            most_squared=self.most_squared * factors**2,
        )

    def share_of(self, part: Floats, whole: Floats) -> Self:
        """A ledger over the same units whose mean is `sum(part) / sum(whole)`."""
        return replace(self, size=whole, ours=part, theirs=np.zeros_like(part))


def _distinct_rows(
    positive: Bools, ours: Floats, theirs: Floats, rows: Floats
) -> tuple[list[Floats], Floats]:
    """Unweighted rows as units: one column for each distinct class and pair of losses."""
    wrong = np.flatnonzero((ours != 0) | (theirs != 0))
    pairs: list[ArrayLike] = []
    repeats: list[ArrayLike] = []
    classes = []
    for k in (0, 1):
        chosen = wrong[positive[wrong] == k]
        our_losses, our_codes = np.unique(ours[chosen], return_inverse=True)
        their_losses, their_codes = np.unique(theirs[chosen], return_inverse=True)
        width = max(len(their_losses), 1)
        cells, counts = np.unique(our_codes * width + their_codes, return_counts=True)
        pairs += [np.stack([our_losses[cells // width], their_losses[cells % width]]), [[0], [0]]]
        repeats += [counts, [rows[k] - len(chosen)]]
        classes.append(np.full(len(cells) + 1, k))
    size = (np.hstack(classes) == np.array([[0], [1]])).astype(np.float64)
    losses = np.hstack(pairs)
    return [size, size * losses[0], size * losses[1]], np.hstack(repeats).astype(np.float64)
