"""The budget and the floors, counted in episodes and events."""

import numpy as np

from opmetrics.errors import InputError
from opmetrics.evaluation.events.pages import Extent, Tallies
from opmetrics.evaluation.events.terms import Terms
from opmetrics.evaluation.limits import Limit, floors_of
from opmetrics.metrics.bound import estimate_mean
from opmetrics.metrics.intervals import Interval, bounded, unit_interval
from opmetrics.policy import Policy
from opmetrics.policy.quantities import Rate


def event_limits(policy: Policy, extent: Extent, fleet_size: int) -> list[Limit]:
    """The budget as episodes per row. A fleet is `volume`, or else the table's entities."""
    if not isinstance(budget := policy.threshold.alert_budget, Rate):
        return floors_of(policy)
    if policy.volume and not budget.per_entity:
        frequency = policy.volume.frequency
    elif extent.observed:
        frequency = extent.rows / extent.observed * (1 if budget.per_entity else fleet_size)
    else:
        raise InputError("no entity has rows at two times, so there is no rate of episodes.")
    per = f" per {budget.period}" + (" per entity" if budget.per_entity else "")
    if not (budget.per_entity or policy.volume):
        per += f" for {fleet_size:,} entities"
    share, rows = budget.frequency / frequency, frequency * budget.period.length
    return [Limit("alert_budget", "alert_share", share, rows, per), *floors_of(policy)]


def event_interval(
    limit: Limit, tallies: Tallies, extent: Extent, terms: Terms, confidence: float | None
) -> Interval:
    """Episodes per row, the share of events caught in time, or the share of true episodes."""
    weighting, level = extent.weighting(terms), confidence or 0.5
    if limit.quantity == "alert_share":
        found = bounded(estimate_mean(tallies.pages, weighting, margin=0.0), level)
    elif limit.quantity == "recall":
        found = unit_interval(tallies.catches, "recall", None, level)
    else:
        pages = tallies.pages.scaled(np.array([1, extent.event_factor(terms)]))
        found = unit_interval(pages, "precision", None, level)
    return found if confidence else Interval(found.estimate, found.estimate, found.estimate)
