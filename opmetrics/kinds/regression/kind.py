"""The regression kind, with the layout of its tables and its measure of skill."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from opmetrics.decision.decision import Decision, with_rule
from opmetrics.decision.rules import PredictionRule
from opmetrics.kinds.base import Kind, Remedy, Words
from opmetrics.kinds.core import FittedDecision, Losses
from opmetrics.kinds.disagreements import CostBalance, Disagreements, row_disagreements
from opmetrics.kinds.regression.pricing import (
    PricedBands,
    overall_errors,
    predictions,
    regions,
    shift_metrics,
)
from opmetrics.kinds.skill import Skill
from opmetrics.metrics.arrays import Floats, ratio
from opmetrics.metrics.bound import Weighting
from opmetrics.metrics.unit_losses import Exposure, LossTotals
from opmetrics.policy.costs import BandCosts, PerUnit
from opmetrics.results.catalog import cost_metrics
from opmetrics.results.phrases import number, percent, price_text
from opmetrics.results.result import Metrics, ModelResult
from opmetrics.tables.columns import Column, Role
from opmetrics.tables.layout import Layout, named_columns
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows
from opmetrics.tables.units import units_of

_HARDLY_ANY = 0.01  # of the predictions
_FEW = 0.05
_FAR_LARGER = 1.5
_SKILL_ROWS = 50_000  # of each partition
_FAR_SMALLER = 5
_NOTICEABLE = 0.25  # of the truth's spread; a smaller bias is an ordinary one


class RegressionLayout(Layout):
    """The tables of a regression, whose truth and predictions are numbers."""

    def roles(self) -> dict[str, Role]:
        return super().roles() | dict.fromkeys(("label", "score", "champion_score"), "number")

    def own_columns(self) -> list[Column]:
        policy = self.policy
        columns = named_columns(policy.costs, "costs", "amount")
        columns += named_columns(policy.tolerance, "tolerance", "amount")
        if region := policy.regions.column:
            role: Role = "number" if policy.regions.edges else "group"
            columns.append(Column(f"{role}:{region}", region, role, "regions.column"))
        return columns


class Regression(Kind):
    """A prediction outside its tolerance band has one price below it, and another above."""

    words = Words(
        strata=("rows",),
        error_metrics=("under_tolerance", "over_tolerance"),
        task_metrics=("mae", "rmse", "within_tolerance"),
        summary_metrics=("within_tolerance", "mae", "rmse"),
        false_alarms="low predictions",
        misses="high predictions",
        one_miss="a high prediction",
        output="prediction",
        has_threshold=False,
    )
    layout = RegressionLayout
    predicts_numbers = True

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
        max_loss, units = PricedBands.of(rows, self.policy).set_prices, units_of(rows, self.policy)
        return Exposure(rows.label, 1, max_loss, rows.weight, units, unbounded=self._costs.by_size)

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
        model = super().describe(test, fitted)
        metrics = model.metrics | shift_metrics(test, fitted.decision, self.policy)
        found = regions(test, fitted.decision, self.policy)
        errors = overall_errors(test, fitted.decision, self.policy)
        parts = {
            self.words.misses: errors.cost_of_high / errors.weight,
            self.words.false_alarms: (errors.cost - errors.cost_of_high) / errors.weight,
        }
        return model.model_copy(update={"metrics": metrics, "regions": found, "cost_parts": parts})

    def weighting(self, test: Sample, totals: LossTotals) -> Weighting:
        # The error that was not seen would have had a row's usual weight.
        worst_case = ratio(self.policy.gate.worst_miss or 0, totals.rows[0])
        return replace(super().weighting(test, totals), worst_case=worst_case)

    def check_test_rows(self, test: Sample, model: ModelResult) -> list[str]:
        band, inside = self.policy.tolerance, model.metrics["within_tolerance"] or 0
        widths = [width for _, width in band or () if isinstance(width, float) and 0 < width < 1]
        if not widths or inside >= _FEW:
            return []
        return [
            f"Only {percent(inside)} of the predictions are within the tolerance of {widths[0]:g}, "
            f"which is in the truth's own units. For a share, write {percent(widths[0])}."
        ]

    def remedies(self, calibration: Sample, test: Sample, model: ModelResult) -> Iterator[Remedy]:
        shift, cost = model.metrics["best_shift"] or 0, model.metrics["cost_per_row"] or 0
        size = number(abs(shift), 4)
        change = f"Adding {size} to" if shift > 0 else f"Taking {size} from"
        move = f"add {size} to" if shift > 0 else f"subtract {size} from"
        step = f"Make the model {move} every prediction"
        left = cost * (1 - (model.metrics["shift_saving"] or 0))
        yield Remedy(f"{change} every prediction", left, in_hindsight=True, step=step)

    def skill(self, samples: Sequence[Sample]) -> Skill | None:
        return _rank_skill(samples)

    def ignores_scores(self, metrics: Metrics) -> str | None:
        with_set_price = sum(
            metrics[f"{side}_tolerance"] or 0
            for side, cost in self._costs
            if not isinstance(cost, PerUnit)
        )
        if 1 - with_set_price >= _HARDLY_ANY - 1e-12:
            return None
        inside = percent(metrics["within_tolerance"])
        return f"has {inside} of its predictions inside the tolerance band"

    def hidden_harm(self, test: Sample, metrics: Metrics, rival: Metrics) -> str | None:
        """Detect far larger errors, which a set price hides because it ignores an error's size."""
        policy, rmse, rivals_rmse = self.policy, metrics["rmse"] or 0, rival["rmse"] or 0
        gain = (metrics["within_tolerance"] or 0) - (rival["within_tolerance"] or 0)
        if gain >= _HARDLY_ANY or rmse <= _FAR_LARGER * rivals_rmse:
            return None

        def beyond_the_band(rows: Rows) -> Floats:
            excess = PricedBands.of(rows, policy).unpriced_excess(rows.score)
            return np.array([rows.weights @ excess**2, rows.weights.sum()])

        squares, weight = test.sum(beyond_the_band)
        if math.sqrt(squares / weight) <= _FAR_LARGER * rivals_rmse:
            return None
        return (
            f"is inside the band no more often than the other model, and its RMSE is "
            f"{number(rmse)} against {number(rivals_rmse)}, which the costs do not see"
        )

    def drivers(self, test: Sample) -> dict[str, float]:
        (under, under_form), (over, over_form) = map(_amount, (self._costs.under, self._costs.over))
        if under_form == over_form:
            return {"the cost of a high prediction, in low ones,": ratio(over, under)}
        name = f"the cost of a high prediction ({over_form}), in low ones ({under_form}),"
        return {name: ratio(over, under)}

    def disagreements(
        self, rows: tuple[Rows, Rows], decisions: tuple[Decision, Decision]
    ) -> Disagreements:
        bands, predicted = (
            PricedBands.of(rows[0], self.policy),
            [*map(predictions, rows, decisions)],
        )
        challenger, rival = map(bands.losses, predicted)
        by_error = [
            challenger.loss @ (challenger.choices * side > 0)
            - rival.loss @ (rival.choices * side > 0)
            for side in (-1, 1)
        ]
        at = np.flatnonzero(challenger.loss != rival.loss)
        extra = challenger.loss[at] - rival.loss[at]
        found = row_disagreements(rows[0], at, (predicted[0][at], predicted[1][at]), extra)
        return replace(found, extra_by_error=np.array(by_error))

    def cost_balance(
        self, found: Disagreements, totals: LossTotals, weighting: Weighting
    ) -> CostBalance:
        too_low, too_high = (found.extra_by_error * weighting.per_stratum[0]).tolist()
        balance = CostBalance(too_low, too_high, self._cost_ratio())
        if isinstance(over := self._costs.over, PerUnit):
            return replace(balance, price=over.price, is_per_unit=True)
        return balance if isinstance(over, str) else replace(balance, price=over)

    def prices(self) -> list[str]:
        def priced(side: str, cost: float | str | PerUnit) -> str:
            if isinstance(cost, PerUnit):
                return f"each unit too {side} {price_text(cost.price)}"
            return f"a prediction that is too {side} {price_text(cost)}"

        return [priced("low", self._costs.under), priced("high", self._costs.over)]

    @property
    def _costs(self) -> BandCosts:
        assert isinstance(self.policy.costs, BandCosts)
        return self.policy.costs

    def _cost_ratio(self) -> float | None:
        """The cost of a high prediction over that of a low one, if both have the same form."""
        match self._costs.under, self._costs.over:
            case (PerUnit(under), PerUnit(over)) | (float(under), float(over)):
                return ratio(over, under) or None
        return None


def _amount(cost: float | str | PerUnit) -> tuple[float, str]:
    """A cost as a number, and what it multiplies."""
    match cost:
        case PerUnit(amount):
            return amount, "per unit"
        case str(column):
            return 1.0, f'the column "{column}"'
    return cost, "per row"


def _rank_skill(samples: Sequence[Sample]) -> Skill | None:
    """The correlation with the truth, mapped so that none is 0.5. None if the truth is constant."""
    truth, predicted = np.hstack(
        [part for sample in samples for part in sample.map(_truth_and_predictions)]
    )
    spread = float(np.abs(truth - truth.mean()).mean())
    if not spread:
        return None
    error = float(np.abs(predicted - truth).mean())
    # Ranks, so that a few huge values can neither make a correlation nor hide one.
    correlation = 0.0
    if np.ptp(predicted):
        correlation = float(np.corrcoef(_ranks(truth), _ranks(predicted))[0, 1])
    return Skill(
        value=(1 + correlation) / 2,
        error=0.5 / math.sqrt(len(truth)),
        text=f"the rank correlation of its predictions with the truth is {number(correlation, 2)}",
        has_direction=False,
        shortfall=error / spread / 2,  # so that predicting the mean falls short by 0.5
        shortfall_text=f"its MAE is {number(error)}",
        other_scale=_other_scale(truth, predicted) if correlation > 0.5 else None,
    )


def _other_scale(truth: Floats, predicted: Floats) -> str | None:
    """Explain why the predictions seem to be in other units than the truth, or give None.

    Their errors are compared with those left after rescaling them to the truth's distribution.
    """
    rescaled = np.sort(truth)[_ranks(predicted).astype(np.intp)]
    typical, reachable = np.median(np.abs(predicted - truth)), np.abs(rescaled - truth).mean()
    if typical <= _FAR_SMALLER * reachable + _NOTICEABLE * np.abs(truth - truth.mean()).mean():
        return None
    return (
        f"ranks the rows well, but its median prediction is {number(float(np.median(predicted)))} "
        f"where the truth's is {number(float(np.median(truth)))}, and rescaling would cut its "
        f"typical error from {number(float(typical))} to {number(float(reachable))}"
    )


def _truth_and_predictions(rows: Rows) -> Floats:
    assert rows.truth is not None
    step = len(rows) // _SKILL_ROWS + 1
    return np.array([rows.truth[::step], rows.score[::step]])


def _ranks(values: Floats) -> Floats:
    """The mean rank of each value. Importing scipy.stats for it would take half a second."""
    ordered = np.sort(values)
    return (
        np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    ) / 2
