"""Pricing the challenger and one rival on the same test rows."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from opmetrics.errors import InputError
from opmetrics.evaluation.books import Books, Question
from opmetrics.evaluation.decision import Decision
from opmetrics.evaluation.kind import Kind
from opmetrics.evaluation.result import Slice
from opmetrics.metrics.bound import Mean, Weighting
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


class Contest:
    """The cost difference between two decisions, at any margin."""

    def __init__(self, kind: Kind, data: Dataset, ours: Decision, rival: Contender) -> None:
        self._test, self._price = data.test, partial(_price, kind, ours, rival)
        self._books = Books(data.test, self._price)
        _require_few(key for key in self._books.totals if key)
        self.totals: Totals = self._books.totals[None]
        self.weighting = kind.weighting(data.sample(CHALLENGER), self.totals)
        self.alike = self._books.count == 0
        self.rival_loss = float(self.weighting.per_class @ self.totals.theirs)
        self._means: dict[float, Mean] = {}

    def mean(self, margin: float) -> Mean:
        """Of the challenger's loss minus the rival's, with the margin added to the rival's."""
        if margin not in self._means:
            self._means[margin] = self._books.means({None: Question(self.weighting, margin)})[None]
        return self._means[margin]

    def slices(self, margin: float, confidence: float) -> list[Slice]:
        """Each slice, with the confidence corrected for their number (Bonferroni)."""
        scale = self.weighting.per_class
        sums = {key: totals.scaled(scale) for key, totals in self._books.totals.items() if key}
        sums = {key: sums[key] for key in sorted(sums) if sums[key].size.sum() > 0}
        corrected = 1 - (1 - confidence) / max(len(sums), 1)
        # A slice may have no positive of its own, and could still have met one.
        one_error = np.max(scale * self.totals.typical_stake)

        def question(totals: Totals) -> Question:
            weighting = Weighting.at(totals.size, None)
            return Question(
                replace(weighting, worst_case=one_error / totals.size.sum()), margin, scale
            )

        means = self._books.means({key: question(totals) for key, totals in sums.items()})
        # A slice that is all one entity has no spread between entities, so its rows must tell.
        if lone := [key for key in sums if math.isnan(means[key].lower(corrected))]:
            by_row = Books(self._test, partial(self._price, by_row=True))
            means |= by_row.means({key: question(sums[key]) for key in lone})
        return [
            Slice(
                column=key[0],
                value=key[1],
                rows=int(totals.rows.sum()),
                positives=int(totals.rows[1]),
                challenger_loss=totals.ours.sum() / totals.size.sum(),
                rival_loss=totals.theirs.sum() / totals.size.sum(),
                lower_beyond_margin=means[key].lower(corrected),
                blocks=means[key].lower(corrected) > 0,
            )
            for key, totals in sums.items()
        ]


def _price(
    kind: Kind, decision: Decision, rival: Contender, paired: Paired, *, by_row: bool = False
) -> tuple[dict[tuple[str, str] | None, Ledger], int]:
    """The ledger of each slice and (under None) of all rows, and on how many the two differ."""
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
            exposure = replace(exposure, units=None) if by_row else exposure
            slices[column, value] = Ledger.of(exposure, ours.loss[chosen], theirs.loss[chosen])
    whole = Ledger.of(stakes.exposure, ours.loss, theirs.loss)
    return {None: whole} | slices, int(np.count_nonzero(ours.choices != theirs.choices))


def _require_few(slices: Iterable[tuple[str, str]]) -> None:
    columns = [column for column, _ in slices]
    if len(columns) > MAX_SLICES:
        widest = max(set(columns), key=columns.count)
        raise InputError(
            f'gate.slices: "{widest}" has {columns.count(widest):,} values, and the limit is '
            f"{MAX_SLICES:,} slices in all. Group its values, or remove it."
        )
