"""The contract between a kind of problem and the rest of the package."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from opmetrics.decision.decision import Decision
from opmetrics.kinds.disagreements import CostBalance, Disagreements, row_disagreements
from opmetrics.kinds.skill import Skill
from opmetrics.kinds.thresholds.limits import LimitCheck
from opmetrics.metrics.arrays import Floats, Ints
from opmetrics.metrics.bound import Weighting
from opmetrics.metrics.costs import RowCosts
from opmetrics.metrics.unit_losses import Exposure, LossTotals
from opmetrics.policy import Policy
from opmetrics.policy.costs import CellCosts
from opmetrics.results.phrases import number, price_text
from opmetrics.results.report_data import Curves
from opmetrics.results.result import Metrics, ModelResult
from opmetrics.tables.layout import Layout
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows


@dataclass(frozen=True)
class FittedDecision:
    """A decision, and what was learnt while it was fitted."""

    decision: Decision
    unmet: str | None = None
    """Why the limits cannot be met together. The decision then ignores them."""
    best_f1: float | None = None
    """The threshold of best F1 on the calibration rows, if there were any."""
    warnings: tuple[str, ...] = ()
    one_threshold: Decision | None = None
    """Beside a threshold for each segment, the one for all rows."""


@dataclass(frozen=True, eq=False)
class Losses:
    """What one decision lost on the items of an `Exposure`."""

    loss: Floats
    """For each item, its weight times what the decision cost beyond the best one."""
    choices: NDArray[Any]
    """For each row, what was decided. Two models with the same choices decide alike."""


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


@dataclass(frozen=True)
class Remedy:
    """Another way to use the same scores, and what the test rows would then cost."""

    change: str
    """The subject of a sentence, such as `Adding 3 to every prediction`."""
    cost_per_row: float
    in_hindsight: bool = False
    """Whether it was chosen with a look at the test rows."""


@dataclass(frozen=True)
class InputChange:
    """How far the inputs that decide most have moved between two policies."""

    factor: float
    """At least 1."""
    moves: Sequence[str]
    """Each such as `the cost of a miss from 9 to 900`."""


@dataclass(frozen=True)
class Words:
    """What sentences and reports call things in one kind of problem."""

    strata: tuple[str, ...]
    """The items of each stratum, in the plural. The first is the common one, the rest are rare."""
    error_metrics: tuple[str, ...] = ()
    """The keys of the metrics that say where a cost comes from."""
    task_metrics: tuple[str, ...] = ("recall", "precision", "f1")
    """The keys of the metrics that a timeline shows beside the cost, the most telling first."""
    false_alarms: str = "false alarms"
    misses: str = "misses"
    one_false_alarm: str = "a false alarm"
    one_miss: str = "a miss"
    """These four name the two errors of a `CostBalance`."""
    item: str = "row"
    """What the two models disagree on."""
    output: str = "score"
    """What is shown of each model for such an item."""
    outputs_are_times: bool = False
    has_threshold: bool = True
    detail: frozenset[str] = frozenset()
    """Further metrics that a brief table leaves out."""
    ranking_note: str = ""
    """What a reader of the ROC and precision-recall curves should know."""
    rate_of_misses: str | None = None
    """A rate other than the base rate that moves the balance as the cost of a miss does."""


class Kind(ABC):
    """One kind of problem, such as classification: all that differs by kind.

    The gate needs only a loss for each item and model. A kind says how its tables are read, fits a
    decision on the calibration rows, and prices that decision on the test rows. Six methods must
    be written, and the others have defaults. To be named by a policy, a kind is listed in
    `kinds/lookup.py`.

    A method that takes a `Sample` reads it with `map` or `sum`, so that it works on tables larger
    than memory. A method that takes `Rows` sees one partition, perhaps on another machine, so a
    kind must be picklable.

    Args:
        policy: The costs, the limits and the names of the columns.
        statistics: What the kind's layout noted of the dataset. Without a dataset only
            `fixed_decision` is called.

    Example:
        >>> from opmetrics.kinds.lookup import kind_of
        >>> costs = {"false_positive": 1, "false_negative": 9}
        >>> kind = kind_of(Policy.model_validate({"costs": costs, "calibration": "none"}))
        >>> rows = Rows(label=np.array([True, False, False]), score=np.array([0.05, 0.3, 0.05]))
        >>> kind.losses(rows, kind.exposure(rows), kind.fixed_decision()).loss.tolist()
        [9.0, 1.0, 0.0]
    """

    words: Words
    """Reports read the class's, and the gate an instance's."""
    layout: ClassVar[type[Layout]] = Layout
    """How its tables are read, ordered and split."""
    predicts_numbers: ClassVar[bool] = False
    """Whether a model gives the predicted value itself, and not a score for a class."""
    samples_labels: ClassVar[bool] = False
    """Whether single rows can be picked for a label, by `row_choices`, in which 0 is no action."""
    fits_decisions: ClassVar[bool] = True
    """Whether its decision follows from the policy, and so can be derived again."""
    has_base_rate: ClassVar[bool] = True
    """Whether its decision rests on a share of positive rows, which the watch then measures."""

    notes: tuple[str, ...] = ()
    """What a reader should know about how the policy was applied to this dataset."""
    class_names: tuple[str, ...] = ("negatives", "positives")
    """What sentences call the rows of each value of `Rows.label`."""
    dated: bool = True
    """Whether its metrics of time are in seconds, and not in steps of a numeric time column."""

    def __init__(self, policy: Policy, statistics: Any = None) -> None:
        self.policy = policy

    @abstractmethod
    def fit(self, calibration: Sample) -> FittedDecision:
        """Derive one model's decision from its calibration rows, of which there may be none.

        Raises:
            InputError: The rows are too few for what the policy asks.
        """

    @abstractmethod
    def fixed_decision(self) -> Decision | None:
        """The decision if it follows from the policy alone, and None if it needs rows."""

    @abstractmethod
    def exposure(self, rows: Rows) -> Exposure:
        """The items that can be got wrong in these rows: the same for every model."""

    @abstractmethod
    def losses(self, rows: Rows, exposure: Exposure, decision: Decision) -> Losses:
        """What a decision on one model's rows loses on each item of `exposure`."""

    @abstractmethod
    def metrics(self, test: Sample, decision: Decision) -> Metrics:
        """The task metrics with their operational consequences, by the keys of the catalogue.

        They include those of `cost_metrics`.
        """

    @abstractmethod
    def no_model(self, test: Sample) -> tuple[str, Decision]:
        """The name and the decision of the cheapest way to do without a model."""

    def describe(self, test: Sample, fitted: FittedDecision) -> ModelResult:
        """The metrics, and all that a report shows beside them."""
        decision = fitted.decision
        metrics = self.metrics(test, decision)
        return ModelResult(threshold=decision.threshold, decision=decision, metrics=metrics)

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

    def check_limits(self, test: Sample, decision: Decision) -> list[LimitCheck]:
        """Hold the decision against each of the policy's limits, on the test rows."""
        return []

    def weighting(self, test: Sample, totals: LossTotals) -> Weighting:
        """How the losses of each stratum become a cost per deployed row."""
        return Weighting.as_sampled(totals.size)

    def skill(self, samples: Sequence[Sample]) -> Skill | None:
        """How well one model's scores tell the truth on these rows, if that can be measured."""
        return None

    def ignores_scores(self, metrics: Metrics) -> str | None:
        """Why a decision with these metrics says nothing of its model, if it does not.

        The answer is a predicate, such as `alarms on no test row`.
        """
        return None

    def hidden_harm(self, test: Sample, metrics: Metrics, rival: Metrics) -> str | None:
        """How the challenger is far worse than a rival in a way that is not priced, if it is."""
        return None

    def doubt_truth(self, samples: Sequence[Sample]) -> str | None:
        """A sentence on why a table of the kind's own may not say what really happened."""
        return None

    def row_choices(self, rows: Rows, decision: Decision) -> NDArray[Any] | None:
        """What is decided on each row alone, as small integers. The rows may have no label.

        None for a kind that cannot say without the truth.
        """
        return None

    def drivers(self, test: Sample) -> dict[str, float]:
        """The positive inputs that decide most, such as the ratio of the costs, by their names."""
        return {}

    def change_since(self, previous: "Kind", test: Sample) -> InputChange:
        """How far the inputs have moved. This default compares the `drivers`."""
        before, now = previous.drivers(test), self.drivers(test)
        factors = {name: now[name] / before[name] for name in now if name in before}
        moved = [name for name, factor in factors.items() if factor != 1]
        # The threshold follows their product, so two moves that are each plausible can add up.
        candidates = (*factors.values(), math.prod(factors.values()))
        return InputChange(
            max(max(each, 1 / each) for each in candidates),
            [f"{name} from {number(before[name])} to {number(now[name])}" for name in moved],
        )

    def check_test_rows(self, test: Sample, model: ModelResult) -> list[str]:
        """Warnings about the test rows, and about how the challenger was measured on them.

        Raises:
            InputError: No model could be judged on them.
        """
        return []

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
        """The cost difference as two opposed errors, for a kind that has two."""
        return None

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

    def freer_policy(self) -> Policy | None:
        """A policy that may choose what this one fixes. The diagnosis measures what it saves."""
        return None

    def remedies(self, calibration: Sample, test: Sample, model: ModelResult) -> Iterator[Remedy]:
        """What else might help a model. The diagnosis names those that clearly do."""
        yield from ()

    def name_remedy(self, old: Decision, new: Decision) -> str:
        """The subject of a sentence on what `freer_policy` would change from `old` to `new`."""
        return "Letting the decision follow from the costs"
