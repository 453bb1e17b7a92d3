"""How fast a model answered, and whether that meets the policy's ceilings."""

from collections.abc import Callable, Iterator

import numpy as np

from opmetrics.evaluation.books import Books, Question
from opmetrics.evaluation.limits import Confirmed, Limit, confirm
from opmetrics.evaluation.phrases import duration, percent
from opmetrics.evaluation.result import Check, Metrics
from opmetrics.evaluation.units import unit_name, units_of
from opmetrics.metrics.arrays import Floats, ratio
from opmetrics.metrics.bound import Weighting
from opmetrics.metrics.intervals import Interval, bounded, proportion
from opmetrics.metrics.ledger import Exposure, Ledger
from opmetrics.metrics.quantiles import Sketch, quantiles
from opmetrics.policy import Policy
from opmetrics.policy.quantities import Duration
from opmetrics.tables.rows import Paired, Rows, Sample

_LEVELS = {"p50": 0.5, "p95": 0.95, "p99": 0.99}


def latency_metrics(test: Sample, policy: Policy) -> Metrics:
    """Times are in seconds. All are None for a champion that has no latency column of its own."""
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


def confirm_latency(test: Sample, policy: Policy, metrics: Metrics) -> Iterator[Confirmed]:
    """A percentile meets its ceiling when few enough rows are over it."""
    if (stated := policy.latency) is None:
        return
    for name, level in _LEVELS.items():
        if (ceiling := getattr(stated, name)) is not None:
            limit = Limit(f"latency.{name}", "alert_share", 1 - level, stated=str(ceiling))
            found = f"{name} latency is {duration(metrics[f'latency_{name}'])}"
            yield _confirm_share(limit, ceiling, test, policy, found)
    if stated.max_late and stated.deadline:
        limit = Limit("latency.max_late", "alert_share", stated.max_late)
        found = f"{percent(metrics['late_share'])} take over {stated.deadline}"
        yield _confirm_share(limit, stated.deadline, test, policy, found)
    if stated.workers and policy.volume:
        busy = policy.volume.frequency
        limit = Limit("latency.workers", "alert_share", stated.workers, scale=1.0)
        needed = _mean(test, policy, lambda rows: _seconds(rows, policy) * busy)
        found = f"{policy.volume} keeps {limit.say(float(needed.estimate))} workers busy"
        yield confirm(limit, needed, found)


def _confirm_share(
    limit: Limit, ceiling: Duration, test: Sample, policy: Policy, found: str
) -> Confirmed:
    confirmed = confirm(limit, _share_over(ceiling, test, policy), found)
    if not confirmed.doubtful or limit.admits(
        _share_over(ceiling, test, policy, by_row=True).lower
    ):
        return confirmed
    message = (
        f"On the test rows {found}, which misses {limit}. The slow rows are on too few "
        f"{unit_name(policy)} to tell how common that is. Look at those, or record an override."
    )
    return Confirmed(Check(name=limit.name, outcome="inconclusive", message=message))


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
        weight = np.ones(len(rows)) if rows.weight is None else rows.weight
        return np.array([weight @ over(rows), weight.sum(), weight @ weight])

    hits, total, squares = test.sum(sums)
    return proportion(hits * total / squares, total**2 / squares, policy.gate.confidence)


def _mean(test: Sample, policy: Policy, value: Callable[[Rows], Floats]) -> Interval:
    model = test.model

    def enter(paired: Paired) -> tuple[dict[None, Ledger], int]:
        rows = paired[model]
        weight = np.ones(len(rows)) if rows.weight is None else rows.weight
        values, one_class = value(rows) * weight, np.zeros(len(rows), dtype=bool)
        exposure = Exposure(one_class, values, rows.weight, units_of(rows, policy))
        return {None: Ledger.of(exposure, values, np.zeros(len(rows)))}, 0

    books = Books(test.partitions, enter)
    question = Question(Weighting.at(books.totals[None].size, None), margin=0.0)
    return bounded(books.means({None: question})[None], policy.gate.confidence)
