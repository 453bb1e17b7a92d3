"""How far the cost of a miss, or the base rate, must move to reverse the order of two models."""

import math

from opmetrics.kinds.disagreements import CostBalance
from opmetrics.policy import Policy
from opmetrics.results.report_data import Sensitivity


def sensitivity(
    balance: CostBalance | None, difference: float | None, policy: Policy
) -> Sensitivity | None:
    """Find where the cost `difference` changes sign. None if it or its parts are undefined."""
    if balance is None or difference is None:
        return None
    alarms, misses, base_rate = balance.false_alarms, balance.misses, balance.base_rate
    if not math.isfinite(alarms + misses):
        return None
    escalations = difference - alarms - misses if policy.cascade else 0.0
    opposed = (alarms + escalations) * misses < 0
    factor = -(alarms + escalations) / misses if opposed else math.nan
    # The base rate moves the balance as the cost of a miss does, by its odds.
    odds = math.nan if base_rate is None else factor * base_rate / (1 - base_rate)
    return Sensitivity(
        price=balance.price,
        price_of_a_catch=balance.price_of_a_catch,
        is_per_unit=balance.is_per_unit,
        false_alarms=alarms,
        misses=misses,
        escalations=escalations,
        cost_ratio=balance.cost_ratio,
        base_rate=base_rate,
        flips_at_factor=factor,
        flips_at_base_rate=odds / (1 + odds),
    )
