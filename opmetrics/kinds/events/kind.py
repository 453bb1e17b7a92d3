"""Events, behind the contract of a kind. Its row-level metrics are those of a classifier."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opmetrics.decision.decision import Decision
from opmetrics.errors import InputError
from opmetrics.kinds.alarms import confusion
from opmetrics.kinds.alarms.confusion import ConfusionCosts
from opmetrics.kinds.alarms.curves import alarm_curves
from opmetrics.kinds.alarms.description import cheapest_of, describe_alarms, name_new_threshold
from opmetrics.kinds.alarms.fitting import AlarmFitter
from opmetrics.kinds.alarms.segments.fitting import fit_segments
from opmetrics.kinds.alarms.segments.judging import check_segments, segment_remedies
from opmetrics.kinds.base import FittedDecision, Kind, Losses, PricedPart, Remedy, Words
from opmetrics.kinds.disagreements import CostBalance, Disagreements, costliest
from opmetrics.kinds.events import remarks
from opmetrics.kinds.events.counting import Coverage, EpisodeCounts, event_metrics
from opmetrics.kinds.events.doubts import doubt_events_table
from opmetrics.kinds.events.episodes import EpisodeCounter
from opmetrics.kinds.events.layout import EventsLayout
from opmetrics.kinds.events.limits import check_event_limits, event_limits
from opmetrics.kinds.events.parts import PartPricer
from opmetrics.kinds.events.search import EpisodeSearch, affordable_costs
from opmetrics.kinds.events.settings import EventSettings, with_time_blocks
from opmetrics.kinds.events.skill import event_skill
from opmetrics.kinds.events.statistics import EntityStatistics
from opmetrics.kinds.skill import Skill
from opmetrics.kinds.thresholds.cascade import Choice
from opmetrics.kinds.thresholds.limits import LimitCheck
from opmetrics.metrics.arrays import Ints, ratio
from opmetrics.metrics.bound import Weighting
from opmetrics.metrics.episodes import AT_ONCE
from opmetrics.metrics.unit_losses import Exposure, LossTotals
from opmetrics.policy import Policy
from opmetrics.policy.quantities import WEEK
from opmetrics.results.phrases import decision_phrase
from opmetrics.results.report_data import Curves
from opmetrics.results.result import Metrics, ModelResult
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows

_LEADS_KEPT = 101
_ROW_METRICS = {"tp", "fp", "fn", "alerts_per_day", "false_alarms_per_day", "deployed_precision"}
_ROW_METRICS |= {"false_alarms_per_event", "false_alarms_per_entity_week", "average_precision"}
_DETAIL = {"events_detected", "episodes", "observed_time", "listed_event_recall"}
_DETAIL |= {"false_episodes_per_entity_day"}


class Events(Kind):
    """A false episode of alarms has one price, and an event not caught in time another."""

    words = Words(
        strata=("rows", "events"),
        error_metrics=("false_episodes", "events_in_time"),
        task_metrics=("event_recall", "event_precision", "median_lead"),
        false_alarms="false episodes",
        misses="missed events",
        one_false_alarm="a false episode",
        one_miss="a missed event",
        item="event",
        output="lead",
        outputs_are_times=True,
        detail=frozenset(_ROW_METRICS | _DETAIL),
        ranking_note=(
            "The curves count rows, with no persistence rule. The verdict counts episodes and "
            "events, and can go the other way."
        ),
        rate_of_misses="the rate of events",
    )
    layout = EventsLayout
    has_base_rate = False

    def __init__(self, policy: Policy, statistics: EntityStatistics | None = None) -> None:
        if statistics is not None:
            policy, self.notes = with_time_blocks(policy, statistics)
        super().__init__(policy)
        self.settings = EventSettings.of(policy, statistics)
        self._entities = 0 if statistics is None else statistics.entities
        self._statistics, self.dated = statistics, self.settings.seconds is not None
        stated = policy.events.persistence
        self._fitter = AlarmFitter(
            policy,
            AT_ONCE if stated == "auto" else stated,
            self.settings.paging,
            {key: name for key in ("entity", "time") if (name := getattr(policy.columns, key))},
        )

    def fit(self, calibration: Sample) -> FittedDecision:
        return fit_segments(calibration, self.policy, self._fit_one, self._rows_per_event)

    def _fit_one(self, calibration: Sample) -> FittedDecision:
        policy = self.policy
        if (
            policy.cascade
            and policy.searches
            and len(calibration.partitions) > 1
            and len(calibration.excerpt()) < calibration.sum(len)
        ):
            raise InputError(
                "has too many calibration rows to choose a cascade for events in memory. Mark "
                "fewer entities as calibration, or fix cascade.escalate_at and threshold.value."
            )

        def search(sample: Sample, start: Decision, *, limited: bool) -> Choice:
            coverage = self._coverage(sample)
            settings = self.settings
            limits = event_limits(policy, settings, coverage, self._entities) if limited else []
            return EpisodeSearch(sample, coverage, policy, settings, limits).best(start)

        return self._fitter.fit(calibration, search)

    def fixed_decision(self) -> Decision | None:
        # By default, only the data can say how often a long alarm pages again.
        if self.policy.fits_anything or self.policy.events.realert_after is None:
            return None
        return self._fitter.unsearched(None)

    def exposure(self, rows: Rows) -> Exposure:
        counter, cascade = self._counter(rows), self.policy.cascade
        of_row = self._false_episode + (cascade.escalation_cost if cascade else 0)
        return counter.exposure(of_row, counter.miss_losses)

    def losses(self, rows: Rows, exposure: Exposure, decision: Decision) -> Losses:
        counter = self._counter(rows)
        alarms = counter.alarms(decision)
        episodes = counter.episodes(np.flatnonzero(alarms), decision.paging)
        of_rows = np.full(len(rows), confusion.escalation_costs(rows, decision, self.policy), float)
        of_rows[episodes.first_row[episodes.is_false]] += self._false_episode
        loss = np.concatenate([of_rows, counter.miss_losses * ~counter.in_time(episodes)])
        choices = confusion.choices(rows, alarms, decision).astype(np.int8)
        choices[episodes.first_row] += 4  # the same alarms may page more often
        return Losses(loss, choices)

    def metrics(self, test: Sample, decision: Decision) -> Metrics:
        return self._measure(test, decision)[0]

    def no_model(self, test: Sample) -> tuple[str, Decision]:
        options = self._fitter.without_a_model()
        if self.settings.paging.realert_after is None:  # one endless alarm is no real alternative
            del options["always"]
        return cheapest_of(options, partial(self.metrics, test))

    def describe(self, test: Sample, fitted: FittedDecision) -> ModelResult:
        metrics, counts = self._measure(test, fitted.decision)
        weeks = self.settings.periods_in(self._coverage(test).observed, WEEK)
        if (found := self._statistics) and found.listed_events:
            scored = len(found.scored_events) / found.listed_events
            metrics["listed_event_recall"] = (metrics["event_recall"] or 0) * scored
        trivial = self._fitter.without_a_model()
        described = describe_alarms(self, test, fitted, metrics, trivial, weeks)
        if not len(leads := self.settings.reported(counts.leads)):
            return described
        kept = np.quantile(leads, np.linspace(0, 1, min(len(leads), _LEADS_KEPT)))
        return described.model_copy(update={"leads": tuple(kept.tolist())})

    def price_parts(
        self, rows: Rows, decision: Decision, parts: Sequence[Ints]
    ) -> list[PricedPart]:
        exposure = self.exposure(rows)
        loss = self.losses(rows, exposure, decision).loss
        pricer = PartPricer(self._counter(rows), decision, self.policy, self.settings)
        return [pricer.price(part, exposure, loss) for part in parts]

    def check_limits(self, test: Sample, decision: Decision) -> list[LimitCheck]:
        if not self.policy.threshold.has_limits:
            return []
        coverage, settings = self._coverage(test), self.settings
        return check_event_limits(test, decision, self.policy, settings, coverage, self._entities)

    def weighting(self, test: Sample, totals: LossTotals) -> Weighting:
        weighting = self._coverage(test).weighting(self.settings)
        unseen = self.policy.gate.worst_miss
        return replace(weighting, worst_case=weighting.per_stratum[1] * unseen if unseen else 0.0)

    def skill(self, samples: Sequence[Sample]) -> Skill | None:
        return event_skill(samples)

    def ignores_scores(self, metrics: Metrics) -> str | None:
        return confusion.alarms_on_all_or_none(metrics)

    def doubt_truth(self, samples: Sequence[Sample]) -> str | None:
        return doubt_events_table(samples) if self.policy.events.table else None

    def row_choices(self, rows: Rows, decision: Decision) -> NDArray[Any]:
        return confusion.reached(rows, decision)

    def drivers(self, test: Sample) -> dict[str, float]:
        coverage = self._coverage(test)
        miss = ratio(coverage.at_stake, coverage.events) - float(
            self.policy.cell_costs.true_positive
        )
        found = {
            "the cost of a missed event, in false episodes,": miss / self._false_episode,
            "the rate of events, as a multiple of the table's,": coverage.event_factor(
                self.settings
            ),
        }
        return {name: value for name, value in found.items() if value > 0}

    def check_test_rows(self, test: Sample, model: ModelResult) -> list[str]:
        assert self._statistics is not None
        return [
            *check_segments(test, model),
            *remarks.on_unscored(model, self._statistics),
            *remarks.on_uncatchable(self._coverage(test), model, self.policy, self._statistics),
            *remarks.on_repeats(test, model, self.policy, self.settings),
        ]

    def disagreements(
        self, rows: tuple[Rows, Rows], decisions: tuple[Decision, Decision]
    ) -> Disagreements:
        counter = self._counter(rows[0])
        challenger = counter.episodes_of(decisions[0])
        rival = self._counter(rows[1]).episodes_of(decisions[1])
        extra = counter.miss_losses * (counter.in_time(rival) * 1.0 - counter.in_time(challenger))
        windows, entities = counter.rows.windows, counter.rows.entity

        def name(i: int) -> str:
            assert entities is not None
            start, entity = windows.start[i], entities.names[entities.codes[counter.anchors[i]]]
            if not counter.rows.dated:
                return f"{entity}, from {start:.12g}"
            return f"{entity}, from {datetime.fromtimestamp(start, UTC):%Y-%m-%d %H:%M}Z"

        reported = self.settings.reported
        leads = (
            reported(windows.at - challenger.first_alarm),
            reported(windows.at - rival.first_alarm),
        )
        found = costliest(name, np.full(len(extra), math.nan), leads, extra, np.fmax(*leads))
        false = self._false_episode * (int(challenger.is_false.sum()) - int(rival.is_false.sum()))
        by_error = np.array([false, extra.sum()])
        return Disagreements(int(np.count_nonzero(extra)), list(found), by_error)

    def cost_balance(
        self, found: Disagreements, totals: LossTotals, weighting: Weighting
    ) -> CostBalance:
        return CostBalance.of_alarms(found.extra_by_error * weighting.per_stratum, self.policy)

    def curves(self, test: Sample, model: ModelResult) -> Curves | None:
        policy, settings, coverage = self.policy, self.settings, self._coverage(test)
        limits = event_limits(policy, settings, coverage, self._entities)
        search = EpisodeSearch(test, coverage, policy, settings, limits)
        costs_at = partial(affordable_costs, search, model.decision)
        found = alarm_curves(test.curve(), model, policy, costs_at)
        if found is None or policy.events.min_lead is None:
            return found
        return found.model_copy(update={"min_lead": float(settings.reported(settings.min_lead))})

    def freer_policy(self) -> Policy | None:
        policy = self.policy
        is_free = policy.events.persistence == "auto" and policy.threshold.value is None
        if policy.cascade or is_free:  # a cascade under every rule is too long a search
            return None
        events = policy.to_dict().get("events", {}) | {"persistence": "auto"}
        if policy.events.realert_after == "never":
            del events["realert_after"]
        threshold = policy.to_dict().get("threshold", {}) | {"value": None}
        return policy.changed(events=events, threshold=threshold, calibration="none")

    def remedies(self, calibration: Sample, test: Sample, model: ModelResult) -> Iterator[Remedy]:
        def fit(_: Policy, rows: Sample) -> FittedDecision:
            return self._fit_one(rows)

        return segment_remedies(self, calibration, test, fit, self._rows_per_event)

    def name_remedy(self, old: Decision, new: Decision) -> str:
        if new.persistence != old.persistence:
            return f"A persistence rule, with {decision_phrase(new)},"
        return name_new_threshold(old, new)

    @property
    def _rows_per_event(self) -> float:
        if (found := self._statistics) is None or not found.step:
            return 1.0
        return 1 + (found.typical_window or 0) / found.step

    @property
    def _false_episode(self) -> float:
        return float(self.policy.cell_costs.false_positive)

    def _counter(self, rows: Rows) -> EpisodeCounter:
        return EpisodeCounter(rows, self.policy, self.settings)

    def _coverage(self, sample: Sample) -> Coverage:
        key = self.settings, self.policy.cell_costs.false_negative
        return sample.remembered(key, lambda: sample.sum(lambda rows: self._counter(rows).coverage))

    def _measure(self, test: Sample, decision: Decision) -> tuple[Metrics, EpisodeCounts]:
        policy = self.policy

        def count(rows: Rows) -> tuple[ConfusionCosts, EpisodeCounts]:
            counter = self._counter(rows)
            alarms = counter.alarms(decision)
            episodes = counter.counts(counter.episodes(np.flatnonzero(alarms), decision.paging))
            return counter.by_row(alarms, decision), episodes

        by_row, counts = test.sums(count)
        escalations = float(by_row.escalation_cost.sum())
        by_event = event_metrics(counts, self._coverage(test), escalations, policy, self.settings)
        return confusion.paired_metrics(by_row, policy) | by_event, counts
