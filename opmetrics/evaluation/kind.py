"""What a kind of problem gives the gate: a decision, its metrics, and a price for each unit."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from opmetrics.evaluation.decision import Decision
from opmetrics.evaluation.limits import Confirmed
from opmetrics.evaluation.result import Metrics, ModelResult
from opmetrics.metrics.arrays import Floats, Ints
from opmetrics.metrics.bound import Weighting
from opmetrics.metrics.ledger import Exposure, Totals
from opmetrics.policy import Policy
from opmetrics.tables.rows import Rows, Sample


@dataclass(frozen=True)
class Derived:
    """A decision, and what was learnt on the way to it."""

    decision: Decision
    unmet: str | None = None
    """Why the limits cannot be met together. The decision then ignores them."""
    best_f1: float | None = None
    """The threshold of best F1 on the calibration rows, if there were any."""
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Stakes:
    """The things that can be got wrong in some rows."""

    exposure: Exposure
    rows: Ints | None = None
    """The row that each belongs to; None where they are the rows themselves."""


@dataclass(frozen=True, eq=False)
class Losses:
    """What one decision made of those things."""

    loss: Floats
    """For each, the weighted cost beyond the right decision."""
    choices: NDArray[Any]
    """For each row, what was decided."""


class Kind(ABC):
    classes: dict[int, str]
    """What the rows of each class are called, of which the gate needs enough."""
    notes: tuple[str, ...] = ()
    """What the reader should know about how the policy was applied."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy

    @abstractmethod
    def derive(self, calibration: Sample) -> Derived:
        """Fit a decision."""

    @abstractmethod
    def fixed(self) -> Decision:
        """The decision of a policy that fits nothing."""

    @abstractmethod
    def metrics(self, test: Sample, decision: Decision) -> Metrics:
        """The task metrics with their operational consequences."""

    @abstractmethod
    def describe(self, test: Sample, derived: Derived) -> ModelResult:
        """The metrics, and all that a report shows beside them."""

    @abstractmethod
    def confirm_limits(self, test: Sample, decision: Decision) -> list[Confirmed]:
        """Hold the decision against the policy's limits on the test rows."""

    @abstractmethod
    def no_model(self, test: Sample) -> tuple[str, Decision]:
        """The cheapest way to do without a model, and its name."""

    @abstractmethod
    def stakes(self, rows: Rows) -> Stakes: ...

    @abstractmethod
    def losses(self, rows: Rows, stakes: Stakes, decision: Decision) -> Losses: ...

    def doubts(self, test: Sample) -> list[str]:
        """Warnings about the test rows. Raises where no model could be judged on them."""
        return []

    def freer_policy(self) -> Policy | None:
        """A policy that may choose what this one fixes, by which remedies are measured."""
        return None

    def weighting(self, test: Sample, totals: Totals) -> Weighting:
        """How the sums of each class become a cost per deployed row."""
        # The miss that was not seen would have had a positive's usual weight.
        worst = (self.policy.gate.worst_miss or 0) * totals.size[1] / max(totals.rows[1], 1)
        return Weighting.at(totals.size, self.policy.base_rate, worst)
