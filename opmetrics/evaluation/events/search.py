"""Choosing a threshold, and a persistence rule, by what the episodes cost.

Cost is not monotone in the threshold, as a lower one can join two false episodes. So each
event's peak score is tried: the highest threshold that still catches it in time.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from opmetrics.evaluation.cascade import NOT_ESCALATED, Choice
from opmetrics.evaluation.decision import Decision
from opmetrics.evaluation.events.limits import event_interval
from opmetrics.evaluation.events.pages import Extent, Pages, Streams
from opmetrics.evaluation.events.terms import Terms
from opmetrics.evaluation.limits import Limit
from opmetrics.evaluation.search import UnreachableError
from opmetrics.evaluation.zoom import cheapest
from opmetrics.metrics.arrays import Floats
from opmetrics.metrics.episodes import range_maxima
from opmetrics.policy import Policy
from opmetrics.policy.events import Persistence
from opmetrics.tables.rows import Rows, Sample

RULES = [Persistence(k, n) for k, n in ((1, 1), (2, 2), (2, 3), (3, 3), (3, 5), (5, 5), (6, 10))]
"""What `persistence: auto` chooses from. Of equal costs, the first."""

_ROW_VISITS = 1e8  # how much work one round of thresholds may take


@dataclass
class Search:
    calibration: Sample
    extent: Extent
    policy: Policy
    terms: Terms
    limits: Sequence[Limit]
    _assured: list[list[float]] = field(default_factory=list)
    """For each threshold tried, the value that it assures for each limit."""

    def best(self, blank: Decision) -> Choice:
        """The best rule and threshold that meet the limits."""
        stated = self.policy.events.persistence
        found = [self._best_with(rule, blank) for rule in (RULES if stated == "auto" else [stated])]
        if not (choices := [choice for choice in found if choice is not None]):
            raise UnreachableError(_nearest(self.limits, np.array(self._assured)))
        return min(choices, key=lambda choice: choice.cost)

    def _best_with(self, rule: Persistence, blank: Decision) -> Choice | None:
        stated = self.policy.threshold
        spends_budget = stated.rule == "use_budget" and bool(self.limits)
        trial = _Trial(rule, self.policy, self.terms, bool(self.limits), spends_budget)
        if stated.value is None:
            found = np.concatenate([*self.calibration.map(trial.candidates), [math.inf]])
            candidates = np.unique(found[found > NOT_ESCALATED])
        else:
            candidates = np.array([stated.value])
        costs: dict[float, float] = {}

        def objective(thresholds: list[float]) -> list[float]:
            outcomes = self.calibration.sums(lambda rows: trial.outcomes(rows, thresholds))
            tried = list(map(self._cost, outcomes[::2], outcomes[1::2]))
            costs.update(zip(thresholds, tried, strict=True))
            if not spends_budget:
                return tried
            ranks = np.searchsorted(candidates, thresholds).tolist()
            return [
                rank if cost < math.inf else cost for rank, cost in zip(ranks, tried, strict=True)
            ]

        best = cheapest(
            candidates, objective, int(np.clip(_ROW_VISITS / self.extent.rows, 24, 512))
        )
        if best is None:
            return None
        return Choice(blank.model_copy(update={"persistence": rule}).at(best), costs[best])

    def _cost(self, pages: Pages, tallies: Any) -> float:
        """Per row; infinite if a limit is not met."""
        extent, confidence = self.extent, self.policy.threshold.confidence
        assured = [
            float(limit.assured(event_interval(limit, tallies, extent, self.terms, confidence)))
            for limit in self.limits
        ]
        self._assured.append(assured)
        if not all(limit.admits(value) for limit, value in zip(self.limits, assured, strict=True)):
            return math.inf
        return pages.cost(extent, self.policy, extent.event_factor(self.terms)) / extent.rows


@dataclass(frozen=True)
class _Trial:
    """What one persistence rule makes of one partition."""

    rule: Persistence
    policy: Policy
    terms: Terms
    has_limits: bool
    spends_budget: bool

    def candidates(self, rows: Rows) -> Floats:
        streams, signal = Streams(rows, self.policy, self.terms), rows.persisted(*self.rule)
        peaks = range_maxima(signal, streams.timeline.first, streams.too_late)
        if not self.spends_budget:
            return peaks
        # Below the last peak there may be budget left, for events not yet seen.
        return np.append(peaks, np.sort(signal)[-np.geomspace(1, len(signal), 64).astype(int)])

    def outcomes(self, rows: Rows, thresholds: list[float]) -> tuple[Any, ...]:
        """For each ascending threshold, its pages and then its tallies (0 with no limits)."""
        streams, signal = Streams(rows, self.policy, self.terms), rows.persisted(*self.rule)
        alarms, found = np.flatnonzero(signal >= thresholds[0]), list[Any]()
        for threshold in thresholds:
            alarms = alarms[signal[alarms] >= threshold]
            episodes = streams.episodes(alarms)
            found += [streams.pages(episodes), streams.tallies(episodes) if self.has_limits else 0]
        return tuple(found)


def _nearest(limits: Sequence[Limit], reached: Floats) -> str:
    """For each limit, the best that is assured while the others are met."""
    met = np.column_stack([limit.admits(reached[:, i]) for i, limit in enumerate(limits)])
    nearest = []
    for i, limit in enumerate(limits):
        values = reached[np.delete(met, i, axis=1).all(axis=1) & ~np.isnan(reached[:, i]), i]
        if len(values):
            nearest.append(
                f"{limit.name} {limit.say(values.min() if limit.is_ceiling else values.max())}"
            )
    named = " and ".join(map(str, limits)) + " cannot be met" + " together" * (len(limits) > 1)
    advice = f"The calibration rows assure at best {' or '.join(nearest)}. " if nearest else ""
    return f"{named}. {advice}Relax a limit or threshold.confidence, or add entities."
