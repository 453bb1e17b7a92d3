"""Pricing production's rows by the decision that was live at the time of each."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from opmetrics.errors import InputError
from opmetrics.kinds.base import PricedPart
from opmetrics.kinds.lookup import KINDS
from opmetrics.metrics.arrays import Bools, Floats, Ints
from opmetrics.monitoring import sentences
from opmetrics.monitoring.actuals import Actuals, Period, Status
from opmetrics.monitoring.overrun import least_cost_per_row
from opmetrics.monitoring.periods import Calendar, PeriodLength
from opmetrics.monitoring.production import NoRowsError, Production, read_production
from opmetrics.monitoring.promises import Promise
from opmetrics.policy import Policy
from opmetrics.policy.sources import Location, varies_by
from opmetrics.results.phrases import Money
from opmetrics.tables.columns import columns_read_by
from opmetrics.tables.rows import Rows
from opmetrics.tables.storage.locator import Locator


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
            warnings.append(sentences.on_other_kind(promise))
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
        raise InputError(*absent)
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
            warnings.append(sentences.on_other_prices(promise))
        periods += found
    assert production is not None
    if left_out := production.size - sum(period.rows for period in periods):
        warnings.append(sentences.on_rows_left_out(production.name, left_out, version, promises[0]))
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
            message = sentences.on_period(period, self.policy, unknown, young)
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
        lower = least_cost_per_row(
            part, rows, policy, 0 if policy.labelling.probability else unknown
        )
        status: Status = "no_promise"
        if promised is not None:
            allowed = promised + policy.gate.margin * abs(promised)  # a promise may be of a gain
            is_above = paid / weight > allowed
            status = "within" if not is_above else "overrun" if lower > allowed else "unproven"
        figures = {
            "status": status,
            "paid": paid,
            "promised": None if promised is None else promised * weight,
            "paid_per_row": paid / weight,
            "lower": lower,
            "alerts": part.alerts,
            "misses": part.misses,
            "metrics": part.metrics,
        }
        return Period.model_validate(dict(period) | figures)
