"""Ledgers that are kept in partitions, and the means over them."""

import operator
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from opmetrics.metrics.arrays import Floats
from opmetrics.metrics.bound import Mean, Spread, Weighting, mean_of, spread_of
from opmetrics.metrics.ledger import Ledger, Totals
from opmetrics.tables.rows import Paired, Partitions

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

_COLUMNS_KEPT = 1_000


@dataclass(frozen=True, eq=False)
class Question:
    """Which mean of a ledger is wanted; with `scale`, after reweighting its classes."""

    weighting: Weighting
    margin: float
    scale: Floats | None = None


class Books(Generic[K]):
    """The ledgers that `enter` makes of each partition, and a count that it gives with them.

    Ledgers of entities, or of few distinct losses, are added up and kept. Those with a column
    for each row would not fit, so each mean of them takes another pass.
    """

    def __init__(
        self, partitions: Partitions, enter: Callable[[Paired], tuple[dict[K, Ledger], int]]
    ) -> None:
        self._partitions, self._enter = partitions, enter
        alone = len(partitions) == 1

        def first_pass(paired: Paired) -> tuple[dict[K, Totals], dict[K, Ledger] | None, int]:
            ledgers, count = enter(paired)
            small = (
                x.keys is not None or len(x.repeats) <= _COLUMNS_KEPT for x in ledgers.values()
            )
            totals = {key: ledger.totals for key, ledger in ledgers.items()}
            return totals, ledgers if alone or all(small) else None, count

        self.totals: dict[K, Totals] = {}
        self.count = 0
        self._kept: dict[K, Ledger] | None = {}
        for totals, ledgers, count in partitions.map(first_pass):
            self.totals, self.count = _add(self.totals, totals), self.count + count
            self._kept = (
                None if self._kept is None or ledgers is None else _add(self._kept, ledgers)
            )
        if self._kept is not None:  # a block of time may have been counted in several partitions
            self.totals = {key: ledger.totals for key, ledger in self._kept.items()}

    def means(self, questions: Mapping[K, Question]) -> dict[K, Mean]:
        enter = self._enter
        totals = {key: self.totals[key].scaled(q.scale) for key, q in questions.items()}

        def spreads(ledgers: Mapping[K, Ledger]) -> dict[K, Spread]:
            return {
                key: spread_of(ledgers[key].scaled(q.scale), totals[key], q.weighting, q.margin)
                for key, q in questions.items()
                if key in ledgers
            }

        found: dict[K, Spread] = {}
        if self._kept is not None:
            found = spreads(self._kept)
        elif questions:
            for part in self._partitions.map(lambda paired: spreads(enter(paired)[0])):
                found = _add(found, part)
        return {
            k: mean_of(totals[k], found[k], q.weighting, q.margin) for k, q in questions.items()
        }


def _add(one: dict[K, V], other: dict[K, V]) -> dict[K, V]:
    return (
        one | other | {key: operator.add(one[key], other[key]) for key in one.keys() & other.keys()}
    )
