"""The figures that explain a result in its report. None of them affects the verdict."""

import math
import operator
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import reduce
from typing import Literal

import numpy as np
import pandas as pd

from opmetrics.decision.decision import Decision
from opmetrics.kinds.base import Kind
from opmetrics.kinds.disagreements import SHOWN, CostBalance, Disagreements
from opmetrics.metrics.arrays import Floats, ratio
from opmetrics.metrics.bound import Weighting
from opmetrics.metrics.curve import Curve, at_most
from opmetrics.metrics.unit_losses import LossTotals, UnitLosses
from opmetrics.names import CHALLENGER, CHAMPION
from opmetrics.policy import Policy
from opmetrics.policy.costs import CellCosts
from opmetrics.policy.quantities import DAY, WEEK
from opmetrics.results.report_data import ReportData, Sensitivity
from opmetrics.results.result import GroupCost, Metrics, ModelResult, Result
from opmetrics.tables.dataset import Dataset
from opmetrics.tables.partitions import Paired, Sample
from opmetrics.tables.rows import Groups, Rows

_MOST_SLICES, _MOST_ENTITIES = 100, 10
_WEEKLY_ALARMS = "false_alarms_per_entity_week"


def with_disagreements(
    result: Result,
    kind: Kind,
    data: Dataset,
    rival_model: str,
    totals: LossTotals,
    weighting: Weighting,
) -> Result:
    """The result, with its disagreements and its sensitivity against the deciding rival."""
    rival = result.deciding_rival
    assert rival is not None
    decisions = result.challenger.decision, rival.decision

    def differ(paired: Paired) -> Disagreements:
        return kind.disagreements((paired[CHALLENGER], paired[rival_model]), decisions)

    found = reduce(operator.add, data.test.map(differ))
    ranked = sorted(found.costliest, key=lambda d: (-abs(d[1].extra_cost), -d[0], d[1].name))
    worse = [each for _, each in ranked if each.extra_cost > 0]
    better = [each for _, each in ranked if each.extra_cost < 0]
    balance = kind.cost_balance(found, totals, weighting)
    extra = np.nan_to_num(weighting.per_stratum * (totals.challenger - totals.rival)).tolist()
    update = {
        "extra_by_stratum": {} if balance else dict(zip(kind.words.strata, extra, strict=True)),
        "sensitivity": _sensitivity(balance, rival.comparison.difference, kind.policy),
        "disagreements": found.count,
        "disputes": (*worse[:SHOWN], *better[:SHOWN]),
    }
    report_data = (result.exhibits or ReportData()).model_copy(update=update)
    return result.model_copy(update={"exhibits": report_data})


def _sensitivity(
    balance: CostBalance | None, difference: float | None, policy: Policy
) -> Sensitivity | None:
    """How far the cost of a miss, or the base rate, must move to reverse the two models' order.

    It is None if the cost `difference` or its parts are undefined.
    """
    if balance is None or difference is None:
        return None
    alarms, misses, base_rate = balance.false_alarms, balance.misses, balance.base_rate
    if not math.isfinite(alarms + misses):
        return None
    escalations = difference - alarms - misses if policy.cascade else 0.0
    opposed = (alarms + escalations) * misses < 0
    factor = -(alarms + escalations) / misses if opposed else math.nan
    # The base rate moves the balance as the cost of a miss does, by its odds.
    odds = math.nan if base_rate is None else factor * base_rate / (1 - base_rate)
    price = even = math.nan
    if isinstance(policy.costs, CellCosts) and not policy.costs.columns:
        price, quiet = policy.fixed_costs.false_positive, policy.fixed_costs.true_negative
        if alarms * (misses + escalations) < 0:
            even = quiet - (price - quiet) * (misses + escalations) / alarms
    return Sensitivity(
        false_alarm_price=price,
        flips_at_false_alarm_price=even,
        price=balance.price,
        price_of_a_catch=balance.price_of_a_catch,
        is_per_unit=balance.is_per_unit,
        false_alarms=alarms,
        misses=misses,
        escalations=escalations,
        cost_ratio=balance.cost_ratio,
        base_rate=base_rate,
        flips_at_factor=factor,
        flips_at_base_rate=odds / (1 + odds),
    )


def trace_curves(kind: Kind, data: Dataset, models: Mapping[str, ModelResult]) -> ReportData:
    """Every model's curves and what-if tables, and whether one model dominates the other."""
    curves = {}
    for name, model in models.items():
        calibration, test = data.calibration_sample(name), data.test_sample(name)
        if (found := kind.curves(test, model)) is not None:
            what_ifs = {
                "other_thresholds": kind.other_thresholds(test, model)
                if name == CHALLENGER
                else (),
                "other_prices": kind.other_prices(calibration, test, model),
            }
            curves[name] = found.model_copy(update=what_ifs)
    if CHAMPION not in curves or curves[CHAMPION].ranking is None:
        return ReportData(curves=curves)
    dominant = _dominant(*(data.test_sample(model).curve() for model in (CHALLENGER, CHAMPION)))
    return ReportData(curves=curves, dominant=dominant)


def _dominant(
    challenger: Curve, champion: Curve
) -> Literal["challenger", "champion", "both", "neither"]:
    if _dominates(challenger, champion):
        return "both" if _dominates(champion, challenger) else "challenger"
    return "champion" if _dominates(champion, challenger) else "neither"


def _dominates(one: Curve, other: Curve) -> bool:
    """Whether `one` reaches each recall of `other` with no more false alarms."""
    tp, fp = one.corners.tp[::-1], one.corners.fp[::-1]
    enough = np.searchsorted(tp, other.corners.tp[::-1] * (1 - 1e-12))
    return bool(at_most(fp[np.minimum(enough, len(fp) - 1)], other.corners.fp[::-1]).all())


def break_down(kind: Kind, test: Sample, decision: Decision) -> tuple[GroupCost, ...]:
    """For each column of slices and for the entities, the groups whose errors cost most."""
    policy = kind.policy
    columns = [(name, False) for name in policy.gate.slices if name != policy.columns.entity]
    columns += [(policy.columns.entity, True)] if policy.columns.entity else []
    if not columns:
        return ()

    def summed(rows: Rows) -> tuple[LossTotals, list[list[pd.DataFrame]]]:
        exposure = kind.exposure(rows)
        loss = kind.losses(rows, exposure, decision).loss
        stratum = exposure.stratum.astype(np.intp)

        def by_stratum(groups: Groups) -> pd.DataFrame:
            """For each group and stratum: the rows, their weight, the items and their losses."""
            size = len(groups.names)
            codes = groups.codes if exposure.rows is None else groups.codes[exposure.rows]
            cells, length = codes + size * stratum, size * exposure.strata
            # Any further items, such as events, come after the rows.
            of_rows = [
                np.bincount(cells[: len(rows)], term, length) for term in (None, rows.weight)
            ]
            sums = np.array(
                [*of_rows, *(np.bincount(cells, term, length) for term in (None, loss))]
            )
            frame = pd.DataFrame(sums.reshape(-1, size).T, index=groups.names)
            return frame[np.bincount(codes, minlength=size) > 0]

        found = [rows.entity if is_entity else rows.groups[name] for name, is_entity in columns]
        frames = [by_stratum(groups) for groups in found if groups is not None]
        return UnitLosses.of_one(replace(exposure, units=None)).totals, [frames]

    totals, partitions = test.sums(summed)
    scale = kind.weighting(test, totals).per_stratum
    return tuple(
        group
        for (name, is_entity), frames in zip(columns, zip(*partitions, strict=True), strict=True)
        for group in _costliest_groups(name, is_entity, pd.concat(frames), np.nan_to_num(scale))
    )


def _costliest_groups(
    column: str, is_entity: bool, sums: pd.DataFrame, scale: Floats
) -> Iterator[GroupCost]:
    sums = sums.groupby(level=0).sum()
    rows, weights, items, losses = np.split(sums.to_numpy(), 4, axis=1)
    cost = losses @ scale
    for at in np.argsort(-cost, kind="stable")[: _MOST_ENTITIES if is_entity else _MOST_SLICES]:
        yield GroupCost(
            column=column,
            value=sums.index[at],
            is_entity=is_entity,
            rows=int(rows[at].sum()),
            positives=int(items[at, 1:].sum()),
            loss_per_row=ratio(cost[at], weights[at] @ scale),
            share=ratio(cost[at], cost.sum()),
        )


def at_stated_volume(metrics: Metrics, data: Dataset) -> Metrics:
    """Recompute the weekly false alarms per entity from the policy's `volume`, if it is stated.

    The table may hold only some of each entity's rows, so the stated volume takes precedence. It is
    spread over all the entities in both splits. A table that has an `observed_time` holds each
    entity's whole series, so its own rate is kept.
    """
    daily = metrics.get("false_alarms_per_day")
    if _WEEKLY_ALARMS not in metrics or daily is None or "observed_time" in metrics:
        return metrics
    entities = {name for sample in data.samples(CHALLENGER) for name in sample.sum(_entities)}
    return metrics | {_WEEKLY_ALARMS: daily * WEEK / DAY / len(entities)}


def _entities(rows: Rows) -> list[str]:
    if (entity := rows.entity) is None:
        return [""]
    return list(entity.names[np.bincount(entity.codes, minlength=len(entity.names)) > 0])
