"""Measures of calibration: the Brier score, log loss, ECE and the reliability diagram's bins."""

from dataclasses import dataclass

import numpy as np

from opmetrics.metrics.arrays import Floats
from opmetrics.metrics.calibration import isotonic_steps
from opmetrics.metrics.curve import Curve

_EDGES = np.array([0, 0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.4, 0.6, 0.8, 0.95, 1])
"""Bins that are narrow near 0, where nearly all rows lie when events are rare."""

_EVEN_EDGES = np.arange(21) / 20

_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)  # keeps log loss finite


@dataclass(frozen=True)
class Bin:
    """The rows with a probability from `low` up to `high`. Counts are sums of weights."""

    low: float
    high: float
    rows: float
    positives: float
    predicted: float
    observed: float


@dataclass(frozen=True)
class Reliability:
    """`brier = miscalibration - discrimination + uncertainty` (CORP; Dimitriadis et al. 2021)."""

    brier: float
    miscalibration: float
    discrimination: float
    uncertainty: float
    log_loss: float
    ece: float
    bins: tuple[Bin, ...]
    even_bins: tuple[Bin, ...] = ()
    """The same rows in bins of 0.05."""


def reliability(curve: Curve) -> Reliability:
    """Measure the calibration of a curve whose scores are probabilities."""
    negatives, positives = curve.negatives, curve.positives
    total = negatives.total + positives.total
    brier = (negatives.sum_of(np.square) + positives.sum_of(lambda p: (1 - p) ** 2)) / total
    steps = isotonic_steps(curve)
    recalibrated = float(steps.weight @ (steps.rate * (1 - steps.rate))) / total
    uncertainty = curve.base_rate * (1 - curve.base_rate)
    surprise = negatives.sum_of(lambda p: _surprise(1 - p)) + positives.sum_of(_surprise)
    bins = _bins(curve, _EDGES)
    return Reliability(
        brier=brier,
        miscalibration=brier - recalibrated,
        discrimination=uncertainty - recalibrated,
        uncertainty=uncertainty,
        log_loss=surprise / total,
        ece=sum(b.rows * abs(b.observed - b.predicted) for b in bins) / total,
        bins=bins,
        even_bins=_bins(curve, _EVEN_EDGES),
    )


def _surprise(probability_of_label: Floats) -> Floats:
    return -np.log(np.maximum(probability_of_label, _LEAST_PROBABILITY))


def _bins(curve: Curve, edges: Floats) -> tuple[Bin, ...]:
    weight, mass = np.zeros((2, 2, len(edges) - 1))
    for k, ranked in enumerate((curve.negatives, curve.positives)):
        starts = np.searchsorted(ranked.values, edges[:-1])
        occupied = np.diff(starts, append=len(ranked.values)) > 0
        weight[k, occupied] = ranked.run_weights(starts[occupied])
        mass[k, occupied] = ranked.run_sums(ranked.values, starts[occupied])
    table = np.column_stack([edges[:-1], edges[1:], weight.sum(0), weight[1], mass.sum(0)])
    return tuple(
        Bin(low, high, rows, hits, expected / rows, hits / rows)
        for low, high, rows, hits, expected in table.tolist()
        if rows
    )
