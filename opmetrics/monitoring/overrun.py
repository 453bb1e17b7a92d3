"""The lower bound on what one period's rows cost, by which an overrun is proven."""

from dataclasses import replace

import numpy as np

from opmetrics.kinds.base import PricedPart
from opmetrics.metrics.bound import Mean, Weighting, estimate_mean
from opmetrics.metrics.unit_losses import Exposure, UnitLosses
from opmetrics.policy import Policy
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows
from opmetrics.tables.units import candidate_blocks, persists, units_of


def least_cost_per_row(part: PricedPart, rows: Rows, policy: Policy, unknown: int) -> float:
    """The gate's lower bound on the cost of a row. It is NaN if one unit holds all the rows.

    Args:
        part: What the labelled rows cost.
        rows: Those rows.
        policy: Gives the confidence, and what is independent.
        unknown: How many further rows have no label, for no stated reason. Often only the
            alarms are looked into, so the bound takes these rows to have been decided rightly.
    """
    exposure = part.exposure
    mean = _mean(part, exposure)
    if exposure.units is None and (blocks := candidate_blocks(Sample.of(rows), policy)):
        units = units_of(rows, policy.with_time_blocks(blocks))
        by_block = _mean(part, replace(exposure, units=units))
        if persists(by_block.spread.squares, mean.spread.squares, len(blocks.edges) + 1):
            mean = by_block
    weight = np.ones(len(part.cost)) if exposure.weight is None else exposure.weight
    # Where events are items too, the mean is over more items than there are rows.
    lower = mean.lower(policy.gate.confidence) * weight.sum() / rows.weights.sum()
    cheapest = np.min(part.cost[weight > 0] / weight[weight > 0], initial=0.0)
    return float((lower * len(rows) + cheapest * unknown) / (len(rows) + unknown))


def _mean(part: PricedPart, exposure: Exposure) -> Mean:
    costs = UnitLosses.of_one(exposure, part.cost)
    return estimate_mean(costs, Weighting.as_sampled(costs.totals.size), margin=0.0)
