"""The sums by which events are measured. Those of two partitions can be added."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from opmetrics.kinds.events.settings import EventSettings
from opmetrics.metrics.arrays import Floats, ratio
from opmetrics.metrics.bound import Weighting
from opmetrics.metrics.unit_losses import UnitLosses
from opmetrics.policy import Policy
from opmetrics.policy.quantities import DAY, WEEK
from opmetrics.results.catalog import cost_metrics
from opmetrics.results.result import Metrics


@dataclass(frozen=True)
class Coverage:
    """How much was watched, whichever model did the watching."""

    rows: int
    events: int
    uncatchable: int
    """Events with no row on which an alarm would be in time."""
    at_stake: float
    """What missing every event would cost."""
    observed: float
    """The time from each entity's first row to its last, summed."""

    def __add__(self, other: Self) -> "Coverage":
        return Coverage(**{name: mine + vars(other)[name] for name, mine in vars(self).items()})

    def event_factor(self, settings: EventSettings) -> float:
        """How many events deployment has for each one seen here."""
        return 1.0 if settings.rate is None else ratio(settings.rate * self.observed, self.events)

    def weighting(self, settings: EventSettings) -> Weighting:
        per_stratum = np.array([1, self.event_factor(settings)]) / self.rows
        return Weighting(per_stratum, stratified=settings.rate is not None)


@dataclass(frozen=True, eq=False)
class EpisodeCounts:
    """The false and true episodes of some alarms, and the events that they catch."""

    false: int
    true: int
    in_time: int
    missed_cost: float
    """What the events that were not caught in time cost."""
    delays: Floats
    """Of each detected event."""
    leads: Floats

    def __add__(self, other: Self) -> "EpisodeCounts":
        return EpisodeCounts(
            self.false + other.false,
            self.true + other.true,
            self.in_time + other.in_time,
            self.missed_cost + other.missed_cost,
            np.concatenate([self.delays, other.delays]),
            np.concatenate([self.leads, other.leads]),
        )

    def cost(self, policy: Policy, event_factor: float) -> float:
        costs = policy.cell_costs
        of_events = self.missed_cost + self.in_time * float(costs.true_positive)
        return self.false * float(costs.false_positive) + of_events * event_factor


@dataclass(frozen=True, eq=False)
class UnitCounts:
    """Episodes and caught events by unit, from which limits are proven."""

    episodes: UnitLosses
    catches: UnitLosses

    def __add__(self, other: Self) -> "UnitCounts":
        return UnitCounts(self.episodes + other.episodes, self.catches + other.catches)


def event_metrics(
    counts: EpisodeCounts,
    coverage: Coverage,
    escalations: float,
    policy: Policy,
    settings: EventSettings,
) -> Metrics:
    """The metrics of episodes and events. `escalations` is what a cascade's second stage cost."""
    factor, detected = coverage.event_factor(settings), len(counts.delays)
    days, weeks = (settings.periods_in(coverage.observed, period) for period in (DAY, WEEK))
    total = counts.cost(policy, 1.0) + escalations
    deployed = counts.cost(policy, factor) + escalations

    def median(times: Floats) -> float | None:
        return settings.reported(float(np.median(times))) if detected else None

    metrics = cost_metrics(total, deployed / coverage.rows, policy) | {
        "cost_per_event": ratio(deployed, coverage.events * factor),
        "events": coverage.events,
        "events_detected": detected,
        "events_in_time": counts.in_time,
        "event_recall": ratio(detected, coverage.events),
        "event_precision": ratio(detected, detected + counts.false),
        "event_f1": ratio(2 * detected, detected + counts.false + coverage.events),
        "episodes": counts.false + counts.true,
        "false_episodes": counts.false,
        "false_episodes_per_entity_day": ratio(counts.false, days),
        "false_episodes_per_entity_week": ratio(counts.false, weeks),
        "median_delay": median(counts.delays),
        "median_lead": median(counts.leads),
        "observed_time": settings.reported(coverage.observed),
    }
    if policy.volume:
        daily = policy.volume.frequency * DAY / coverage.rows
        metrics["episodes_per_day"] = (counts.false + counts.true * factor) * daily
    return metrics
