"""`Kind`, the base class of every kind of problem, and its four optional parts.

The required part is the pricing core, in `core.py`. Each method here has a default.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from opmetrics.decision.decision import Decision
from opmetrics.kinds.core import FittedDecision, PricingCore
from opmetrics.kinds.disagreements import CostBalance, Disagreements, row_disagreements
from opmetrics.kinds.skill import Skill
from opmetrics.metrics.arrays import Floats, Ints
from opmetrics.metrics.bound import Weighting
from opmetrics.metrics.costs import RowCosts
from opmetrics.metrics.unit_losses import Exposure, LossTotals
from opmetrics.policy import Policy
from opmetrics.policy.costs import CellCosts
from opmetrics.results.phrases import number, price_text
from opmetrics.results.report_data import Curves, WhatIf
from opmetrics.results.result import Metrics, ModelResult
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows


@dataclass(frozen=True)
class Words:
    """What sentences and reports call things in one kind of problem."""

    strata: tuple[str, ...]
    """The items of each stratum, in the plural. The first is the common one, the rest are rare."""
    error_metrics: tuple[str, ...] = ()
    """The keys of the metrics that say where a cost comes from."""
    task_metrics: tuple[str, ...] = ("recall", "precision", "f1")
    """The keys of the metrics that a timeline shows beside the cost, the most telling first."""
    summary_metrics: tuple[str, ...] = ()
    """A summary shows the first two of these that a result has. By default, the task metrics."""
    false_alarms: str = "false alarms"
    misses: str = "misses"
    one_false_alarm: str = "a false alarm"
    one_miss: str = "a miss"
    """These four name the two errors of a `CostBalance`."""
    item: str = "row"
    """What the two models disagree on."""
    output: str = "score"
    """What a report shows of each model for such an item."""
    outputs_are_times: bool = False
    has_threshold: bool = True
    ranking_note: str = ""
    """What a reader of the ROC and precision-recall curves should know."""
    rate_of_misses: str | None = None
    """The name of a rate, other than the base rate, that scales the total cost of the misses."""


class ReportHooks(PricingCore):
    """What a kind adds to a report: its words, further metrics, curves and disagreements."""

    words: Words
    """Reports read this from the class. The gate reads it from an instance, which may refine it."""
    notes: tuple[str, ...] = ()
    """What a reader should know about how the policy was applied to this dataset."""
    dated: bool = True
    """Whether the metrics of time are in seconds, and not in steps of a numeric time column."""

    def describe(self, test: Sample, fitted: FittedDecision) -> ModelResult:
        """One model's metrics, with everything else that a report shows about it."""
        decision = fitted.decision
        metrics = self.metrics(test, decision)
        return ModelResult(threshold=decision.threshold, decision=decision, metrics=metrics)

    def prices(self) -> list[str]:
        """Each price of the policy in words, such as `a miss 450`."""
        costs, cascade = self.policy.cell_costs, self.policy.cascade
        named = {
            self.words.one_false_alarm: costs.false_positive,
            self.words.one_miss: costs.false_negative,
            "a true alarm": costs.true_positive,
            "a row rightly left alone": costs.true_negative,
            "a second-stage score": cascade.escalation_cost if cascade else 0.0,
        }
        return [f"{name} {price_text(price)}" for name, price in named.items() if price]

    def curves(self, test: Sample, model: ModelResult) -> Curves | None:
        """The model's cost and ranking at other thresholds, for a kind that has a threshold."""
        return None

    def other_thresholds(self, test: Sample, model: ModelResult) -> tuple[WhatIf, ...]:
        """The model at somewhat higher and lower thresholds, from the highest down."""
        return ()

    def other_prices(
        self, calibration: Sample, test: Sample, model: ModelResult
    ) -> tuple[WhatIf, ...]:
        """The model at other prices of a miss, with its threshold derived again for each."""
        return ()

    def disagreements(
        self, rows: tuple[Rows, Rows], decisions: tuple[Decision, Decision]
    ) -> Disagreements:
        """Where the challenger (first) and a rival (second) lose different amounts."""
        exposure = self.exposure(rows[0])
        challenger, rival = (
            self.losses(each, exposure, decision).loss
            for each, decision in zip(rows, decisions, strict=True)
        )
        at = np.flatnonzero(challenger != rival)
        scores = rows[0].score[at], rows[1].score[at]
        return row_disagreements(rows[0], at, scores, challenger[at] - rival[at])

    def cost_balance(
        self, found: Disagreements, totals: LossTotals, weighting: Weighting
    ) -> CostBalance | None:
        """The cost difference split into false alarms and misses, for a kind with two errors."""
        return None


@dataclass(frozen=True)
class InputChange:
    """How far the inputs that most affect the decision have moved between two policies."""

    factor: float
    """The factor by which they have moved, in either direction. It is at least 1."""
    moves: Sequence[str]
    """A phrase for each input, such as `the cost of a miss from 9 to 900`."""
    unmeasured: Sequence[str] = ()
    """The inputs that have changed in a way that no factor describes."""


class SafeguardHooks(PricingCore):
    """What a kind measures for the safeguards. Where it measures nothing, they find nothing."""

    class_names: tuple[str, ...] = ("negatives", "positives")
    """What sentences call the rows of each value of `Rows.label`."""
    samples_labels: ClassVar[bool] = False
    """Whether labels can be requested for single rows. `row_choices` then gives 0 for no action."""

    def check_test_rows(self, test: Sample, model: ModelResult) -> list[str]:
        """Warnings about the test rows, and about how the challenger was measured on them.

        Raises:
            InputError: No model could be judged on them.
        """
        return []

    def skill(self, samples: Sequence[Sample]) -> Skill | None:
        """How well one model's scores predict the truth, or None if that cannot be measured."""
        return None

    def ignores_scores(self, metrics: Metrics) -> str | None:
        """Explain why a decision with these metrics makes no use of the scores, or give None.

        The answer completes a sentence about the model, as in `alarms on no test row`.
        """
        return None

    def hidden_harm(self, test: Sample, metrics: Metrics, rival: Metrics) -> str | None:
        """Explain how the challenger is far worse than a rival in a way that has no price."""
        return None

    def row_choices(self, rows: Rows, decision: Decision) -> NDArray[Any] | None:
        """What is decided on each row alone, as small integers. The rows may have no label.

        None for a kind that cannot say without the truth.
        """
        return None

    def drivers(self, test: Sample) -> dict[str, float]:
        """The inputs that most affect the decision, such as the ratio of the costs, by name."""
        return {}

    def change_since(self, previous: "Kind", test: Sample) -> InputChange:
        """How far the inputs have moved since an older policy. The default compares `drivers`."""
        before, now = previous.drivers(test), self.drivers(test)
        changed = [name for name in now | before if now.get(name) != before.get(name)]
        factors = {
            name: now[name] / before[name]
            for name in changed
            if now.get(name, 0) > 0 and before.get(name, 0) > 0
        }
        # The threshold follows their product, so two moves that are each plausible can add up.
        candidates = (*factors.values(), math.prod(factors.values()))
        return InputChange(
            max(max(each, 1 / each) for each in candidates),
            [f"{name} from {number(before[name])} to {number(now[name])}" for name in factors],
            [name.removesuffix(",") for name in changed if name not in factors],
        )


@dataclass(frozen=True)
class Remedy:
    """Another way to use the same scores, and what the test rows would then cost."""

    change: str
    """The subject of a sentence, such as `Adding 3 to every prediction`."""
    cost_per_row: float
    in_hindsight: bool = False
    """Whether it was chosen with a look at the test rows."""
    segments: str | None = None
    """The column of segments that the decision would begin to read."""
    step: str = ""
    """What to do, if it is not a change to the policy."""


class DiagnosisHooks(PricingCore):
    """The other ways to use a model's scores, which the diagnosis prices and may suggest."""

    def freer_policy(self) -> Policy | None:
        """A policy that fits what this one fixes, such as the threshold, or None if none does."""
        return None

    def name_remedy(self, old: Decision, new: Decision) -> str:
        """Name the change from `old` to the freer policy's `new`, as the subject of a sentence."""
        return "Letting the decision follow from the costs"

    def remedies(self, calibration: Sample, test: Sample, model: ModelResult) -> Iterator[Remedy]:
        """Other changes that might lower the cost. The diagnosis names those that clearly do."""
        yield from ()


@dataclass(frozen=True, eq=False)
class PricedPart:
    """What one decision cost on some of production's rows, such as those of one month."""

    metrics: Metrics
    exposure: Exposure
    cost: Floats
    """For each item of `exposure`, its weight times its whole cost, even if decided rightly."""
    alerts: float | None
    """How often an operator was called. None for a kind that calls nobody."""
    misses: float


class MonitoringHooks(PricingCore):
    """How a kind is measured in production, for the watch and for the actual costs."""

    has_base_rate: ClassVar[bool] = False
    """Whether the decision depends on the share of positive rows, which the watch then measures."""

    def price_parts(
        self, rows: Rows, decision: Decision, parts: Sequence[Ints]
    ) -> list[PricedPart]:
        """What a decision cost on each part of production's rows, given by ascending positions.

        This default takes each row by itself. Its misses are the metric `fn` where the kind has
        that, and otherwise the rows that were decided wrongly.
        """
        return [self._price_rows(rows.take(part), decision) for part in parts]

    def _price_rows(self, rows: Rows, decision: Decision) -> PricedPart:
        metrics, exposure = self.metrics(Sample.of(rows), decision), self.exposure(rows)
        cost = loss = self.losses(rows, exposure, decision).loss
        if isinstance(self.policy.costs, CellCosts):  # a right decision may have a price too
            cells = RowCosts.of(self.policy.costs, rows.numbers)
            right = np.where(rows.label, cells.true_positive, cells.true_negative)
            cost = loss + rows.weighted(right)
        alerts = (metrics["tp"] or 0) + (metrics["fp"] or 0) if "tp" in metrics else None
        misses = (metrics["fn"] or 0) if "fn" in metrics else float(rows.weights @ (loss > 0))
        return PricedPart(metrics, exposure, cost, alerts, misses)


class Kind(ReportHooks, SafeguardHooks, DiagnosisHooks, MonitoringHooks):
    """One kind of problem, such as classification. It holds everything that differs by kind.

    A new kind writes the abstract methods of `PricingCore`, names its strata in `words`, and is
    listed in `lookup.py`. It then gets a verdict and a report. To offer more, it overrides methods
    of the four optional parts. `tests/kinds/test_contract.py` has a small example.
    """
