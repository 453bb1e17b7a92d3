"""The events kind, with its warnings and its measure of skill."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import numpy as np

from opmetrics.decision.decision import Decision
from opmetrics.errors import InputError
from opmetrics.kinds.alarms import confusion
from opmetrics.kinds.alarms.confusion import ConfusionCosts
from opmetrics.kinds.alarms.fitting import AlarmFitter
from opmetrics.kinds.alarms.kind import AlarmKind, alarm_curves
from opmetrics.kinds.base import PricedPart, Words
from opmetrics.kinds.core import FittedDecision, Losses
from opmetrics.kinds.disagreements import CostBalance, Disagreements, costliest
from opmetrics.kinds.events.episodes import (
    Coverage,
    EpisodeCounter,
    EpisodeCounts,
    PartPricer,
    event_metrics,
)
from opmetrics.kinds.events.layout import EventsLayout
from opmetrics.kinds.events.search import (
    EpisodeSearch,
    affordable_costs,
    check_event_limits,
    event_limits,
)
from opmetrics.kinds.events.series import SeriesRows
from opmetrics.kinds.events.settings import EntityStatistics, EventSettings, with_time_blocks
from opmetrics.kinds.skill import Skill, ranking_skill
from opmetrics.kinds.thresholds.limits import LimitCheck
from opmetrics.kinds.thresholds.search import Choice
from opmetrics.metrics.arrays import Floats, Ints, ratio
from opmetrics.metrics.bound import Weighting
from opmetrics.metrics.episodes import AT_ONCE, range_maxima
from opmetrics.metrics.unit_losses import Exposure, LossTotals
from opmetrics.policy import Policy
from opmetrics.policy.quantities import WEEK
from opmetrics.results.phrases import counted, decision_phrase, duration, percent
from opmetrics.results.report_data import Curves
from opmetrics.results.result import ALTERNATIVE_NAMES, Metrics, ModelResult
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows

_LEADS_KEPT = 101
_MANY_REPEATS = 0.25  # of the false episodes
_QUIET_STRETCHES = 8  # for each event, spread evenly over its entity's series
_SKILL_EVENTS = 1_000  # in each partition


class Events(AlarmKind):
    """A false episode of alarms has one price, and an event not caught in time another."""

    words = Words(
        strata=("rows", "events"),
        error_metrics=("false_episodes", "events_in_time"),
        task_metrics=("event_recall", "event_precision", "median_lead"),
        summary_metrics=("episodes_per_day", "event_recall", "false_episodes"),
        false_alarms="false episodes",
        misses="missed events",
        one_false_alarm="a false episode",
        one_miss="a missed event",
        item="event",
        output="lead",
        outputs_are_times=True,
        ranking_note=(
            "The curves count rows, with no persistence rule. The verdict counts episodes and "
            "events, and can go the other way."
        ),
        rate_of_misses="the rate of events",
    )
    layout = EventsLayout

    def __init__(self, policy: Policy, statistics: EntityStatistics | None = None) -> None:
        if statistics is not None:
            policy, self.notes = with_time_blocks(policy, statistics)
        super().__init__(policy, statistics)
        self.settings = EventSettings.of(policy, statistics)
        self._entities = 0 if statistics is None else statistics.entities
        self._statistics, self.dated = statistics, self.settings.seconds is not None
        if statistics is not None and statistics.step:
            self.rows_per_positive = 1 + (statistics.typical_window or 0) / statistics.step
        stated = policy.events.persistence
        self.fitter = AlarmFitter(
            policy,
            AT_ONCE if stated == "auto" else stated,
            self.settings.paging,
            {key: name for key in ("entity", "time") if (name := getattr(policy.columns, key))},
        )

    def fit_threshold(self, policy: Policy, calibration: Sample) -> FittedDecision:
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

        return self.fitter.fit(calibration, search)

    def fixed_decision(self) -> Decision | None:
        # By default, only the data can say how often a long alarm pages again.
        if self.policy.fits_anything or self.policy.events.realert_after is None:
            return None
        return self.fitter.unsearched(None)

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
        if self.settings.paging.realert_after is None:  # one endless alarm is no real alternative
            return ALTERNATIVE_NAMES["never"], self.fitter.without_a_model()["never"]
        return super().no_model(test)

    def describe(self, test: Sample, fitted: FittedDecision) -> ModelResult:
        metrics, counts = self._measure(test, fitted.decision)
        weeks = self.settings.periods_in(self._coverage(test).observed, WEEK)
        if (found := self._statistics) and found.listed_events:
            scored = len(found.scored_events) / found.listed_events
            metrics["listed_event_recall"] = (metrics["event_recall"] or 0) * scored
        described = self.describe_alarms(test, fitted, metrics, weeks)
        false = counts.false * self._false_episode / self._coverage(test).rows
        if math.isfinite(rest := (metrics["cost_per_row"] or 0) - false):
            is_plain = not (self.policy.cascade or self.policy.cell_costs.true_positive)
            name = self.words.misses if is_plain else f"{self.words.misses} and all else"
            parts = {name: round(rest, 12), self.words.false_alarms: false}
            described = described.model_copy(update={"cost_parts": parts})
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
        """How often an event's peak score beats that of a quiet stretch of the same length.

        The AUROC of the rows would mislead: a good detector may score only one row of a long window
        highly. The skill is None if no event has a quiet stretch to be compared with.
        """
        by_row = ranking_skill([sample.curve() for sample in samples])
        won, events = sum(sample.sum(_wins) for sample in samples)  # type: ignore[misc]
        if by_row is None or not events:
            return None
        share = won / events
        return replace(
            by_row,
            value=share,
            error=math.sqrt((1 + 1 / _QUIET_STRETCHES) / (12 * events)),
            text=f"an event's peak score tops a quiet stretch's {percent(share)} of the time",
            has_direction=False,
        )

    def drivers(self, test: Sample) -> dict[str, float]:
        coverage = self._coverage(test)
        miss = ratio(coverage.at_stake, coverage.events) - float(
            self.policy.cell_costs.true_positive
        )
        return {
            "the cost of a missed event, in false episodes,": miss / self._false_episode,
            "the rate of events, as a multiple of the table's,": coverage.event_factor(
                self.settings
            ),
        }

    def check_test_rows(self, test: Sample, model: ModelResult) -> list[str]:
        assert self._statistics is not None
        return [
            *super().check_test_rows(test, model),
            *_warn_of_unscored(model, self._statistics),
            *_warn_of_uncatchable(self._coverage(test), model, self.policy, self._statistics),
            *_warn_of_repeats(test, model, self.policy, self.settings),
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

    def name_remedy(self, old: Decision, new: Decision) -> str:
        if new.persistence != old.persistence:
            return f"A persistence rule, with {decision_phrase(new)},"
        return super().name_remedy(old, new)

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


def _warn_of_uncatchable(
    coverage: Coverage, model: ModelResult, policy: Policy, statistics: EntityStatistics
) -> Iterator[str]:
    """Warn of the events that no model could catch in time.

    Raises:
        InputError: The windows are such that no event at all could be caught.
    """
    if not coverage.uncatchable:
        return
    lead, catchable = policy.events.min_lead, coverage.events - coverage.uncatchable
    ahead = "" if lead is None else f" at least events.min_lead ({lead}) ahead"
    found = (
        f"{coverage.uncatchable:,} of {coverage.events:,} test events have no row in their "
        f"window{ahead}"
    )
    if not catchable and (lead is not None or not statistics.typical_window):
        raise InputError(
            f"{found}, so no model could catch one, and never alarming would win. Start the "
            f"windows earlier with events.before{'' if lead is None else ', or shorten min_lead'}."
        )
    caught = model.metrics["events_in_time"] or 0
    shares = f" This one catches {percent(caught / coverage.events)} of all in time"
    shares += f", and {percent(caught / catchable)} of the others." if catchable else "."
    yield f"{found}, so every model misses them.{shares}"


def _warn_of_unscored(model: ModelResult, statistics: EntityStatistics) -> Iterator[str]:
    if (left_out := statistics.listed_events - len(statistics.scored_events)) > 0:
        unscored = counted(left_out, "event that was", "events that were")
        yield (
            f"Event recall is {percent(model.metrics['event_recall'])} without the {unscored} not "
            f"scored, and {percent(model.metrics['listed_event_recall'])} if such events count as "
            "missed."
        )


def _warn_of_repeats(
    test: Sample, model: ModelResult, policy: Policy, settings: EventSettings
) -> Iterator[str]:
    """Warn if the default of `events.realert_after` causes many of the false episodes."""
    paging, false = model.decision.paging, model.metrics["false_episodes"] or 0
    if policy.events.realert_after is not None or not (paging and paging.realert_after and false):
        return

    def paged_once(rows: Rows) -> int:
        counter = EpisodeCounter(rows, policy, settings)
        alarms = np.flatnonzero(counter.alarms(model.decision))
        return int(counter.episodes(alarms, replace(paging, realert_after=None)).is_false.sum())

    if (repeats := false - test.sum(paged_once)) >= _MANY_REPEATS * false:
        every = duration(settings.reported(paging.realert_after), settings.seconds is not None)
        yield (
            f"{repeats:,.0f} of the {false:,.0f} false episodes are repeats of a long alarm, which "
            f"by default pages again every {every}. Set events.realert_after to what yours does."
        )


def _wins(rows: Rows) -> Floats:
    """The sum over events of the share of quiet stretches that each beats, and their number."""
    assert isinstance(rows, SeriesRows)
    windows = rows.windows
    scored = np.flatnonzero(windows.beyond > windows.first)
    scored = scored[:: len(scored) // _SKILL_EVENTS + 1]
    if not len(scored):
        return np.zeros(2)
    first, length = windows.first[scored, None], (windows.beyond - windows.first)[scored, None]
    start, end = (edges[windows.series[scored], None] for edges in (rows.starts, rows.ends))
    room = end - start - length + 1
    steps = (
        np.arange(_QUIET_STRETCHES + 1) * room // (_QUIET_STRETCHES + 1)
    )  # the first is the event itself
    firsts = start + (first - start + steps) % room
    peaks = range_maxima(rows.score, firsts.ravel(), (firsts + length).ravel()).reshape(
        firsts.shape
    )
    positives = np.flatnonzero(rows.label)
    inside = np.searchsorted(positives, firsts + length) - np.searchsorted(positives, firsts)
    quiet = inside[:, 1:] == 0
    tops = (np.sign(peaks[:, :1] - peaks[:, 1:]) + 1) / 2
    compared = quiet.any(axis=1)
    shares = (tops * quiet).sum(axis=1)[compared] / quiet.sum(axis=1)[compared]
    return np.array([shares.sum(), len(shares)])
