"""Events, as the gate sees them. The row-level metrics are those of classification."""

import math

import numpy as np

from opmetrics.errors import InputError
from opmetrics.evaluation.cascade import Choice, escalation_losses
from opmetrics.evaluation.classification.bill import Bill, paired_metrics
from opmetrics.evaluation.classification.kind import Classification
from opmetrics.evaluation.decision import Decision
from opmetrics.evaluation.events.limits import event_interval, event_limits
from opmetrics.evaluation.events.pages import Extent, Pages, Streams, Tallies, event_metrics
from opmetrics.evaluation.events.search import Search
from opmetrics.evaluation.events.terms import Terms, with_time_blocks
from opmetrics.evaluation.kind import Derived, Losses, Stakes
from opmetrics.evaluation.limits import Confirmed, confirm
from opmetrics.evaluation.result import Metrics, ModelResult
from opmetrics.metrics.arrays import Floats
from opmetrics.metrics.bound import Weighting
from opmetrics.metrics.curve import Curve
from opmetrics.metrics.ledger import Totals
from opmetrics.policy import Policy
from opmetrics.policy.events import AT_ONCE
from opmetrics.policy.quantities import WEEK
from opmetrics.tables.rows import Rows, Sample
from opmetrics.tables.streams import Fleet

_LEADS_KEPT = 101


class Events(Classification):
    classes = {0: "rows", 1: "events"}

    def __init__(self, policy: Policy, fleet: Fleet | None) -> None:
        """With no fleet, only `fixed` may be called."""
        if fleet is not None:
            policy, self.notes = with_time_blocks(policy, fleet)
        super().__init__(policy)
        self.fleet, self.terms = fleet, Terms.of(policy, fleet)

    def blank(self, curve: Curve | None) -> Decision:
        blank, stated = super().blank(curve), self.policy.events.persistence
        names = {key: getattr(self.policy.columns, key) for key in ("entity", "time")}
        update = {
            "persistence": AT_ONCE if stated == "auto" else stated,
            "paging": self.terms.paging,
        }
        return blank.model_copy(update=update | {"columns": blank.columns | names})

    def derive(self, calibration: Sample) -> Derived:
        streamed = len(calibration.partitions) > 1
        if (
            self.policy.cascade
            and self.policy.searches
            and streamed
            and len(calibration.excerpt()) < calibration.sum(len)
        ):
            raise InputError(
                "has too many calibration rows to choose a cascade for events in memory. Mark "
                "fewer entities as calibration, or fix cascade.escalate_at and threshold.value."
            )
        return super().derive(calibration)

    def doubts(self, test: Sample) -> list[str]:
        extent, lead = self._extent(test), self.policy.events.min_lead
        if not extent.hopeless:
            return []
        before = "" if lead is None else f" at least events.min_lead ({lead}) ahead"
        found = f"{extent.hopeless:,} of {extent.events:,} test events have no row in their window"
        found += before
        if extent.hopeless == extent.events and lead is not None:
            raise InputError(
                f"{found}, so no model could catch one, and never alarming would win. "
                "Start the windows earlier, or shorten min_lead."
            )
        return [f"{found}, so every model misses them."]

    def search(self, sample: Sample, blank: Decision, *, limited: bool) -> Choice:
        assert self.fleet is not None
        extent = self._extent(sample)
        limits = event_limits(self.policy, extent, self.fleet.entities) if limited else []
        return Search(sample, extent, self.policy, self.terms, limits).best(blank)

    def freer_policy(self) -> Policy | None:
        policy = self.policy
        if policy.cascade or (
            policy.events.persistence == "auto" and policy.threshold.value is None
        ):
            return None  # a cascade times every rule is too long a search to run unasked
        events = policy.to_dict().get("events", {}) | {"persistence": "auto"}
        if policy.events.realert_after == "never":
            del events["realert_after"]
        threshold = policy.to_dict().get("threshold", {}) | {"value": None}
        return policy.changed(events=events, threshold=threshold, calibration="none")

    def metrics(self, test: Sample, decision: Decision) -> Metrics:
        return self._measure(test, decision)[0]

    def describe(self, test: Sample, derived: Derived) -> ModelResult:
        leads = self._measure(test, derived.decision)[1].leads
        kept = (
            np.quantile(leads, np.linspace(0, 1, min(len(leads), _LEADS_KEPT)))
            if len(leads)
            else leads
        )
        return super().describe(test, derived).model_copy(update={"leads": tuple(kept.tolist())})

    def costs_at(self, test: Sample, decision: Decision, thresholds: Floats) -> Floats:
        """The cost per row at ascending thresholds, under the decision's persistence rule."""

        def count(rows: Rows) -> tuple[Floats, Extent]:
            streams, found = self._streams(rows), np.zeros((2, len(thresholds)))
            signal = rows.persisted(*decision.persistence)
            alarms = np.flatnonzero(signal >= thresholds.min(initial=math.inf))
            for i, threshold in enumerate(thresholds):
                episodes = streams.episodes(alarms := alarms[signal[alarms] >= threshold])
                found[:, i] = episodes.is_false.sum(), streams.in_time(episodes).sum()
            return found, streams.extent

        (false, in_time), extent = test.sums(count)
        costs = self.policy.fixed_costs
        events = extent.events * costs.false_negative - in_time * costs.miss
        total = false * costs.false_positive + events * extent.event_factor(self.terms)
        return np.asarray(total / extent.rows)

    def confirm_limits(self, test: Sample, decision: Decision) -> list[Confirmed]:
        assert self.fleet is not None
        if not self.policy.threshold.has_limits:
            return []

        def count(rows: Rows) -> Tallies:
            streams = self._streams(rows)
            return streams.tallies(streams.episodes(np.flatnonzero(decision.alarms(rows))))

        extent = self._extent(test)
        terms = (test.sum(count), extent, self.terms, self.policy.gate.confidence)
        limits = event_limits(self.policy, extent, self.fleet.entities)
        return [confirm(limit, event_interval(limit, *terms)) for limit in limits]

    def stakes(self, rows: Rows) -> Stakes:
        costs, cascade = self.policy.fixed_costs, self.policy.cascade
        of_row = costs.false_alarm + (cascade.escalation_cost if cascade else 0)
        return Stakes(*self._streams(rows).exposure(of_row, costs.miss))

    def losses(self, rows: Rows, stakes: Stakes, decision: Decision) -> Losses:
        streams, alarms, costs = self._streams(rows), decision.alarms(rows), self.policy.fixed_costs
        episodes = streams.episodes(np.flatnonzero(alarms))
        of_rows = np.full(len(rows), escalation_losses(rows, decision, self.policy), np.float64)
        of_rows[episodes.first_row[episodes.is_false]] += costs.false_alarm
        loss = np.concatenate([of_rows, np.where(streams.in_time(episodes), 0.0, costs.miss)])
        return Losses(loss, self.choices(rows, alarms, decision))

    def weighting(self, test: Sample, totals: Totals) -> Weighting:
        return self._extent(test).weighting(self.terms)

    def no_model(self, test: Sample) -> tuple[str, Decision]:
        if self.terms.paging.realert_after is None:  # one endless alarm is no real alternative
            return "never alarm", self.blank(None).at(math.inf)
        return super().no_model(test)

    def entity_weeks(self, test: Sample) -> float:
        assert self.fleet is not None
        return self._extent(test).observed / WEEK if self.fleet.dated else math.nan

    def _streams(self, rows: Rows) -> Streams:
        return Streams(rows, self.policy, self.terms)

    def _extent(self, test: Sample) -> Extent:
        return test.sum(lambda rows: self._streams(rows).extent)

    def _measure(self, test: Sample, decision: Decision) -> tuple[Metrics, Pages]:
        assert self.fleet is not None

        def count(rows: Rows) -> tuple[Bill, Pages, Extent]:
            streams, alarms = self._streams(rows), decision.alarms(rows)
            pages = streams.pages(streams.episodes(np.flatnonzero(alarms)))
            return Bill.of(rows, alarms, decision, self.policy), pages, streams.extent

        bill, pages, extent = test.sums(count)
        escalations = float(bill.escalation_cost.sum())
        by_event = event_metrics(
            pages, extent, escalations, self.policy, self.terms, dated=self.fleet.dated
        )
        return paired_metrics(bill, self.policy) | by_event, pages
