"""The pricing core of a kind: all that a verdict needs to know about a kind of problem."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from numpy.typing import NDArray

from opmetrics.decision.decision import Decision
from opmetrics.kinds.thresholds.limits import LimitCheck
from opmetrics.metrics.arrays import Floats
from opmetrics.metrics.bound import Weighting
from opmetrics.metrics.unit_losses import Exposure, LossTotals
from opmetrics.policy import Policy
from opmetrics.results.result import Metrics
from opmetrics.tables.layout import Layout
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows


@dataclass(frozen=True)
class FittedDecision:
    """A decision, with what the fit found out on the calibration rows."""

    decision: Decision
    unmet: str | None = None
    """Why the limits cannot be met together. The decision then ignores them."""
    best_f1: float | None = None
    """The threshold of best F1 on the calibration rows, if there were any."""
    warnings: tuple[str, ...] = ()
    one_threshold: Decision | None = None
    """If each segment has its own threshold, the decision with one threshold for all rows."""


@dataclass(frozen=True, eq=False)
class Losses:
    """What one decision lost on the items of an `Exposure`."""

    loss: Floats
    """For each item, its weight times what the decision cost beyond the best one."""
    choices: NDArray[Any]
    """For each row, what was decided. Two models with the same choices decide alike."""


class PricingCore(ABC):
    """Fits a decision on the calibration rows, and prices it on the test rows.

    The gate needs only a loss for each item and model. A new kind subclasses `Kind`, which adds
    the optional parts to this class, and writes the six abstract methods.

    A method that takes a `Sample` reads it with `map` or `sum`, so that it works on tables larger
    than memory. A method that takes `Rows` sees one partition, perhaps on another machine, so a
    kind must be picklable.

    Args:
        policy: The costs, the limits and the names of the columns.
        statistics: What the kind's layout measured on the dataset. Without a dataset only
            `fixed_decision` is called.

    Example:
        >>> import numpy as np
        >>> from opmetrics.kinds.lookup import kind_of
        >>> costs = {"false_positive": 1, "false_negative": 9}
        >>> kind = kind_of(Policy.model_validate({"costs": costs, "calibration": "none"}))
        >>> rows = Rows(label=np.array([True, False, False]), score=np.array([0.05, 0.3, 0.05]))
        >>> kind.losses(rows, kind.exposure(rows), kind.fixed_decision()).loss.tolist()
        [9.0, 1.0, 0.0]
    """

    layout: ClassVar[type[Layout]] = Layout
    """How the kind's tables are read, ordered and split."""
    predicts_numbers: ClassVar[bool] = False
    """Whether a model outputs the predicted value itself, which leaves no decision to fit."""

    def __init__(self, policy: Policy, statistics: Any = None) -> None:
        self.policy, self._dataset_statistics = policy, statistics

    def with_prices(self, prices: Mapping[str, float]) -> Self:
        """The same kind, for the same dataset, with other values for some of the costs."""
        return type(self)(
            self.policy.with_costs(self.policy.name, prices), self._dataset_statistics
        )

    @abstractmethod
    def fit(self, calibration: Sample) -> FittedDecision:
        """Derive one model's decision from its calibration rows, of which there may be none.

        Raises:
            InputError: The rows are too few for what the policy asks.
        """

    @abstractmethod
    def fixed_decision(self) -> Decision | None:
        """The decision if the policy alone determines it, or None if it must be fitted on rows."""

    @abstractmethod
    def exposure(self, rows: Rows) -> Exposure:
        """The items in these rows that can be decided wrongly. All models have the same ones."""

    @abstractmethod
    def losses(self, rows: Rows, exposure: Exposure, decision: Decision) -> Losses:
        """What a decision on one model's rows loses on each item of `exposure`."""

    @abstractmethod
    def metrics(self, test: Sample, decision: Decision) -> Metrics:
        """The task metrics and the costs, by the keys of the catalogue.

        They must include the keys that `cost_metrics` gives.
        """

    @abstractmethod
    def no_model(self, test: Sample) -> tuple[str, Decision]:
        """The name and the decision of the cheapest way to do without a model."""

    def check_limits(self, test: Sample, decision: Decision) -> list[LimitCheck]:
        """Check the decision against each of the policy's limits, on the test rows."""
        return []

    def weighting(self, test: Sample, totals: LossTotals) -> Weighting:
        """How the losses of each stratum become a cost per deployed row."""
        return Weighting.as_sampled(totals.size)
