"""Choosing among many candidates on the calibration rows, so that the test rows judge only one.

The cheapest of twenty on the test rows is partly the luckiest, and a verdict on those same rows
would take its luck for merit.
"""

import math
from collections.abc import Sequence

import numpy as np

from opmetrics.errors import InputError
from opmetrics.kinds.base import Kind
from opmetrics.kinds.thresholds.limits import breaches
from opmetrics.metrics.arrays import Floats
from opmetrics.names import CHALLENGER
from opmetrics.results.phrases import threshold_text
from opmetrics.results.result import Candidate, Result
from opmetrics.tables.dataset import Dataset
from opmetrics.tables.rows import Rows
from opmetrics.verdict.assessment import check_limits, fit_decision
from opmetrics.verdict.latency import check_latency, latency_metrics
from opmetrics.verdict.safeguards.identity import row_keys

MOST_CANDIDATES = 100


def require_few(count: int) -> None:
    if count > MOST_CANDIDATES:
        raise InputError(
            f"There are {count:,} candidates, and the limit is {MOST_CANDIDATES}. Name only the "
            "most promising ones of the search."
        )


def price_candidate(kind: Kind, data: Dataset, name: str, version: int | None) -> Candidate:
    """Fit the challenger's decision on the calibration rows, and price it on those rows."""
    fitted, rows = fit_decision(kind, data, CHALLENGER), data.calibration_sample(CHALLENGER)
    metrics = kind.metrics(rows, fitted.decision) | latency_metrics(rows, kind.policy)
    limits = [*check_limits(kind, rows, fitted), *check_latency(rows, kind.policy, metrics)]
    return Candidate(
        name=name,
        version=version,
        cost_per_row=metrics["cost_per_row"],
        threshold=threshold_text(fitted.decision),
        metrics=metrics,
        passed_over=" ".join(breaches(limits)) or None,
    )


def ranked(candidates: Sequence[Candidate]) -> tuple[Candidate, ...]:
    """The candidates from the best down, with the first one chosen. A tie keeps their order.

    If none meets the limits, the cheapest is chosen, and its verdict says which one it breaks.
    """

    def rank(each: Candidate) -> tuple[bool, float]:
        cost = math.inf if each.cost_per_row is None else each.cost_per_row
        return each.passed_over is not None, cost

    best, *others = sorted(candidates, key=rank)
    return best.model_copy(update={"chosen": True}), *others


def with_candidates(result: Result, candidates: tuple[Candidate, ...]) -> Result:
    """The result of the chosen candidate, with the leaderboard and how it was chosen."""
    reason = result.reason
    if len(candidates) > 1:
        able = sum(each.passed_over is None for each in candidates)
        among = f"{len(candidates)} candidates"
        if 0 < able < len(candidates):
            among = f"those that meet the limits ({able} of {among})"
        reason = (
            f"On the calibration rows, {candidates[0].name} was the cheapest of {among}. The test "
            f"rows judged it alone. {reason}"
        )
    return result.model_copy(update={"candidates": candidates, "reason": reason})


def fingerprint(data: Dataset) -> Floats:
    """Sums that are equal for two tables with the same rows, whatever their order and scores."""

    def sums(rows: Rows) -> Floats:
        if not len(rows):
            return np.zeros(1)
        marks = np.cos(row_keys(rows))
        outcomes = rows.label if rows.truth is None else rows.truth
        columns = [np.ones(len(rows)), outcomes, rows.weights, *rows.numbers.values()]
        return np.array([np.nansum(marks * column) for column in columns])

    return np.concatenate([sample.sum(sums) for sample in data.samples(CHALLENGER)])
