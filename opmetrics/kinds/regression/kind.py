"""Regression, behind the contract of a kind."""

from dataclasses import replace

import numpy as np

from opmetrics.decision.decision import Decision, with_rule
from opmetrics.decision.rules import PredictionRule
from opmetrics.kinds.base import FittedDecision, Kind, Losses, Words
from opmetrics.kinds.disagreements import CostBalance, Disagreements, row_disagreements
from opmetrics.kinds.regression.drafting import RegressionDraft
from opmetrics.kinds.regression.layout import RegressionLayout
from opmetrics.kinds.regression.pricing import PricedBands, predictions
from opmetrics.kinds.regression.regions import overall_errors, regions
from opmetrics.metrics.arrays import ratio
from opmetrics.metrics.bound import Weighting
from opmetrics.metrics.unit_losses import Exposure, LossTotals
from opmetrics.policy.regression import BandCosts
from opmetrics.results.catalog import cost_metrics
from opmetrics.results.phrases import number
from opmetrics.results.result import Metrics, ModelResult
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows
from opmetrics.tables.units import units_of


class Regression(Kind):
    """A prediction outside its tolerance band has one price below it, and another above."""

    words = Words(
        strata=("rows",),
        error_metrics=("under_tolerance", "over_tolerance"),
        false_alarms="low predictions",
        misses="high predictions",
        one_miss="a high prediction",
        output="prediction",
        has_threshold=False,
    )
    layout = RegressionLayout
    draft = RegressionDraft
    predicts_numbers = True
    fits_decisions = False

    def fit(self, calibration: Sample) -> FittedDecision:
        return FittedDecision(self.fixed_decision())

    def fixed_decision(self) -> Decision:
        return Decision(
            kind="regression",
            rule="none",
            decision_rule=PredictionRule(),
            score_type="score",
            columns={"score": self.policy.columns.score},
        )

    def exposure(self, rows: Rows) -> Exposure:
        bands = PricedBands.of(rows, self.policy)
        max_loss = np.maximum(bands.under, bands.over)
        return Exposure(rows.label, 1, max_loss, rows.weight, units_of(rows, self.policy))

    def losses(self, rows: Rows, exposure: Exposure, decision: Decision) -> Losses:
        return PricedBands.of(rows, self.policy).losses(predictions(rows, decision))

    def metrics(self, test: Sample, decision: Decision) -> Metrics:
        errors = overall_errors(test, decision, self.policy)
        return cost_metrics(errors.cost, errors.cost / errors.weight, self.policy) | errors.metrics

    def no_model(self, test: Sample) -> tuple[str, Decision]:
        best = PricedBands.of(test.excerpt(), self.policy).cheapest_constant()
        decision = with_rule(self.fixed_decision(), PredictionRule(constant=best))
        return f"always {number(best)}", decision

    def describe(self, test: Sample, fitted: FittedDecision) -> ModelResult:
        found = regions(test, fitted.decision, self.policy)
        return super().describe(test, fitted).model_copy(update={"regions": found})

    def disagreements(
        self, rows: tuple[Rows, Rows], decisions: tuple[Decision, Decision]
    ) -> Disagreements:
        bands, predicted = (
            PricedBands.of(rows[0], self.policy),
            [*map(predictions, rows, decisions)],
        )
        challenger, rival = map(bands.losses, predicted)
        by_error = [
            challenger.loss @ (challenger.choices == side) - rival.loss @ (rival.choices == side)
            for side in (-1, 1)
        ]
        at = np.flatnonzero(challenger.loss != rival.loss)
        extra = challenger.loss[at] - rival.loss[at]
        found = row_disagreements(rows[0], at, (predicted[0][at], predicted[1][at]), extra)
        return replace(found, extra_by_error=np.array(by_error))

    def cost_balance(
        self, found: Disagreements, totals: LossTotals, weighting: Weighting
    ) -> CostBalance:
        costs = self.policy.costs
        assert isinstance(costs, BandCosts)
        too_low, too_high = (found.extra_by_error * weighting.per_stratum[0]).tolist()
        cost_ratio = None if costs.columns else ratio(float(costs.over), float(costs.under)) or None
        return CostBalance(too_low, too_high, cost_ratio)
