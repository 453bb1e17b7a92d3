"""Regression: a prediction costs nothing inside its tolerance band, and a set price outside."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from opmetrics.errors import InputError
from opmetrics.evaluation.classification.bill import cost_metrics
from opmetrics.evaluation.decision import Decision
from opmetrics.evaluation.kind import Derived, Kind, Losses, Stakes
from opmetrics.evaluation.limits import Confirmed
from opmetrics.evaluation.phrases import number
from opmetrics.evaluation.result import Metrics, ModelResult, Region
from opmetrics.evaluation.units import units_of
from opmetrics.metrics.arrays import Floats, Ints
from opmetrics.metrics.ledger import Exposure
from opmetrics.metrics.quantiles import Sketch, quantiles
from opmetrics.policy.regression import BandCosts, Relative
from opmetrics.tables.rows import Rows, Sample

MAX_REGIONS = 100


@dataclass(frozen=True, eq=False)
class _Sums:
    """For each region: weight, then weighted error, its size, its square, under, over and cost."""

    regions: dict[str, Floats]

    def __add__(self, other: Self) -> "_Sums":
        names = self.regions | other.regions
        return _Sums(
            {n: self.regions.get(n, 0.0) + other.regions.get(n, np.zeros(7)) for n in names}
        )


class Regression(Kind):
    classes = {0: "rows"}

    def derive(self, calibration: Sample) -> Derived:
        return Derived(self.fixed())

    def fixed(self) -> Decision:
        columns = {"score": self.policy.columns.score}
        return Decision(
            kind="regression", rule="none", alarm="never", score_type="score", columns=columns
        )

    def metrics(self, test: Sample, decision: Decision) -> Metrics:
        def whole(rows: Rows) -> _Sums:
            return self._sums(rows, decision, np.zeros(len(rows), dtype=np.intp), ["all"])

        sums = test.sum(whole).regions["all"]
        return cost_metrics(float(sums[6]), float(sums[6] / sums[0]), self.policy) | _errors(sums)

    def describe(self, test: Sample, derived: Derived) -> ModelResult:
        decision = derived.decision
        return ModelResult(
            threshold=None,
            decision=decision,
            metrics=self.metrics(test, decision),
            regions=tuple(
                Region(name=name, rows=sums[0], metrics={"cost_total": sums[6]} | _errors(sums))
                for name, sums in self._by_region(test, decision).items()
                if sums[0]
            ),
        )

    def confirm_limits(self, test: Sample, decision: Decision) -> list[Confirmed]:
        return []

    def no_model(self, test: Sample) -> tuple[str, Decision]:
        """The constant that costs least. It lies on the edge of some row's band."""
        rows = test.excerpt()
        (low, high), (under, over) = self._band(rows), self._prices(rows)
        by_low, by_high, edges = np.argsort(low), np.argsort(high), np.union1d(low, high)
        too_low = np.append(np.cumsum(under[by_low][::-1])[::-1], 0)
        too_high = np.append(0, np.cumsum(over[by_high]))
        cost = too_low[np.searchsorted(low[by_low], edges, "right")]
        cost += too_high[np.searchsorted(high[by_high], edges, "left")]
        best = float(edges[np.argmin(cost)])
        return f"always {number(best)}", self.fixed().model_copy(update={"constant": best})

    def stakes(self, rows: Rows) -> Stakes:
        most = np.maximum(*self._prices(rows))
        return Stakes(Exposure(rows.label, most, rows.weight, units_of(rows, self.policy)))

    def losses(self, rows: Rows, stakes: Stakes | None, decision: Decision) -> Losses:
        (low, high), (under, over) = self._band(rows), self._prices(rows)
        predicted = _predicted(rows, decision)
        side = (predicted > high).astype(np.int8) - (predicted < low)
        return Losses(under * (side < 0) + over * (side > 0), side)

    def _band(self, rows: Rows) -> tuple[Floats, Floats]:
        """The lowest and highest prediction in tolerance. 10.3 is within 0.3 of 10."""
        truth, band = rows.truth, self.policy.tolerance
        assert truth is not None and band is not None
        under, over = (
            np.abs(truth) * w.share if isinstance(w, Relative) else _resolved(w, rows)
            for w in (band.under, band.over)
        )
        rounding = (np.abs(truth) + under + over) * 1e-15
        return truth - under - rounding, truth + over + rounding

    def _prices(self, rows: Rows) -> tuple[Floats, Floats]:
        costs = self.policy.costs
        assert isinstance(costs, BandCosts)
        weight = np.ones(len(rows)) if rows.weight is None else rows.weight
        return _resolved(costs.under, rows) * weight, _resolved(costs.over, rows) * weight

    def _sums(self, rows: Rows, decision: Decision, codes: Ints, names: list[str]) -> _Sums:
        assert rows.truth is not None
        losses, error = self.losses(rows, None, decision), _predicted(rows, decision) - rows.truth
        weight = np.ones(len(rows)) if rows.weight is None else rows.weight
        terms = (1, error, np.abs(error), error**2, losses.choices < 0, losses.choices > 0)
        sums = [np.bincount(codes, weight * term, len(names)) for term in terms]
        sums.append(np.bincount(codes, losses.loss, len(names)))
        return _Sums(dict(zip(names, np.column_stack(sums), strict=True)))

    def _by_region(self, test: Sample, decision: Decision) -> dict[str, Floats]:
        column, edges = self.policy.regions.column, list(self.policy.regions.edges)

        def values(rows: Rows) -> Floats:
            assert rows.truth is not None
            return rows.numbers[column] if column else rows.truth

        def by_value(rows: Rows) -> _Sums:
            assert column is not None
            groups = rows.groups[column]
            if len(groups.names) > MAX_REGIONS:
                raise InputError(
                    f'regions.column: "{column}" has {len(groups.names):,} values, and the limit '
                    f"is {MAX_REGIONS}. If it holds numbers, cut it with regions.edges."
                )
            return self._sums(rows, decision, groups.codes, [f"{column} {n}" for n in groups.names])

        if column and not edges:
            return dict(sorted(test.sum(by_value).regions.items()))
        if not edges:
            sketches = test.map(lambda rows: Sketch.of(values(rows), rows.weight))
            edges = sorted({float(f"{q:.4g}") for q in quantiles(sketches, [0.2, 0.4, 0.6, 0.8])})
        spans = [f"{low:.12g} to {high:.12g}" for low, high in pairwise(edges)]
        spans = [f"up to {edges[0]:.12g}", *spans, f"above {edges[-1]:.12g}"]
        names = [f"{column or self.policy.columns.label} {span}" for span in spans]
        return test.sum(
            lambda rows: self._sums(rows, decision, np.searchsorted(edges, values(rows)), names)
        ).regions


def _resolved(amount: float | str, rows: Rows) -> Floats | float:
    return rows.numbers[amount] if isinstance(amount, str) else amount


def _predicted(rows: Rows, decision: Decision) -> Floats:
    return rows.score if decision.constant is None else np.full(len(rows), decision.constant)


def _errors(sums: Floats) -> Metrics:
    _, bias, size, square, under, over, _ = (sums / sums[0]).tolist()
    return {
        "within_tolerance": float((sums[0] - sums[4] - sums[5]) / sums[0]),
        "under_tolerance": under,
        "over_tolerance": over,
        "mae": size,
        "rmse": square**0.5,
        "bias": bias,
    }
