"""Compares the costs of the challenger and one rival on the same test rows."""

import math
import operator
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, Self, TypeVar

import numpy as np
import pandas as pd

from opmetrics.decision.decision import Decision
from opmetrics.errors import InputError
from opmetrics.kinds.base import Kind
from opmetrics.metrics.arrays import Floats
from opmetrics.metrics.bound import Mean, Spread, Weighting, mean_of, spread_of
from opmetrics.metrics.unit_losses import LossTotals, UnitLosses
from opmetrics.names import CHALLENGER
from opmetrics.results.result import Slice
from opmetrics.tables.dataset import Dataset
from opmetrics.tables.partitions import Paired, Partitions

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")
SliceKey = tuple[str, str]
"""A column, and one of its values."""

_MAX_SLICES = 1_000
_MAX_COST = 1e90  # the bound takes its cube
_WAYS = 2  # the challenger alone alarms, or the rival alone does
_COLUMNS_KEPT = 1_000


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


@dataclass(frozen=True)
class Disputes:
    """The test rows on which two decisions differ, where only a sample of the rows is labelled."""

    labelled: int
    unlabelled: int
    stands_for: float
    """The most rows that one disputed row would stand for, if it had a label."""

    @classmethod
    def of(
        cls, kind: Kind, data: Dataset, challenger: Decision, rival: Decision, model: str
    ) -> Self:
        """Count the disputed rows. The rival's decision is applied to the scores of `model`."""

        def by_choices(paired: Paired) -> pd.DataFrame:
            rows = paired[CHALLENGER]
            frame = pd.DataFrame(
                {
                    "own": kind.row_choices(rows, challenger),
                    "other": kind.row_choices(paired[model], rival),
                    "weight": 1.0 if rows.chance is None else 1 / rows.chance,
                }
            )
            return frame.groupby(["own", "other"])["weight"].agg(["size", "max"]).reset_index()

        every = pd.concat(data.test.map(by_choices))
        seen, unseen = every[every.own != every.other], None
        if data.test.unlabelled is not None:
            unseen = by_choices(data.test.unlabelled).query("own != other")
        ways = set(zip(seen.own, seen.other, strict=True))
        # Rows that differ in a way that has no label may have had the least chance of any.
        if unseen is None:
            are_all_seen = len(ways) >= _WAYS
        else:
            are_all_seen = bool(ways) and ways >= set(zip(unseen.own, unseen.other, strict=True))
        return cls(
            labelled=int(seen["size"].sum()),
            unlabelled=0 if unseen is None else int(unseen["size"].sum()),
            stands_for=float(
                np.max((seen if are_all_seen else every)["max"].to_numpy(), initial=1)
            ),
        )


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
        """With `as_requested`, price the rows as if `request_labels` had picked their labels."""
        self.challenger, self.rival, self.disputes = challenger, rival, None
        if as_requested or kind.policy.labelling.probability:
            self.disputes = Disputes.of(kind, data, challenger, rival.decision, rival.model)
        self.margin = kind.policy.gate.margin if rival.is_model else 0.0
        """A first model gets no margin: it must be cheaper than having no model."""
        self._test = data.test
        self._price = partial(_price, kind, challenger, rival, disputes=self.disputes)
        self._sums = PartitionSums(data.test, self._price)
        _require_few(key for key in self._sums.totals if key)
        self.totals: LossTotals = self._sums.totals[None]
        _require_computable(self.totals, data, rival)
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

    def own_error(self) -> float:
        """The standard error of the challenger's own cost per row."""
        sums = self._sums
        if self.disputes is not None:  # those sums leave out the rows on which neither alarms
            sums = PartitionSums(self._test, partial(self._price, disputes=None))
        return sums.means({None: MeanRequest(self.weighting, margin=-1.0)})[None].standard_error

    def expect_bursts(self, length: float) -> None:
        """Assume that an unseen unit could hold a burst of `length` of the costliest errors."""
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


def _price(
    kind: Kind,
    decision: Decision,
    rival: RivalDecision,
    paired: Paired,
    *,
    disputes: Disputes | None,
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


def _require_computable(totals: LossTotals, data: Dataset, rival: RivalDecision) -> None:
    for model, costs in ((CHALLENGER, totals.challenger), (rival.model, totals.rival)):
        if (cost := np.abs(costs).max()) > _MAX_COST:
            raise InputError(
                f"{data.provenance[model].source}: the test rows cost {cost:.3g}, which is too "
                "much to compute a bound for. Look for a runaway prediction, label or cost."
            )


def _require_few(slices: Iterable[SliceKey]) -> None:
    columns = [column for column, _ in slices]
    if len(columns) > _MAX_SLICES:
        widest = max(set(columns), key=columns.count)
        raise InputError(
            f'gate.slices: "{widest}" has {columns.count(widest):,} values, and the limit is '
            f"{_MAX_SLICES:,} slices in all. Group its values, or remove it."
        )


def _add(one: dict[K, V], other: dict[K, V]) -> dict[K, V]:
    in_both = {key: operator.add(one[key], other[key]) for key in one.keys() & other.keys()}
    return one | other | in_both
