"""Whether a score means the same risk in every segment, once their levels are taken out.

With x a row's score less its segment's observed offset d, both in standard deviations, the model is

    logit P(positive) = slope * x + intercept + undo * d + b,    b ~ Normal(0, spread^2)

The term in d undoes the offsets where they were real differences in risk, which the model had
learnt. The segment's own b is for a base rate that the score does not show. Its spread is the one
of greatest marginal likelihood, by Laplace's approximation.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from opmetrics.kinds.alarms.segments.levels import Levels, Segmentation
from opmetrics.metrics.arrays import Floats, Ints
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows

_EDGES = np.linspace(-3, 8, 45)  # in standard deviations of the negatives
_SPREADS = (0.2, 0.4, 0.7, 1.2, 2.0)
_LEAST_GAIN = 1.5  # of log-likelihood, for segments to be taken to differ in base rate
_LEAST_SLOPE = 0.1
_MAX_STEPS = 50


@dataclass(frozen=True, eq=False)
class _Bins:
    """The rows in narrow bins of the score, within each half of each segment."""

    segment: Ints
    half: Ints
    design: Floats
    """For each bin its mean x, 1 and d."""
    weight: Floats
    positives: Floats
    segments: int

    @classmethod
    def of(cls, sample: Sample, segmentation: Segmentation, levels: Levels) -> Self:
        known = segmentation.scaled(sample.curve().positives.values) - levels.common
        edges = np.union1d(_EDGES, np.quantile(known / levels.spread, np.linspace(0.05, 1, 20)))
        shape = len(levels.names) + 1, 2, len(edges) + 1  # the last segment is for the thin ones
        offsets = np.append(levels.observed, 0)

        def summed(rows: Rows) -> Floats:
            groups, weight = segmentation.groups(rows), rows.weights
            segment = (levels.names.get_indexer(groups.names) % shape[0])[groups.codes]
            x = (segmentation.scaled(rows.score) - levels.common - offsets[segment]) / levels.spread
            cells = (2 * segment + segmentation.halves(rows)) * shape[2] + np.searchsorted(edges, x)
            terms = (weight, weight * rows.label, weight * x)
            return np.array([np.bincount(cells, each, np.prod(shape)) for each in terms], float)

        weight, positives, total = sample.sum(summed).reshape(3, *shape)[:, :-1]
        segment, half, _ = at = np.nonzero(weight)
        design = [total[at] / weight[at], np.ones(len(half)), offsets[segment] / levels.spread]
        return cls(segment, half, np.array(design), weight[at], positives[at], shape[0] - 1)

    def by_segment(self, values: Floats) -> Floats:
        return np.bincount(self.segment, values, self.segments).astype(np.float64)


@dataclass(frozen=True, eq=False)
class _Fit:
    common: Floats
    """The slope, the intercept and the term that undoes the offsets."""
    own: Floats
    likelihood: float = 0.0

    def logits(self, bins: _Bins) -> Floats:
        return self.common @ bins.design + self.own[bins.segment]


def shifts_of_equal_risk(
    sample: Sample, segmentation: Segmentation, levels: Levels, rows_per_positive: float
) -> Floats:
    """What to take from each segment's scores so that one score means one risk.

    `rows_per_positive` is how many positive rows are worth one independent one.
    """
    if not levels.spread:
        return levels.offsets
    bins, positives = _Bins.of(sample, segmentation, levels), sample.curve().positives
    unit = positives.squares / positives.total * rows_per_positive
    if not bins.positives.any():
        return levels.offsets
    plain = _fit(bins, unit, _Fit(np.zeros(3), np.zeros(bins.segments)), undo=1e-6, spread=0)
    if (slope := plain.common[0]) < _LEAST_SLOPE:
        return levels.offsets
    unit = max(unit, _dispersion(bins, _fit(bins, unit, plain, slope, spread=1)))
    best = last = alike = _fit(bins, unit, plain, slope, spread=0)
    for spread in _SPREADS:
        last = _fit(bins, unit, last, slope, spread)
        if last.likelihood > max(best.likelihood, alike.likelihood + _LEAST_GAIN):
            best = last
    slope, _, undo = best.common
    if slope < _LEAST_SLOPE:
        return levels.offsets
    return np.asarray(levels.offsets * (1 - undo / slope) - best.own * levels.spread / slope)


def _fit(bins: _Bins, unit: float, start: _Fit, undo: float, spread: float) -> _Fit:
    """Newton's method. `undo` and `spread` are the prior deviations of those two terms."""
    weight, positives = bins.weight / unit, bins.positives / unit
    # A faint prior on the slope and the intercept keeps them finite where classes are separable.
    ridge, own_ridge = np.array([0.01, 1e-4, undo**-2]), max(spread, 1e-6) ** -2

    def loss(fit: _Fit) -> float:
        logits = fit.logits(bins)
        prior = ridge @ fit.common**2 + own_ridge * (fit.own @ fit.own)
        return float(weight @ np.logaddexp(0, logits) - positives @ logits + prior / 2)

    fit, current = start, loss(start)
    for _ in range(_MAX_STEPS):
        p = expit(fit.logits(bins))
        residual, information = weight * p - positives, weight * p * (1 - p)
        gradient = bins.design @ residual + ridge * fit.common
        own_gradient = bins.by_segment(residual) + own_ridge * fit.own
        own_curvature = bins.by_segment(information) + own_ridge
        # Each segment's own term meets only the three common ones, so it can be eliminated.
        cross = np.array([bins.by_segment(information * row) for row in bins.design])
        curvature = (bins.design * information) @ bins.design.T + np.diag(ridge)
        eliminated = cross / own_curvature
        step = np.linalg.solve(
            curvature - eliminated @ cross.T, gradient - eliminated @ own_gradient
        )
        own_step = (own_gradient - step @ cross) / own_curvature
        if not gradient @ step + own_gradient @ own_step > 1e-10 * (1 + current):
            break
        while not (tried := loss(moved := _Fit(fit.common - step, fit.own - own_step))) <= current:
            step, own_step = step / 2, own_step / 2
        fit, current = moved, tried
    return _Fit(fit.common, fit.own, -current - float(np.log(own_curvature / own_ridge).sum()) / 2)


def _dispersion(bins: _Bins, fit: _Fit) -> float:
    """The weight that is worth one independent row, going by how each segment's halves differ."""
    p, cells = expit(fit.logits(bins)), bins.segment + bins.segments * bins.half
    residual, information = (
        np.bincount(cells, each, 2 * bins.segments).reshape(2, -1)
        for each in (bins.positives - bins.weight * p, bins.weight * p * (1 - p))
    )
    both = (information > 0).all(axis=0)
    residual, information = residual[:, both], information[:, both]
    total = information.sum(axis=0)
    contrast = (residual[0] * information[1] - residual[1] * information[0]) / total
    expected = (information[0] * information[1] / total).sum()
    return float(contrast @ contrast / expected) if expected else 0.0
