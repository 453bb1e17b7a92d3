"""Unit losses that are added up over the partitions of a table, and the means of them."""

import operator
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from opmetrics.metrics.arrays import Floats
from opmetrics.metrics.bound import Mean, Spread, Weighting, mean_of, spread_of
from opmetrics.metrics.unit_losses import LossTotals, UnitLosses
from opmetrics.tables.partitions import Paired, Partitions

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

_COLUMNS_KEPT = 1_000


@dataclass(frozen=True, eq=False)
class MeanRequest:
    """Which mean of some unit losses is wanted."""

    weighting: Weighting
    margin: float
    scale: Floats | None = None
    """A factor for the weights of each stratum, which is applied first."""


class PartitionSums(Generic[K]):
    """The sums of what `price` makes of each partition: named unit losses, and a count.

    Losses by entity, or with few distinct values, are added up and kept. Those with a column for
    each row would not fit in memory, so each mean of them takes another pass.
    """

    def __init__(
        self, partitions: Partitions, price: Callable[[Paired], tuple[dict[K, UnitLosses], int]]
    ) -> None:
        self._partitions, self._price = partitions, price
        alone = len(partitions) == 1

        def first_pass(
            paired: Paired,
        ) -> tuple[dict[K, LossTotals], dict[K, UnitLosses] | None, int]:
            losses, count = price(paired)
            small = (x.keys is not None or len(x.repeats) <= _COLUMNS_KEPT for x in losses.values())
            totals = {key: each.totals for key, each in losses.items()}
            return totals, losses if alone or all(small) else None, count

        self.totals: dict[K, LossTotals] = {}
        self.count = 0
        self._kept: dict[K, UnitLosses] | None = {}
        for totals, losses, count in partitions.map(first_pass):
            self.totals, self.count = _add(self.totals, totals), self.count + count
            self._kept = None if self._kept is None or losses is None else _add(self._kept, losses)
        if self._kept is not None:  # a block of time may have been counted in several partitions
            self.totals = {key: each.totals for key, each in self._kept.items()}

    def means(self, requests: Mapping[K, MeanRequest]) -> dict[K, Mean]:
        price = self._price
        totals = {key: self.totals[key].scaled(request.scale) for key, request in requests.items()}

        def spreads(losses: Mapping[K, UnitLosses]) -> dict[K, Spread]:
            return {
                key: spread_of(losses[key].scaled(r.scale), totals[key], r.weighting, r.margin)
                for key, r in requests.items()
                if key in losses
            }

        found: dict[K, Spread] = {}
        if self._kept is not None:
            found = spreads(self._kept)
        elif requests:
            for part in self._partitions.map(lambda paired: spreads(price(paired)[0])):
                found = _add(found, part)
        return {k: mean_of(totals[k], found[k], r.weighting, r.margin) for k, r in requests.items()}


def _add(one: dict[K, V], other: dict[K, V]) -> dict[K, V]:
    in_both = {key: operator.add(one[key], other[key]) for key in one.keys() & other.keys()}
    return one | other | in_both
