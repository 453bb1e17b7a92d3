"""The losses of two models on the same rows, summed by unit and stratum.

Every kind of problem reduces to these sums, and the gate reads nothing else. A *unit* is what the
bounds take as independent: a row, an entity or a block of time. A *stratum* is a group of rows
whose share in deployment may differ from its share in the sample, such as a true class.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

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
    """The items that a decision can get wrong, with what each could cost.

    The items are the rows of a table, and after them any others, such as events. Every array has
    one entry for each item.
    """

    stratum: NDArray[Any]
    """Each item's stratum, counted from 0. Booleans serve where there are one or two."""
    strata: int
    """How many strata there are, including any that these items lack."""
    max_loss: Floats
    """The largest loss that any decision can cause on each item, times the item's weight."""
    weight: Floats | None = None
    units: Units | None = None
    """None where each item is a unit of its own."""
    rows: Ints | None = None
    """The table's row that each item belongs to. None where the items are the rows."""
    unbounded: bool = False
    """Whether a loss may exceed `max_loss`. If so, the largest loss seen counts as one error."""

    def take(self, items: Ints | Bools) -> "Exposure":
        return Exposure(
            self.stratum[items],
            self.strata,
            self.max_loss[items],
            None if self.weight is None else self.weight[items],
            None if self.units is None else self.units.take(items),
            None if self.rows is None else self.rows[items],
            self.unbounded,
        )

    def masks(self) -> list[Bools]:
        """For each stratum, which items are in it."""
        codes = self.stratum.view(np.uint8) if self.stratum.dtype == np.bool_ else self.stratum
        return [codes == stratum for stratum in range(self.strata)]


@dataclass(frozen=True, eq=False)
class LossTotals:
    """Sums over all units, each with one entry for each stratum.

    The totals of two partitions can be added, provided that no unit is in both.
    """

    size: Floats
    """The weight of the items."""
    challenger: Floats
    rival: Floats
    rows: Floats
    """How many items have a weight above 0."""
    units: Floats
    max_loss: Floats
    max_loss_squared: Floats
    largest: Floats
    """If losses are unbounded, the largest loss of either model on one item. Otherwise 0."""

    def __add__(self, other: Self) -> "LossTotals":
        sums = {name: mine + vars(other)[name] for name, mine in vars(self).items()}
        return LossTotals(**sums | {"largest": np.maximum(self.largest, other.largest)})

    def scaled(self, factors: Floats | None) -> Self:
        """The totals if the weights of each stratum were multiplied by its factor."""
        if factors is None:
            return self
        names = ("size", "challenger", "rival", "max_loss", "largest")
        linear = {name: getattr(self, name) * factors for name in names}
        return replace(self, **linear, max_loss_squared=self.max_loss_squared * factors**2)

    @property
    def typical_error(self) -> Floats:
        """The cost of one error in each stratum: `sum(c^2)/sum(c)` over the maximum losses c.

        This mean weighs each item by its own cost, so costly items count for more. Where losses
        are unbounded, one error is at least the largest seen.
        """
        nothing = np.zeros(len(self.max_loss))
        mean = np.divide(self.max_loss_squared, self.max_loss, out=nothing, where=self.max_loss > 0)
        return np.maximum(mean, self.largest)


@dataclass(frozen=True, eq=False)
class UnitLosses:
    """Weights and the two models' losses, by stratum (first axis) and unit (second axis)."""

    size: Floats
    challenger: Floats
    rival: Floats
    repeats: Floats
    """How many identical units each column stands for."""
    keys: Ints | None
    """The key of each column's unit. None if the units are rows."""
    rows: Floats
    max_loss: Floats
    max_loss_squared: Floats
    largest: Floats

    @classmethod
    def of(cls, exposure: Exposure, challenger: Floats, rival: Floats) -> Self:
        """Sum each item's weighted losses into its unit."""
        weight, units, masks = exposure.weight, exposure.units, exposure.masks()
        counted = masks if weight is None else [mask & (weight > 0) for mask in masks]
        rows = np.array([np.count_nonzero(mask) for mask in counted], dtype=np.float64)
        if units is not None:
            shape = exposure.strata, len(units.keys)
            cells = units.codes + shape[1] * exposure.stratum.astype(np.intp)
            sums = [
                np.bincount(cells, column, shape[0] * shape[1]).reshape(shape).astype(np.float64)
                for column in (weight, challenger, rival)
            ]
            repeats = np.ones(len(units.keys))
        elif weight is not None or exposure.unbounded:  # hardly any two rows are then alike
            size = np.ones(len(challenger)) if weight is None else weight
            sums = [np.stack(masks) * column for column in (size, challenger, rival)]
            repeats = np.ones(len(challenger))
        else:
            sums, repeats = _distinct_rows(exposure.stratum, challenger, rival, rows)
        max_losses = [exposure.max_loss[mask] for mask in masks]
        largest = np.zeros(exposure.strata)
        if exposure.unbounded:
            either = np.maximum(challenger, rival)
            largest = np.array([either.max(where=mask, initial=0.0) for mask in masks])
        return cls(
            size=sums[0],
            challenger=sums[1],
            rival=sums[2],
            repeats=repeats,
            keys=None if units is None else units.keys,
            rows=rows,
            max_loss=np.array([losses.sum() for losses in max_losses]),
            max_loss_squared=np.array([losses @ losses for losses in max_losses]),
            largest=largest,
        )

    @classmethod
    def of_one(cls, exposure: Exposure, values: Floats | None = None) -> Self:
        """Sum one model's values, which default to zeros. The rival's losses are all 0."""
        nothing = np.zeros(len(exposure.max_loss))
        return cls.of(exposure, nothing if values is None else values, nothing)

    def __add__(self, other: Self) -> "UnitLosses":
        """The losses on both sets of rows. A unit that is in both becomes one."""
        sums = [
            np.hstack([getattr(self, name), getattr(other, name)])
            for name in ("size", "challenger", "rival")
        ]
        repeats, keys = np.hstack([self.repeats, other.repeats]), None
        if self.keys is not None and other.keys is not None:
            keys, codes = np.unique(np.hstack([self.keys, other.keys]), return_inverse=True)
            sums = [np.array([np.bincount(codes, row, len(keys)) for row in s]) for s in sums]
            repeats = np.ones(len(keys))
        return UnitLosses(
            size=sums[0],
            challenger=sums[1],
            rival=sums[2],
            repeats=repeats,
            keys=keys,
            rows=self.rows + other.rows,
            max_loss=self.max_loss + other.max_loss,
            max_loss_squared=self.max_loss_squared + other.max_loss_squared,
            largest=np.maximum(self.largest, other.largest),
        )

    @cached_property
    def totals(self) -> LossTotals:
        return LossTotals(
            size=self.size @ self.repeats,
            challenger=self.challenger @ self.repeats,
            rival=self.rival @ self.repeats,
            rows=self.rows,
            units=(self.size > 0) @ self.repeats,
            max_loss=self.max_loss,
            max_loss_squared=self.max_loss_squared,
            largest=self.largest,
        )

    def scaled(self, factors: Floats | None) -> Self:
        """These losses if the weights of each stratum were multiplied by its factor."""
        if factors is None:
            return self
        column = factors[:, None]
        return replace(
            self,
            size=self.size * column,
            challenger=self.challenger * column,
            rival=self.rival * column,
            max_loss=self.max_loss * factors,
            max_loss_squared=self.max_loss_squared * factors**2,
            largest=self.largest * factors,
        )

    def share_of(self, part: Floats, whole: Floats) -> Self:
        """Sums over the same units whose mean is `sum(part) / sum(whole)`."""
        return replace(self, size=whole, challenger=part, rival=np.zeros_like(part))


def _distinct_rows(
    stratum: NDArray[Any], challenger: Floats, rival: Floats, rows: Floats
) -> tuple[list[Floats], Floats]:
    """Unweighted rows as units, with one column for each distinct stratum and pair of losses."""
    wrong = np.flatnonzero((challenger != 0) | (rival != 0))
    pairs: list[ArrayLike] = []
    repeats: list[ArrayLike] = []
    strata = []
    for k, count in enumerate(rows):
        chosen = wrong[stratum[wrong] == k]
        challenger_losses, challenger_codes = np.unique(challenger[chosen], return_inverse=True)
        rival_losses, rival_codes = np.unique(rival[chosen], return_inverse=True)
        width = max(len(rival_losses), 1)
        cells, counts = np.unique(challenger_codes * width + rival_codes, return_counts=True)
        lost = np.stack([challenger_losses[cells // width], rival_losses[cells % width]])
        pairs += [lost, [[0], [0]]]
        repeats += [counts, [count - len(chosen)]]
        strata.append(np.full(len(cells) + 1, k))
    size = (np.hstack(strata) == np.arange(len(rows))[:, None]).astype(np.float64)
    losses = np.hstack(pairs)
    return [size, size * losses[0], size * losses[1]], np.hstack(repeats).astype(np.float64)
