"""Choosing a threshold, and a persistence rule, by what the episodes cost.

Cost is not monotone in the threshold, as a lower one can join two false episodes. So each
event's peak score is tried: the highest threshold that still catches it in time.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from opmetrics.evaluation.cascade import NOT_ESCALATED, Choice
from opmetrics.evaluation.decision import Decision
from opmetrics.evaluation.events.limits import event_interval
from opmetrics.evaluation.events.pages import Streams
from opmetrics.evaluation.limits import Limit
from opmetrics.evaluation.search import UnreachableError
from opmetrics.evaluation.zoom import cheapest
from opmetrics.metrics.arrays import Floats, Ints
from opmetrics.metrics.episodes import persist, range_maxima
from opmetrics.policy.events import Persistence

RULES = [Persistence(k, n) for k, n in ((1, 1), (2, 2), (2, 3), (3, 3), (3, 5), (5, 5), (6, 10))]
"""What `persistence: auto` chooses from. Of equal costs, the first."""

_ROW_VISITS = 1e8  # how much work one round of thresholds may take


def search(streams: Streams, score: Floats, blank: Decision, limits: Sequence[Limit]) -> Choice:
    """The best rule and threshold for `score` that meet the limits."""
    stated = streams.policy.events.persistence
    reached: list[list[float]] = []
    choices = []
    for rule in RULES if stated == "auto" else [stated]:
        trial = _Trial(streams, persist(score, streams.rows.starts, *rule), limits, reached)
        if (threshold := trial.best()) is not None:
            decision = blank.model_copy(update={"persistence": rule}).at(threshold)
            choices.append(Choice(decision, trial.costs[threshold]))
    if not choices:
        raise UnreachableError(_nearest(limits, np.array(reached)))
    return min(choices, key=lambda choice: choice.cost)


@dataclass
class _Trial:
    """One persistence rule's score at many thresholds."""

    streams: Streams
    signal: Floats
    limits: Sequence[Limit]
    reached: list[list[float]]
    """For each threshold tried, the value that it assures for each limit."""
    costs: dict[float, float] = field(default_factory=dict)
    _last: tuple[float, Ints] | None = None

    def best(self) -> float | None:
        streams, stated = self.streams, self.streams.policy.threshold
        candidates = range_maxima(self.signal, streams.timeline.first, streams.too_late)
        spends_budget = stated.rule == "use_budget" and bool(self.limits)
        if spends_budget:  # below the last peak there may be budget left, for events not yet seen
            ranks = np.geomspace(1, len(self.signal), 64).astype(int)
            candidates = np.append(candidates, np.sort(self.signal)[-ranks])
        candidates = np.unique(np.append(candidates[candidates > NOT_ESCALATED], math.inf))
        if stated.value is not None:
            candidates = np.array([stated.value])

        def objective(threshold: float) -> float:
            if (cost := self._cost(threshold)) == math.inf or not spends_budget:
                return cost
            return float(np.searchsorted(candidates, threshold))

        return cheapest(
            candidates, objective, int(np.clip(_ROW_VISITS / len(self.signal), 32, 512))
        )

    def _cost(self, threshold: float) -> float:
        """Per row; infinite if a limit is not met."""
        streams, policy, extent = self.streams, self.streams.policy, self.streams.extent
        episodes = streams.episodes(self._alarms(threshold))
        if self.limits:
            terms = (streams.tallies(episodes), extent, streams.terms, policy.threshold.confidence)
            values = [float(limit.assured(event_interval(limit, *terms))) for limit in self.limits]
            self.reached.append(values)
            if not all(limit.admits(v) for limit, v in zip(self.limits, values, strict=True)):
                return math.inf
        cost = streams.pages(episodes).cost(extent, policy, extent.event_factor(streams.terms))
        self.costs[threshold] = cost / extent.rows
        return self.costs[threshold]

    def _alarms(self, threshold: float) -> Ints:
        """A higher threshold's alarms are among the last one's, which spares a pass."""
        if self._last is not None and self._last[0] <= threshold:
            rows = self._last[1][self.signal[self._last[1]] >= threshold]
        else:
            rows = np.flatnonzero(self.signal >= threshold)
        self._last = threshold, rows
        return rows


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
