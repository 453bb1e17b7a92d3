"""Pricing production rows by the decision that was live at the time of each."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np
from scipy.special import gammaincinv

from opmetrics.decision.decision import Decision
from opmetrics.errors import InputError
from opmetrics.kinds.base import PricedPart
from opmetrics.kinds.lookup import KINDS
from opmetrics.metrics.arrays import Bools, Floats, Ints
from opmetrics.metrics.bound import Mean, Spread, Weighting, estimate_mean
from opmetrics.metrics.unit_losses import Exposure, UnitLosses
from opmetrics.monitoring.actuals import Actuals, Calendar, LiveEntry, Period, PeriodLength, Status
from opmetrics.monitoring.production import NoRowsError, Production, read_production
from opmetrics.policy import Policy
from opmetrics.policy.sources import Location, varies_by
from opmetrics.results import phrases
from opmetrics.results.phrases import Money, counted, percent
from opmetrics.results.result import Metrics
from opmetrics.tables.columns import columns_read_by
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows
from opmetrics.tables.storage.locator import Locator
from opmetrics.tables.units import candidate_blocks, persists, units_of

_PRICES = ("costs", "tolerance", "cascade")
_DECIDING = ("events", "threshold", "capacity", "calibration", "score_type")


@dataclass(frozen=True)
class Promise:
    """One entry of the history, as it is needed to price rows."""

    entry: LiveEntry
    decision: Decision
    until: datetime | None
    """When the next entry replaced it. None while it is live."""
    settings: Mapping[str, Any]
    """The policy's keys when the decision was derived. After a rollback they are older than it."""
    in_force: Mapping[str, Any]
    """The policy's keys while it was live."""
    error: float | None = None
    """The standard error of the promised cost per row. Releases before 0.3 stored none."""
    test_rows: int | None = None

    def variance(self, paid: Mean, rows: int, metrics: Metrics) -> float:
        """The variance of the promise, given a period's cost per row, its size and its metrics.

        With no error on record, it is the period's own variance at the size of the test rows. A
        test set that was enriched in positives counts as the larger one that it stands for.
        """
        if self.error is not None:
            return self.error**2
        if not self.test_rows:
            return 0.0
        factor = rows / self.test_rows
        if tested := _positives(self.entry.promised_metrics):
            factor = min(factor, max(_positives(metrics), 1) / tested)
        return paid.standard_error**2 * factor

    @property
    def has_other_prices(self) -> bool:
        """Whether the prices in force while it was live differ from those of its promise."""
        shared = self.settings.keys() & self.in_force.keys() & set(_PRICES)
        return any(self.settings[key] != self.in_force[key] for key in shared)

    def pricing(self, policy: Policy) -> Policy:
        """The policy at this entry's prices, with no base rate to reweight the rows."""
        today, then = policy.to_dict(), self.settings
        keys = {key: then[key] for key in (*_PRICES, *_DECIDING) if key in then}
        events = policy.events.model_dump(mode="json")
        keys["events"] = then["events"] | {key: events[key] for key in ("table", "columns")}
        second = then["cascade"] and (
            policy.columns.second_score or then["columns"]["second_score"]
        )
        keys["columns"] = today.get("columns", {}) | {"second_score": second}
        keys |= dict.fromkeys(("base_rate", "calibrated_at"))
        return policy.changed_by(f"{policy.name}, at the prices of entry {self.entry.number}", keys)


def _positives(metrics: Metrics) -> float:
    return sum(metrics.get(key) or 0 for key in ("tp", "fn"))


def has_production_keys(policy: Policy) -> bool:
    """Whether the policy says where production's rows are, and which column has their time."""
    return policy.watch.recent is not None and policy.columns.time is not None


def require_production_keys(policy: Policy) -> Location:
    """Where production's rows are. Raises `InputError` unless the policy also names their time."""
    problems = []
    if policy.watch.recent is None:
        problems.append(
            f"{policy.name}: watch.recent is missing. Say where production writes its scores, "
            "such as watch: {recent: 'recent/v{version}.parquet'}"
        )
    if policy.columns.time is None:
        problems.append(
            f"{policy.name}: columns.time is missing. Name the column that says when each row was "
            "scored, by which it finds the decision that was live."
        )
    if problems or policy.watch.recent is None:
        raise InputError(*problems)
    return policy.watch.recent


def price_production(
    locator: Locator, recent: Location, promises: Sequence[Promise], by: PeriodLength
) -> Actuals:
    """Price the rows at `recent` for each entry of a history, which is given oldest first."""
    policy, periods, warnings = locator.policy, list[Period](), list[str]()
    tables: dict[int | None, list[Promise]] = defaultdict(list)
    for promise in promises:
        if promise.decision.kind != policy.kind:
            warnings.append(_on_other_kind(promise))
        else:
            tables[promise.entry.version if varies_by(recent, "version") else None].append(promise)
    absent: list[str] = []
    for version, its_promises in tables.items():
        try:
            found, notes = _price_table(locator, recent, version, its_promises, Calendar(by))
        except NoRowsError as error:  # a version may have been live too briefly to score a row
            absent += error.problems
            warnings.append(f"Nothing is priced for v{version}. {error}")
        else:
            periods += found
            warnings += notes
    if absent and len(absent) >= len(tables):
        raise NoRowsError(*absent)
    assert policy.model is not None
    return Actuals(
        model=policy.model,
        alias=policy.alias,
        kind=policy.kind,
        by=by,
        cost_unit=policy.cost_unit,
        rows_per_week=Money.of(policy).rows_per_week,
        margin=policy.gate.margin,
        confidence=policy.gate.confidence,
        entries=tuple(promise.entry for promise in promises),
        periods=tuple(sorted(periods, key=lambda period: (period.entry, period.start))),
        warnings=tuple(dict.fromkeys(warnings)),
    )


def _price_table(
    locator: Locator,
    recent: Location,
    version: int | None,
    promises: Sequence[Promise],
    calendar: Calendar,
) -> tuple[list[Period], list[str]]:
    """The periods of the entries that share one table, and warnings about it."""
    periods, warnings, production = list[Period](), list[str](), None
    for promise in promises:
        priced = Locator(promise.pricing(locator.policy))
        numbers = columns_read_by(promise.decision)
        if production is None or not production.serves(priced.policy, numbers):
            production = read_production(priced, recent, version, numbers)
        warnings += production.warnings
        found = list(_Pricer(priced.policy, production, promise, calendar).periods())
        if found and promise.has_other_prices:
            warnings.append(_on_other_prices(promise))
        has_tolerance = KINDS[priced.policy.kind].predicts_numbers
        if found and has_tolerance and "tolerance" not in promise.settings:
            warnings.append(_on_unknown_tolerance(promise))
        periods += found
    assert production is not None
    if left_out := production.size - sum(period.rows for period in periods):
        warnings.append(_on_rows_left_out(production.name, left_out, version, promises[0]))
    return periods, warnings


@dataclass(frozen=True)
class _Pricer:
    """Prices the rows that one entry decided."""

    policy: Policy
    production: Production
    promise: Promise
    calendar: Calendar

    def periods(self) -> Iterator[Period]:
        production, rows = self.production, self.production.labelled
        labelled = {} if rows is None or rows.time is None else self._by_period(rows.time)
        unlabelled, immature = map(self._by_period, (production.unlabelled, production.immature))
        parts = {} if rows is None else self._price(rows, labelled)
        for number in sorted({*labelled, *unlabelled, *immature}):
            known, unknown, young = (
                len(each.get(number, ())) for each in (labelled, unlabelled, immature)
            )
            period = self._unpriced(number, known + unknown + young, known)
            if rows is not None and number in parts:
                period = self._priced(period, parts[number], rows.take(labelled[number]), unknown)
            message = _on_period(period, self.policy, unknown, young)
            yield period.model_copy(update={"message": message})

    def _was_live(self, time: Floats) -> Bools:
        until = self.promise.until
        end = math.inf if until is None else until.timestamp()
        return (time >= self.promise.entry.at.timestamp()) & (time < end)

    def _by_period(self, time: Floats) -> dict[int, Ints]:
        """The positions of the times at which the entry was live, by their period's number."""
        live = np.flatnonzero(self._was_live(time))
        numbers = self.calendar.numbers(time[live])
        order = np.argsort(numbers, kind="stable")
        distinct, starts = np.unique(numbers[order], return_index=True)
        return dict(zip(distinct.tolist(), np.split(live[order], starts[1:]), strict=False))

    def _price(self, rows: Rows, labelled: dict[int, Ints]) -> dict[int, PricedPart]:
        decision, weights = self.promise.decision, rows.weights
        if not (parts := {number: at for number, at in labelled.items() if weights[at].any()}):
            return {}
        self.production.require_second_scores(decision, np.concatenate([*parts.values()]))
        if decision.queue is not None:
            rows, decision = self.production.as_queued(decision)
        kind = KINDS[self.policy.kind](self.policy, self.production.statistics)
        return dict(zip(parts, kind.price_parts(rows, decision, [*parts.values()]), strict=True))

    def _unpriced(self, number: int, rows: int, labelled: int) -> Period:
        entry, end = self.promise.entry, self.calendar.start(number + 1)
        return Period(
            name=self.calendar.name(number),
            start=max(self.calendar.start(number), entry.at),
            end=min(end, self.promise.until or end),
            entry=entry.number,
            version=entry.version,
            rows=rows,
            labelled=labelled,
            status="no_labels",
            message="",
            promised_per_row=entry.promised_per_row,
        )

    def _priced(self, period: Period, part: PricedPart, rows: Rows, unknown: int) -> Period:
        policy, promised = self.policy, period.promised_per_row
        paid, weight = part.metrics["cost_total"] or 0.0, float(rows.weights.sum())
        # With a stated probability, the labelled rows' weights already stand for the others.
        mean = _cost_per_row(part, rows, policy, 0 if policy.labelling.probability else unknown)
        margin, confidence = policy.gate.margin, policy.gate.confidence
        status: Status = "no_promise"
        if promised is not None:
            allowed = promised + margin * abs(promised)  # a promise may be of a gain
            doubt = (1 + margin) ** 2 * self.promise.variance(mean, len(rows), part.metrics)
            least = replace(mean, spread=mean.spread + Spread(doubt, 0.0, 0.0)).lower(confidence)
            is_above = paid / weight > allowed
            status = "within" if not is_above else "overrun" if least > allowed else "unproven"
        figures = {
            "status": status,
            "paid": paid,
            "promised": None if promised is None else promised * weight,
            "paid_per_row": paid / weight,
            "lower": mean.lower(confidence),
            "alerts": part.alerts,
            "alerts_allowed": _exceeded_budget(period, part, policy, weight),
            "misses": part.misses,
            "metrics": part.metrics,
        }
        return Period.model_validate(dict(period) | figures)


def _exceeded_budget(
    period: Period, part: PricedPart, policy: Policy, weight: float
) -> float | None:
    """The alerts that the budget allowed, if the priced rows alone are proven to have had more."""
    budget, alerts = policy.threshold.alert_budget, part.alerts
    if budget is None or not alerts:
        return None
    if isinstance(budget, float):
        allowed = budget * max(weight, period.rows)
    elif budget.per_entity or not budget.period.dated:
        return None
    else:
        allowed = budget.frequency * (period.end - period.start).total_seconds()
    each = weight / period.labelled  # with weights, one alert on record stands for so many
    least = each * gammaincinv(alerts / each, 1 - policy.gate.confidence)
    return allowed if least > allowed else None


def _cost_per_row(part: PricedPart, rows: Rows, policy: Policy, unknown: int) -> Mean:
    """The mean cost of a row. Its bounds are NaN if one unit holds all the rows.

    Args:
        part: What the labelled rows cost.
        rows: Those rows.
        policy: Says what is independent.
        unknown: How many further rows have no label, for no stated reason. Often only the
            alarms are looked into, so these rows are taken to have been decided rightly.
    """
    exposure = part.exposure
    mean = _mean(part, exposure)
    if exposure.units is None and (blocks := candidate_blocks(Sample.of(rows), policy)):
        units = units_of(rows, policy.with_time_blocks(blocks))
        by_block = _mean(part, replace(exposure, units=units))
        if persists(by_block.spread.squares, mean.spread.squares, len(blocks.edges) + 1):
            mean = by_block
    weight = np.ones(len(part.cost)) if exposure.weight is None else exposure.weight
    # Where events are items too, the mean is over more items than there are rows.
    items_per_row, known = (
        float(weight.sum() / rows.weights.sum()),
        len(rows) / (len(rows) + unknown),
    )
    cheapest = float(np.min(part.cost[weight > 0] / weight[weight > 0], initial=0.0))
    return mean.rescaled(items_per_row * known, cheapest * (1 - known))


def _mean(part: PricedPart, exposure: Exposure) -> Mean:
    costs = UnitLosses.of_one(exposure, part.cost)
    return estimate_mean(costs, Weighting.as_sampled(costs.totals.size), margin=0.0)


def _on_period(period: Period, policy: Policy, unlabelled: int, immature: int) -> str:
    """What a period cost against its expected cost, and which of its rows that leaves out."""
    if period.status == "no_labels":
        rows = counted(period.rows, "row")
        if immature == period.rows:
            return f"Not priced: it has {rows}, all younger than labelling.mature_after."
        return f"Not priced: it has {rows}, and no final label yet."
    said = [_on_cost(period, policy)]
    if period.alerts_allowed is not None:
        alerts, allowed = map(phrases.number, (period.alerts, period.alerts_allowed))
        said.append(f"It had {alerts} alerts, where the budget allows {allowed}.")
    if unlabelled and policy.labelling.probability:
        said.append(f"That is estimated from {counted(period.labelled, 'labelled row')}.")
    elif unlabelled:
        said.append(
            f"Only {period.labelled:,} of its {period.rows:,} rows have a label and are priced, "
            "and they may not be typical."
        )
    if immature:
        said.append(f"That leaves out {counted(immature, 'row')} too young for a final label.")
    return " ".join(said)


def _on_cost(period: Period, policy: Policy) -> str:
    paid = " ".join(filter(None, ["Paid", phrases.amount(period.paid), policy.cost_unit]))
    if period.status == "no_promise":
        return f"{paid}. No test result is on record for this decision, so it has no expected cost."
    margin, confidence = percent(policy.gate.margin), percent(policy.gate.confidence)
    endings = {
        "within": f"which is within the {margin} margin",
        "unproven": f"which is beyond the {margin} margin, though chance could explain that",
        "overrun": f"which with {confidence} confidence is beyond the {margin} margin",
    }
    return f"{paid} against {phrases.amount(period.promised)} expected, {endings[period.status]}."


def _on_rows_left_out(table: str, rows: int, version: int | None, first: Promise) -> str:
    who = "no decision was on record" if version is None else f"v{version} was not live"
    return (
        f"{table}: {counted(rows, 'row')} left out, from times when {who}. The first entry for "
        f"this table is of {first.entry.at:%Y-%m-%d %H:%M} UTC."
    )


def _on_other_prices(promise: Promise) -> str:
    return (
        f"Entry {promise.entry.number} is priced at the costs under which its decision was made, "
        "so that it compares with its expected cost. Other costs were in force while it was live."
    )


def _on_unknown_tolerance(promise: Promise) -> str:
    return (
        f"The tolerance of entry {promise.entry.number} is not on record, so its rows are priced "
        "at today's. What it paid changes whenever the policy's tolerance does."
    )


def _on_other_kind(promise: Promise) -> str:
    return (
        f"Entry {promise.entry.number} is a decision for {promise.decision.kind}, which is no "
        "longer the policy's kind, so its rows are not priced."
    )
