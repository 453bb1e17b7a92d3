"""Pricing the challenger and one rival on the same test rows."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Self

import numpy as np

from opmetrics.errors import InputError
from opmetrics.evaluation.decision import Decision
from opmetrics.evaluation.kind import Kind
from opmetrics.evaluation.result import Slice
from opmetrics.metrics.bound import Mean, Weighting, estimate_mean
from opmetrics.metrics.ledger import Ledger, Totals
from opmetrics.tables.dataset import CHALLENGER, Dataset
from opmetrics.tables.rows import Paired

MAX_SLICES = 1_000


@dataclass(frozen=True)
class Contender:
    """A decision that the challenger must match, and whose scores it is applied to."""

    name: str
    model: str
    decision: Decision
    version: int | None = None
    is_model: bool = True
    """False for the rule that stands in where there is no champion yet."""


@dataclass(frozen=True, eq=False)
class _Books:
    """One partition's ledgers, or the sum of several."""

    whole: Ledger
    disagreements: int
    slices: dict[tuple[str, str], Ledger] = field(default_factory=dict)

    def __add__(self, other: Self) -> "_Books":
        slices = self.slices | other.slices
        for key in self.slices.keys() & other.slices.keys():
            slices[key] = self.slices[key] + other.slices[key]
        _require_few(slices)
        return _Books(self.whole + other.whole, self.disagreements + other.disagreements, slices)


class Contest:
    """The cost difference between two decisions, at any margin."""

    def __init__(self, kind: Kind, data: Dataset, ours: Decision, rival: Contender) -> None:
        def books(paired: Paired) -> _Books:
            return _price(kind, paired, ours, rival)

        self._books = reduce(operator.add, data.test.map(books))
        self.totals: Totals = self._books.whole.totals
        self.weighting = kind.weighting(data.sample(CHALLENGER), self.totals)
        self.alike = self._books.disagreements == 0
        self.rival_loss = float(self.weighting.per_class @ self.totals.theirs)

    def mean(self, margin: float) -> Mean:
        """Of the challenger's loss minus the rival's, with the margin added to the rival's."""
        return estimate_mean([self._books.whole], self.weighting, margin)

    def slices(self, margin: float, confidence: float) -> list[Slice]:
        """Each slice, with the confidence corrected for their number (Bonferroni)."""
        ledgers = self._books.slices
        corrected = 1 - (1 - confidence) / max(len(ledgers), 1)
        # A slice may have no positive of its own, and could still have met one.
        one_error = np.max(self.weighting.per_class * self.totals.typical_stake)
        found = []
        for (column, value), ledger in sorted(ledgers.items()):
            ledger = ledger.scaled(self.weighting.per_class)
            totals = ledger.totals
            if not (size := totals.size.sum()):
                continue
            weighting = replace(Weighting.at(totals.size, None), worst_case=one_error / size)
            lower = estimate_mean([ledger], weighting, margin).lower(corrected)
            found.append(
                Slice(
                    column=column,
                    value=value,
                    rows=int(totals.rows.sum()),
                    positives=int(totals.rows[1]),
                    challenger_loss=totals.ours.sum() / size,
                    rival_loss=totals.theirs.sum() / size,
                    lower_beyond_margin=lower,
                    blocks=lower > 0,
                )
            )
        return found


def _price(kind: Kind, paired: Paired, decision: Decision, rival: Contender) -> _Books:
    rows = paired[CHALLENGER]
    stakes = kind.stakes(rows)
    ours = kind.losses(rows, stakes, decision)
    theirs = kind.losses(paired[rival.model], stakes, rival.decision)
    slices: dict[tuple[str, str], Ledger] = {}
    for column in kind.policy.gate.slices:
        groups = rows.groups[column]
        members = list((groups if stakes.rows is None else groups.take(stakes.rows)).members())
        _require_few([*slices, *((column, value) for value, _ in members)])
        for value, chosen in members:
            exposure = stakes.exposure.take(chosen)
            slices[column, value] = Ledger.of(exposure, ours.loss[chosen], theirs.loss[chosen])
    whole = Ledger.of(stakes.exposure, ours.loss, theirs.loss)
    return _Books(whole, int(np.count_nonzero(ours.choices != theirs.choices)), slices)


def _require_few(slices: Iterable[tuple[str, str]]) -> None:
    columns = [column for column, _ in slices]
    if len(columns) > MAX_SLICES:
        widest = max(set(columns), key=columns.count)
        raise InputError(
            f'gate.slices: "{widest}" has {columns.count(widest):,} values, and the limit is '
            f"{MAX_SLICES:,} slices in all. Group its values, or remove it."
        )
