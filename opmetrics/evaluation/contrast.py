"""Where the challenger and one rival differ, and what it would take to reverse their order."""

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import reduce
from typing import Self

import numpy as np

from opmetrics.evaluation.contest import Contender
from opmetrics.evaluation.decision import Decision
from opmetrics.evaluation.events.kind import Events
from opmetrics.evaluation.events.pages import Streams
from opmetrics.evaluation.exhibits import Dispute, Exhibits, Sensitivity
from opmetrics.evaluation.kind import Kind
from opmetrics.evaluation.prices import Prices
from opmetrics.evaluation.regression import Regression
from opmetrics.evaluation.result import Result
from opmetrics.metrics.arrays import Floats, Ints, ratio
from opmetrics.metrics.counts import class_weights
from opmetrics.policy.regression import BandCosts
from opmetrics.tables.dataset import CHALLENGER, Dataset
from opmetrics.tables.rows import Paired, Rows

_SHOWN = 5
"""Disputes in each direction."""


@dataclass(frozen=True, eq=False)
class _Differences:
    """Those of partitions add."""

    extra: Floats
    """What the challenger's false alarms, and its misses, cost beyond the rival's."""
    size: Floats
    """For regression, the weight of all rows. For events, the rows, events and time observed."""
    count: int
    disputes: list[tuple[float, Dispute]]
    """Each with how far apart the two models were, which ranks equal costs."""

    def __add__(self, other: Self) -> "_Differences":
        return _Differences(**{name: mine + vars(other)[name] for name, mine in vars(self).items()})


def with_contrast(result: Result, kind: Kind, data: Dataset, rival: Contender) -> Result:
    """The result, with its sensitivity and its disputes against the deciding rival."""
    decisions, model = (result.challenger.decision, rival.decision), rival.model

    def differ(paired: Paired) -> _Differences:
        rows = paired[CHALLENGER], paired[model]
        if isinstance(kind, Events):
            return _in_events(kind, rows, decisions)
        if isinstance(kind, Regression):
            return _in_predictions(kind, rows, decisions)
        return _in_alarms(kind, rows, decisions)

    found = reduce(operator.add, data.test.map(differ))
    ranked = sorted(found.disputes, key=lambda d: (-abs(d[1].extra_cost), -d[0], d[1].name))
    worse = [dispute for _, dispute in ranked if dispute.extra_cost > 0]
    better = [dispute for _, dispute in ranked if dispute.extra_cost < 0]
    update = {
        "sensitivity": _sensitivity(result, kind, found),
        "disagreements": found.count,
        "disputes": (*worse[:_SHOWN], *better[:_SHOWN]),
    }
    exhibits = (result.exhibits or Exhibits()).model_copy(update=update)
    return result.model_copy(update={"exhibits": exhibits})


def _in_alarms(
    kind: Kind, rows: tuple[Rows, Rows], decisions: tuple[Decision, Decision]
) -> _Differences:
    ours, theirs = rows
    alarms = decisions[0].alarms(ours)
    at = np.flatnonzero(alarms != decisions[1].alarms(theirs))
    label = ours.label[at]
    prices = Prices.of(kind.policy.cell_costs, {k: v[at] for k, v in ours.numbers.items()})
    extra = np.where(label, prices.miss, prices.false_alarm) * np.where(alarms[at] == label, -1, 1)
    extra = extra if ours.weight is None else extra * ours.weight[at]
    disputes = _row_disputes(ours, at, label.astype(float), ours.score[at], theirs.score[at], extra)
    sums = np.array([extra @ ~label, extra @ label])
    return _Differences(sums, np.zeros(1), int(np.count_nonzero(extra)), disputes)


def _in_predictions(
    kind: Regression, rows: tuple[Rows, Rows], decisions: tuple[Decision, Decision]
) -> _Differences:
    ours, theirs = (kind.losses(r, None, d) for r, d in zip(rows, decisions, strict=True))
    sums = [ours.loss @ (ours.choices == s) - theirs.loss @ (theirs.choices == s) for s in (-1, 1)]
    at, truth, weight = np.flatnonzero(ours.loss != theirs.loss), rows[0].truth, rows[0].weight
    assert truth is not None
    constant = decisions[1].constant
    predicted = rows[1].score[at] if constant is None else np.full(len(at), constant)
    extra = ours.loss[at] - theirs.loss[at]
    disputes = _row_disputes(rows[0], at, truth[at], rows[0].score[at], predicted, extra)
    size = np.array([len(truth) if weight is None else weight.sum()])
    return _Differences(np.array(sums), size, len(at), disputes)


def _row_disputes(
    rows: Rows, at: Ints, truth: Floats, ours: Floats, theirs: Floats, extra: Floats
) -> list[tuple[float, Dispute]]:
    def name(i: int) -> str:
        return "a row" if rows.ids is None else rows.ids.name(int(at[i]))

    return list(_costliest(name, truth, ours, theirs, extra, np.abs(ours - theirs)))


def _in_events(
    kind: Events, rows: tuple[Rows, Rows], decisions: tuple[Decision, Decision]
) -> _Differences:
    streams, costs = Streams(rows[0], kind.policy, kind.terms), kind.policy.fixed_costs
    ours, theirs = (
        streams.episodes(np.flatnonzero(d.alarms(r))) for r, d in zip(rows, decisions, strict=True)
    )
    extra = costs.miss * (streams.in_time(theirs) * 1.0 - streams.in_time(ours))
    windows, entity, extent = streams.windows, rows[0].entity, streams.extent

    def name(i: int) -> str:
        assert entity is not None
        start, stream = windows.start[i], entity.names[entity.codes[streams.anchors[i]]]
        if not rows[0].dated:
            return f"{stream}, from {start:.12g}"
        return f"{stream}, from {datetime.fromtimestamp(start, UTC):%Y-%m-%d %H:%M}Z"

    leads = windows.at - ours.first_alarm, windows.at - theirs.first_alarm
    unknown, gap = np.full(len(extra), math.nan), np.fmax(*leads)
    false = costs.false_alarm * (int(ours.is_false.sum()) - int(theirs.is_false.sum()))
    return _Differences(
        extra=np.array([false, extra.sum()]),
        size=np.array([extent.rows, extent.events, extent.observed]),
        count=int(np.count_nonzero(extra)),
        disputes=list(_costliest(name, unknown, *leads, extra, gap)),
    )


def _costliest(
    name: Callable[[int], str],
    truth: Floats,
    ours: Floats,
    theirs: Floats,
    extra: Floats,
    gap: Floats,
) -> Iterable[tuple[float, Dispute]]:
    for cost in (extra, -extra):
        chosen = np.flatnonzero(cost > 0)
        if len(chosen) > _SHOWN:  # selection, as sorting could be of millions
            least = np.partition(cost[chosen], -_SHOWN)[-_SHOWN]
            tied = np.flatnonzero(cost == least)
            tied = tied[np.argpartition(-gap[tied], min(_SHOWN, len(tied)) - 1)[:_SHOWN]]
            chosen = np.append(np.flatnonzero(cost > least), tied)
        for i in chosen.tolist():
            values = {"truth": truth[i], "challenger": ours[i], "rival": theirs[i]}
            yield float(gap[i]), Dispute(name=name(i)[:200], extra_cost=extra[i], **values)


def _sensitivity(result: Result, kind: Kind, found: _Differences) -> Sensitivity | None:
    policy, rival, base_rate = kind.policy, result.deciding_rival, None
    assert rival is not None
    if isinstance(kind, Events):
        rows, events, observed = found.size
        factor = 1.0 if kind.terms.rate is None else ratio(kind.terms.rate * observed, events)
        weights = 1 / rows, factor / rows
    elif isinstance(kind, Regression):
        weights = 1 / found.size[0], 1 / found.size[0]
    else:
        tn, fp, fn, tp = (result.challenger.metrics[key] or 0 for key in ("tn", "fp", "fn", "tp"))
        weights = class_weights(tn + fp, fn + tp, policy.base_rate)
        if not policy.cascade:  # whose escalations would move with the base rate too
            base_rate = policy.base_rate or ratio(fn + tp, tn + fp + fn + tp)
    alarms, misses = (found.extra * weights).tolist()
    if rival.comparison.difference is None or not math.isfinite(alarms + misses):
        return None
    escalations = rival.comparison.difference - alarms - misses if policy.cascade else 0.0
    opposed = (alarms + escalations) * misses < 0
    factor = -(alarms + escalations) / misses if opposed else math.nan
    # The base rate moves the balance as the cost of a miss does, by its odds.
    odds = math.nan if base_rate is None else factor * base_rate / (1 - base_rate)
    return Sensitivity(
        false_alarms=alarms,
        misses=misses,
        escalations=escalations,
        cost_ratio=_cost_ratio(kind),
        base_rate=base_rate,
        flips_at_factor=factor,
        flips_at_base_rate=odds / (1 + odds),
    )


def _cost_ratio(kind: Kind) -> float | None:
    costs = kind.policy.costs
    if costs.columns:
        return None
    if isinstance(costs, BandCosts):
        return ratio(float(costs.over), float(costs.under)) or None
    return kind.policy.fixed_costs.miss / kind.policy.fixed_costs.false_alarm
