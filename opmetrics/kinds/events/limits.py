"""The budget and the floors, counted in episodes and events."""

import numpy as np

from opmetrics.errors import InputError
from opmetrics.kinds.events.counting import Coverage, UnitCounts
from opmetrics.kinds.events.settings import EventSettings
from opmetrics.metrics.bound import estimate_mean
from opmetrics.metrics.intervals import Interval, bounded, unit_interval
from opmetrics.policy import Policy
from opmetrics.policy.quantities import Rate
from opmetrics.thresholds.limits import Limit, floors_of


def event_limits(policy: Policy, coverage: Coverage, entities: int) -> list[Limit]:
    """The policy's floors, and its alert budget as episodes per row.

    The rate of rows is `volume` if that is stated and the budget is not per entity. Otherwise it
    is the observed rate, of one entity or of all of them.
    """
    if not isinstance(budget := policy.threshold.alert_budget, Rate):
        return floors_of(policy)
    if policy.volume and not budget.per_entity:
        frequency = policy.volume.frequency
    elif coverage.observed:
        frequency = coverage.rows / coverage.observed * (1 if budget.per_entity else entities)
    else:
        raise InputError("no entity has rows at two times, so there is no rate of episodes.")
    per = f" per {budget.period}" + (" per entity" if budget.per_entity else "")
    if not (budget.per_entity or policy.volume):
        per += f" for {entities:,} entities"
    share, rows = budget.frequency / frequency, frequency * budget.period.length
    return [Limit("alert_budget", "alert_share", share, rows, per), *floors_of(policy)]


def event_interval(
    limit: Limit,
    counts: UnitCounts,
    coverage: Coverage,
    settings: EventSettings,
    confidence: float | None,
) -> Interval:
    """Episodes per row, the share of events caught in time, or the share of true episodes."""
    weighting, level = coverage.weighting(settings), confidence or 0.5
    if limit.quantity == "alert_share":
        found = bounded(estimate_mean(counts.episodes, weighting, margin=0.0), level)
    elif limit.quantity == "recall":
        found = unit_interval(counts.catches, "recall", None, level)
    else:
        episodes = counts.episodes.scaled(np.array([1, coverage.event_factor(settings)]))
        found = unit_interval(episodes, "precision", None, level)
    return found if confidence else Interval(found.estimate, found.estimate, found.estimate)
