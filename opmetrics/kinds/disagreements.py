"""The items on which two models lose different amounts, as a kind reports them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from opmetrics.metrics.arrays import Floats, Ints
from opmetrics.policy import Policy
from opmetrics.results.report_data import Disagreement
from opmetrics.tables.rows import Rows

SHOWN = 5
"""How many of the costliest are shown in each direction."""


@dataclass(frozen=True, eq=False)
class Disagreements:
    """The disagreements in one partition. Those of two partitions can be added."""

    count: int
    costliest: list[tuple[float, Disagreement]]
    """The costliest items, each after the gap between the two outputs, which breaks ties."""
    extra_by_error: Floats = field(default_factory=lambda: np.zeros(2))
    """What the challenger's false alarms, and its misses, cost beyond the rival's."""

    def __add__(self, other: Self) -> "Disagreements":
        return Disagreements(
            self.count + other.count,
            self.costliest + other.costliest,
            self.extra_by_error + other.extra_by_error,
        )


@dataclass(frozen=True)
class CostBalance:
    """The challenger's extra cost per deployed row, split into false alarms and misses."""

    false_alarms: float
    misses: float
    cost_ratio: float | None
    """How many false alarms a miss costs. None where each row has its own costs."""
    base_rate: float | None = None
    """The base rate, if changing it would rescale these two parts and affect nothing else."""
    price: float | None = None
    """What the policy says that a miss costs, if that is one number."""
    price_of_a_catch: float = 0.0
    is_per_unit: bool = False

    @classmethod
    def of_alarms(cls, extra: Floats, policy: Policy, base_rate: float | None = None) -> Self:
        """Build the balance from `extra`: the extra cost of the false alarms, and of the misses."""
        false_alarms, misses = extra.tolist()
        if policy.costs.columns:
            return cls(false_alarms, misses, None, base_rate)
        costs = policy.fixed_costs
        ratio = costs.miss / costs.false_alarm
        return cls(
            false_alarms, misses, ratio, base_rate, costs.false_negative, costs.true_positive
        )


def row_disagreements(
    rows: Rows, at: Ints, outputs: tuple[Floats, Floats], extra: Floats
) -> Disagreements:
    """The disagreements on the rows `at`, given both models' outputs and the extra cost there."""

    def name(i: int) -> str:
        return "a row" if rows.ids is None else rows.ids.name(int(at[i]))

    found = costliest(name, rows.outcomes(at), outputs, extra, np.abs(outputs[0] - outputs[1]))
    return Disagreements(int(np.count_nonzero(extra)), list(found))


def costliest(
    name: Callable[[int], str],
    truth: Floats,
    outputs: tuple[Floats, Floats],
    extra: Floats,
    gap: Floats,
) -> Iterator[tuple[float, Disagreement]]:
    """The items of the greatest extra cost, and of the greatest saving, each with its `gap`."""
    for cost in (extra, -extra):
        chosen = np.flatnonzero(cost > 0)
        if len(chosen) > SHOWN:  # they are selected and not sorted, as there may be millions
            least = np.partition(cost[chosen], -SHOWN)[-SHOWN]
            tied = np.flatnonzero(cost == least)
            tied = tied[np.argpartition(-gap[tied], min(SHOWN, len(tied)) - 1)[:SHOWN]]
            chosen = np.append(np.flatnonzero(cost > least), tied)
        for i in chosen.tolist():
            values = {"truth": truth[i], "challenger": outputs[0][i], "rival": outputs[1][i]}
            yield float(gap[i]), Disagreement(name=name(i)[:200], extra_cost=extra[i], **values)
