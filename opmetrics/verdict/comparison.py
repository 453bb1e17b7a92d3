"""Pricing the challenger and one rival on the same test rows."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from opmetrics.decision.decision import Decision
from opmetrics.errors import InputError
from opmetrics.kinds.base import Kind
from opmetrics.metrics.bound import Mean, Weighting
from opmetrics.metrics.unit_losses import LossTotals, UnitLosses
from opmetrics.results.result import Slice
from opmetrics.tables.dataset import CHALLENGER, Dataset
from opmetrics.tables.partitions import Paired
from opmetrics.verdict.disputes import Disputes
from opmetrics.verdict.partition_sums import MeanRequest, PartitionSums

MAX_SLICES = 1_000

SliceKey = tuple[str, str]
"""A column, and one of its values."""


@dataclass(frozen=True)
class RivalDecision:
    """A decision that the challenger must match."""

    name: str
    model: str
    """The model in the dataset to whose scores it is applied."""
    decision: Decision
    version: int | None = None
    is_model: bool = True
    """False for the rule that stands in where there is no champion yet."""


class CostComparison:
    """The cost difference between the challenger's decision and a rival's, at any margin."""

    def __init__(
        self,
        kind: Kind,
        data: Dataset,
        challenger: Decision,
        rival: RivalDecision,
        *,
        as_requested: bool = False,
    ) -> None:
        """`as_requested` prices the rows as it would if their labels had been requested."""
        self.challenger, self.rival, self.disputes = challenger, rival, None
        if as_requested or kind.policy.labelling.probability:
            self.disputes = Disputes.of(kind, data, challenger, rival.decision, rival.model)
        self.margin = kind.policy.gate.margin if rival.is_model else 0.0
        """A first model gets none: it must be cheaper than having no model."""
        self._test, self._price = data.test, partial(_price, kind, challenger, rival, self.disputes)
        self._sums = PartitionSums(data.test, self._price)
        _require_few(key for key in self._sums.totals if key)
        self.totals: LossTotals = self._sums.totals[None]
        self.weighting = kind.weighting(data.test_sample(CHALLENGER), self.totals)
        self.alike = self._sums.count == 0 and not (self.disputes and self.disputes.unlabelled)
        """Whether the two decide every test row the same."""
        self.rival_loss = float(self.weighting.per_stratum @ self.totals.rival)
        self._means: dict[float, Mean] = {}

    def mean(self, margin: float) -> Mean:
        """The mean of the challenger's loss minus `1 + margin` times the rival's."""
        if margin not in self._means:
            request = MeanRequest(self.weighting, margin)
            self._means[margin] = self._sums.means({None: request})[None]
        return self._means[margin]

    def expect_spells(self, length: float) -> None:
        """Take the unit that was not seen to be at least `length` of the dearest errors."""
        one_error = float(np.max(self.weighting.per_stratum * self.totals.typical_error))
        worst_case = max(self.weighting.worst_case, length * one_error)
        self.weighting, self._means = replace(self.weighting, worst_case=worst_case), {}

    def slices(self, margin: float, confidence: float) -> list[Slice]:
        """Each slice, with the confidence corrected for their number (Bonferroni)."""
        scale = self.weighting.per_stratum
        sums = {key: totals.scaled(scale) for key, totals in self._sums.totals.items() if key}
        sums = {key: sums[key] for key in sorted(sums) if sums[key].size.sum() > 0}
        corrected = 1 - (1 - confidence) / max(len(sums), 1)
        # A slice may have no positive of its own, and could still have met one.
        one_error = np.max(scale * self.totals.typical_error)

        def request(totals: LossTotals) -> MeanRequest:
            weighting = Weighting.as_sampled(totals.size)
            weighting = replace(weighting, worst_case=one_error / totals.size.sum())
            return MeanRequest(weighting, margin, scale)

        means = self._sums.means({key: request(totals) for key, totals in sums.items()})
        # A slice that is all one entity has no spread between entities, so its rows must tell.
        if lone := [key for key in sums if math.isnan(means[key].lower(corrected))]:
            by_row = PartitionSums(self._test, partial(self._price, by_row=True))
            means |= by_row.means({key: request(sums[key]) for key in lone})
        return [
            Slice(
                column=key[0],
                value=key[1],
                rows=int(totals.rows.sum()),
                positives=int(totals.rows[1:].sum()),
                challenger_loss=totals.challenger.sum() / totals.size.sum(),
                rival_loss=totals.rival.sum() / totals.size.sum(),
                lower_beyond_margin=means[key].lower(corrected),
                # A first model replaces nothing, so no slice can regress.
                blocks=self.rival.is_model and means[key].lower(corrected) > 0,
            )
            for key, totals in sums.items()
        ]


def _price(
    kind: Kind,
    decision: Decision,
    rival: RivalDecision,
    disputes: Disputes | None,
    paired: Paired,
    *,
    by_row: bool = False,
) -> tuple[dict[SliceKey | None, UnitLosses], int]:
    """The losses in each slice and (under None) on all rows, and how many rows are disputed."""
    rows = paired[CHALLENGER]
    exposure = kind.exposure(rows)
    challenger = kind.losses(rows, exposure, decision)
    other = kind.losses(paired[rival.model], exposure, rival.decision)
    slices: dict[SliceKey, UnitLosses] = {}
    for column in kind.policy.gate.slices:
        groups = rows.groups[column]
        members = list((groups if exposure.rows is None else groups.take(exposure.rows)).members())
        _require_few([*slices, *((column, value) for value, _ in members)])
        for value, chosen in members:
            part = replace(exposure.take(chosen), units=None) if by_row else exposure.take(chosen)
            slices[column, value] = UnitLosses.of(part, challenger.loss[chosen], other.loss[chosen])
    losses = challenger.loss, other.loss
    if disputes is not None:
        # Only a disputed row can make a difference, so the unseen one has such a row's weight.
        chance = 1 if rows.chance is None else rows.chance
        exposure = replace(exposure, max_loss=exposure.max_loss * chance * disputes.stands_for)
        # Where neither alarms, a few labels stand for very many rows. Those earn no margin.
        alarms = (challenger.choices != 0) | (other.choices != 0)
        losses = challenger.loss * alarms, other.loss * alarms
    whole = UnitLosses.of(exposure, *losses)
    return {None: whole} | slices, int(np.count_nonzero(challenger.choices != other.choices))


def _require_few(slices: Iterable[SliceKey]) -> None:
    columns = [column for column, _ in slices]
    if len(columns) > MAX_SLICES:
        widest = max(set(columns), key=columns.count)
        raise InputError(
            f'gate.slices: "{widest}" has {columns.count(widest):,} values, and the limit is '
            f"{MAX_SLICES:,} slices in all. Group its values, or remove it."
        )
