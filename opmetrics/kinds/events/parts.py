"""Pricing one part of some series, such as a month, with no episode or event counted twice."""

from dataclasses import replace

import numpy as np

from opmetrics.decision.decision import Decision
from opmetrics.kinds.alarms.confusion import paired_metrics
from opmetrics.kinds.base import PricedPart
from opmetrics.kinds.events.counting import Coverage, event_metrics
from opmetrics.kinds.events.episodes import EpisodeCounter
from opmetrics.kinds.events.settings import EventSettings
from opmetrics.metrics.arrays import Floats, Ints
from opmetrics.metrics.episodes import Episodes
from opmetrics.metrics.unit_losses import Exposure
from opmetrics.policy import Policy


class PartPricer:
    """Decides all rows at once. Episodes and events belong to the part of their first row."""

    def __init__(
        self, counter: EpisodeCounter, decision: Decision, policy: Policy, settings: EventSettings
    ) -> None:
        self._counter, self._decision, self._policy = counter, decision, policy
        self._settings = replace(settings, rate=None)  # events count as they came
        self._alarms = counter.alarms(decision)
        self._episodes = counter.episodes(np.flatnonzero(self._alarms), decision.paging)
        self._observed = counter.gaps

    def price(self, part: Ints, exposure: Exposure, loss: Floats) -> PricedPart:
        """One part, from the exposure and the losses of the whole series."""
        counter, policy, whole = self._counter, self._policy, self._episodes
        inside = np.zeros(len(counter.rows), dtype=bool)
        inside[part] = True
        begun, events = inside[whole.first_row], inside[counter.anchors]
        own = Episodes(whole.first_row[begun], whole.is_false[begun], whole.first_alarm)
        counts = counter.counts(own, events)
        coverage = Coverage(
            rows=len(part),
            events=int(events.sum()),
            uncatchable=int((events & (counter.too_late <= counter.rows.windows.first)).sum()),
            at_stake=float(counter.prices[events].sum()),
            observed=float(self._observed[part].sum()),
        )
        by_row = counter.by_row(self._alarms, self._decision, part)
        escalations = float(by_row.escalation_cost.sum())
        metrics = paired_metrics(by_row, policy) | event_metrics(
            counts, coverage, escalations, policy, self._settings
        )
        items = np.concatenate([inside, events])
        cost = loss[items] + float(policy.cell_costs.true_positive) * exposure.stratum[items]
        alerts, misses = counts.false + counts.true, coverage.events - counts.in_time
        return PricedPart(metrics, exposure.take(items), cost, alerts, misses)
