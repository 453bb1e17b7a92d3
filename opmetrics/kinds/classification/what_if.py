"""What one threshold would give if it were moved, or derived again for another price of a miss.

Everything here is read from curves that are already cached, so it needs no pass over the rows.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from opmetrics.decision.decision import Decision, with_threshold
from opmetrics.errors import InputError
from opmetrics.kinds.alarms.kind import prices_of_a_miss
from opmetrics.kinds.classification.search import search_threshold
from opmetrics.kinds.thresholds.limits import limits_of
from opmetrics.kinds.thresholds.search import UnreachableError
from opmetrics.metrics.costs import Costs
from opmetrics.metrics.curve import Curve
from opmetrics.policy import Policy
from opmetrics.policy.quantities import DAY
from opmetrics.results.catalog import cost_metrics
from opmetrics.results.report_data import WhatIf
from opmetrics.results.result import Metrics
from opmetrics.tables.partitions import Sample


def metrics_at(curve: Curve, threshold: float, policy: Policy, costs: Costs) -> Metrics:
    """The cost, the alerts and the recall at a threshold, where no cost is a column."""
    counts = curve.counts(threshold)
    deployed = counts.per_row(policy.positive_rate)
    total, per_row = (
        each.fp * costs.false_positive
        + each.fn * costs.false_negative
        + each.tp * costs.true_positive
        + each.tn * costs.true_negative
        for each in (counts, deployed)
    )
    metrics = cost_metrics(total, per_row, policy) | {"recall": counts.recall, "fp": counts.fp}
    if policy.volume:
        metrics["alerts_per_day"] = (deployed.tp + deployed.fp) * policy.volume.frequency * DAY
    return metrics


def at_other_prices(
    calibration: Sample, test: Sample, decision: Decision, policy: Policy
) -> tuple[WhatIf, ...]:
    """The threshold that the policy would derive if a miss cost half, twice or four times as much.

    It is empty if this shortcut does not find today's threshold at today's price. That happens
    where the limits were assured over blocks of time, or cannot be met.
    """
    today = policy.fixed_costs
    prices = [replace(today, false_negative=price) for price in prices_of_a_miss(today)]
    try:
        found = dict(_derived(calibration, decision, policy, prices))
    except (InputError, UnreachableError):
        return ()
    if len(found) < 2 or found.get(today) != _threshold(decision):
        return ()
    return tuple(
        WhatIf(
            price=costs.false_negative,
            threshold=cut,
            metrics=metrics_at(test.curve(), cut, policy, costs),
            is_chosen=costs == today,
        )
        for costs, cut in found.items()
    )


def _derived(
    calibration: Sample, decision: Decision, policy: Policy, prices: list[Costs]
) -> Iterator[tuple[Costs, float]]:
    """Each set of prices with its threshold. The calibrator does not depend on the prices."""
    cuts = [_threshold(decision)] * len(prices)
    if policy.cuts_probability:
        assert decision.calibrator is not None
        probabilities = np.array([costs.probability_cut for costs in prices])
        cuts = decision.calibrator.thresholds_for(probabilities).tolist()
    for costs, cut in zip(prices, cuts, strict=True):
        start = with_threshold(decision, cut)
        if policy.searches:
            repriced = policy.with_costs(policy.name, {"false_negative": costs.false_negative})
            start = search_threshold(calibration, start, repriced, limits_of(policy)).decision
        yield costs, _threshold(start)


def _threshold(decision: Decision) -> float:
    return math.inf if decision.threshold is None else decision.threshold
