"""How fast a model answered, and whether that meets the policy's ceilings."""

from collections.abc import Callable, Iterator

import numpy as np

from opmetrics.kinds.thresholds.limits import Limit, LimitCheck, check_limit
from opmetrics.metrics.arrays import Floats, ratio
from opmetrics.metrics.bound import Weighting
from opmetrics.metrics.intervals import Interval, bounded, proportion
from opmetrics.metrics.sketches import Sketch, quantiles
from opmetrics.metrics.unit_losses import Exposure, UnitLosses
from opmetrics.policy import Policy
from opmetrics.policy.quantities import Duration
from opmetrics.results.phrases import duration, percent
from opmetrics.results.result import Check, Metrics
from opmetrics.tables.partitions import Paired, Sample
from opmetrics.tables.rows import Rows
from opmetrics.tables.units import unit_name, units_of
from opmetrics.verdict.comparison import MeanRequest, PartitionSums

_LEVELS = {"p50": 0.5, "p95": 0.95, "p99": 0.99}


def latency_metrics(test: Sample, policy: Policy) -> Metrics:
    """The latency metrics, with times in seconds. All are None for a model with no such column."""
    if (stated := policy.latency) is None:
        return {}
    metrics: Metrics = dict.fromkeys([f"latency_{name}" for name in _LEVELS])
    metrics |= {"late_share": None} if stated.deadline else {}
    metrics |= {"rows_per_second": None} | ({"utilization": None} if policy.volume else {})
    if not all(test.map(lambda rows: rows.latency is not None)):
        return metrics
    sketches = test.map(lambda rows: Sketch.of(_seconds(rows, policy), rows.weight))
    metrics |= zip(metrics, quantiles(sketches, list(_LEVELS.values())), strict=False)
    if stated.deadline:
        metrics["late_share"] = float(_share_over(stated.deadline, test, policy).estimate)
    mean = float(_mean(test, policy, lambda rows: _seconds(rows, policy)).estimate)
    metrics["rows_per_second"] = ratio(stated.workers or 1, mean)
    if policy.volume:
        metrics["utilization"] = policy.volume.frequency * mean / (stated.workers or 1)
    return metrics


def check_latency(test: Sample, policy: Policy, metrics: Metrics) -> Iterator[LimitCheck]:
    """Check each latency limit. A ceiling on p95 is met if at most 5% of rows are over it."""
    if (stated := policy.latency) is None:
        return
    for name, level in _LEVELS.items():
        if (ceiling := getattr(stated, name)) is not None:
            limit = Limit(f"latency.{name}", "alert_share", 1 - level, stated=str(ceiling))
            found = f"{name} latency is {duration(metrics[f'latency_{name}'])}"
            yield _check_share(limit, ceiling, test, policy, found)
    if stated.max_late and stated.deadline:
        limit = Limit("latency.max_late", "alert_share", stated.max_late)
        found = f"{percent(metrics['late_share'])} take over {stated.deadline}"
        yield _check_share(limit, stated.deadline, test, policy, found)
    if stated.workers and policy.volume:
        busy = policy.volume.frequency
        limit = Limit("latency.workers", "alert_share", stated.workers, scale=1.0)
        needed = _mean(test, policy, lambda rows: _seconds(rows, policy) * busy)
        found = f"{policy.volume} keeps {limit.say(float(needed.estimate))} workers busy"
        yield check_limit(limit, needed, found)


def _check_share(
    limit: Limit, ceiling: Duration, test: Sample, policy: Policy, found: str
) -> LimitCheck:
    checked = check_limit(limit, _share_over(ceiling, test, policy), found)
    if not checked.doubtful or limit.admits(_share_over(ceiling, test, policy, by_row=True).lower):
        return checked
    message = (
        f"On the test rows {found}, which misses {limit.in_words}. The slow rows are on too few "
        f"{unit_name(policy)} to tell how common that is. Look at those, or record an override."
    )
    return LimitCheck(Check(name=limit.name, outcome="inconclusive", message=message))


def _seconds(rows: Rows, policy: Policy) -> Floats:
    assert rows.latency is not None and policy.latency is not None
    return rows.latency * policy.latency.unit.length


def _share_over(
    ceiling: Duration, test: Sample, policy: Policy, *, by_row: bool = False
) -> Interval:
    def over(rows: Rows) -> Floats:
        return (_seconds(rows, policy) > ceiling.length * (1 + 1e-12)).astype(np.float64)

    if policy.unit != "row" and not by_row:
        return _mean(test, policy, over)

    def sums(rows: Rows) -> Floats:
        weight = rows.weights
        return np.array([weight @ over(rows), weight.sum(), weight @ weight])

    hits, total, squares = test.sum(sums)
    return proportion(hits * total / squares, total**2 / squares, policy.gate.confidence)


def _mean(test: Sample, policy: Policy, value: Callable[[Rows], Floats]) -> Interval:
    model = test.model

    def by_unit(paired: Paired) -> tuple[dict[None, UnitLosses], int]:
        rows = paired[model]
        values, one_stratum = rows.weighted(value(rows)), np.zeros(len(rows), dtype=bool)
        exposure = Exposure(one_stratum, 1, values, rows.weight, units_of(rows, policy))
        return {None: UnitLosses.of_one(exposure, values)}, 0

    sums = PartitionSums(test.partitions, by_unit)
    request = MeanRequest(Weighting.as_sampled(sums.totals[None].size), margin=0.0)
    return bounded(sums.means({None: request})[None], policy.gate.confidence)
