"""Estimates how far to shift the scores of each segment, so that one score means one risk.

First, `measure_levels` finds how high each segment's negatives score, and shrinks that toward the
common level (empirical Bayes). Then `shifts_of_equal_risk` fits a logistic model. Let d be a
segment's observed offset, and x a row's score minus d, both in standard deviations:

    logit P(positive) = slope * x + intercept + undo * d + b,    b ~ Normal(0, spread^2)

The term in d undoes the offsets where they are real differences in risk, which the model had
learnt. The segment's own term b is for a base rate that the score does not show. The spread of b
maximises the marginal likelihood, by Laplace's approximation.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Floats, Ints
from opmetrics.metrics.calibrators import ScoreType
from opmetrics.names import fold
from opmetrics.policy import Policy
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Groups, Rows

_MAX_SEGMENTS = 10_000
_LEAST_NEGATIVES = 20
"""A segment with fewer calibration negatives is thin, and gets the common threshold."""

_CLIP = 1e-9
_EDGES = np.linspace(-3, 8, 45)  # in standard deviations of the negatives
_SPREADS = (0.2, 0.4, 0.7, 1.2, 2.0)
_LEAST_GAIN = 1.5  # of log-likelihood, for segments to be taken to differ in base rate
_LEAST_SLOPE = 0.1
_MAX_STEPS = 50


@dataclass(frozen=True)
class Segmentation:
    """How rows fall into segments, and the scale on which a segment's scores are shifted."""

    column: str
    score_type: ScoreType
    is_entity: bool

    @classmethod
    def of(cls, column: str, policy: Policy) -> Self:
        return cls(column, policy.score_type, fold(column) == fold(policy.columns.entity or ""))

    def groups(self, rows: Rows) -> Groups:
        return rows.entity if self.is_entity and rows.entity else rows.groups[self.column]

    def scaled(self, score: Floats) -> Floats:
        return logit(score.clip(_CLIP, 1 - _CLIP)) if self.score_type == "probability" else score

    def halves(self, rows: Rows) -> Ints:
        """Two halves of each segment, whose difference shows how much a segment varies by chance.

        Rows that share an entity or a time move together, so they are kept together.
        """
        if rows.entity is not None and not self.is_entity and len(rows.entity.names) > 1:
            return ((rows.entity.units.keys >> 40) & 1).astype(np.intp)[rows.entity.codes]
        if rows.time is None:
            return np.zeros(len(rows), dtype=np.intp)
        codes = self.groups(rows).codes
        middle = np.bincount(codes, rows.time) / np.bincount(codes).clip(min=1)
        return np.asarray(rows.time > middle[codes], dtype=np.intp)


@dataclass(frozen=True, eq=False)
class Levels:
    names: "pd.Index[str]"
    """The names of the segments that are not thin."""
    offsets: Floats
    """How far above the common level each one is expected to score."""
    observed: Floats
    """How far above it each one did score, before that was shrunk."""
    sizes: Floats
    """The weight of each one's negatives."""
    thin: tuple[str, ...]
    common: float
    spread: float
    """The standard deviation of the negatives within a segment."""


def measure_levels(sample: Sample, segmentation: Segmentation) -> Levels:
    """Measure how high each segment's negatives score.

    Raises:
        InputError: There are too many segments.
    """
    # Squares are taken about some score of the sample, so that a large level costs no precision.
    centre = float(segmentation.scaled(sample.curve().positives.values[:1]).sum())
    sums = _summed(sample, segmentation, lambda rows: segmentation.scaled(rows.score) - centre)
    count, weight, squared_weight, total, squares = sums.to_numpy().T.reshape(5, 2, -1)
    is_ample = count.sum(axis=0) >= _LEAST_NEGATIVES
    names, thin = sums.index[is_ample], tuple(sums.index[~is_ample])
    weight, squared_weight, total = (each[:, is_ample] for each in (weight, squared_weight, total))
    sizes = weight.sum(axis=0)
    if len(names) < 2:
        return Levels(names, np.zeros(len(names)), np.zeros(len(names)), sizes, thin, centre, 0.0)
    means = total.sum(axis=0) / sizes
    within = max(float((squares[:, is_ample].sum() - sizes @ means**2) / sizes.sum()), 0.0)
    of_one_row = max(within, _between_halves(weight, squared_weight, total))
    per_row = squared_weight.sum(axis=0) / sizes**2
    # Where a segment holds only a few bursts, its halves resemble each other, and so understate
    # its noise. This makes up for that if the noise is autoregressive.
    burst = of_one_row / within - 1 if within else 0.0
    common, offsets = _shrunk(means, of_one_row * per_row * (1 + 3 * burst * per_row))
    return Levels(names, offsets, means - common, sizes, thin, centre + common, within**0.5)


def shifts_of_equal_risk(
    sample: Sample, segmentation: Segmentation, levels: Levels, rows_per_positive: float
) -> Floats:
    """The amount to subtract from each segment's scores, so that one score means one risk.

    `rows_per_positive` is how many positive rows are worth one independent observation.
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


def _summed(
    sample: Sample, segmentation: Segmentation, values_of: Callable[[Rows], Floats]
) -> pd.DataFrame:
    """For each segment, five sums over the negatives of each of its two halves."""

    def of_partition(rows: Rows) -> pd.DataFrame:
        groups, weight = segmentation.groups(rows), rows.weights * ~rows.label
        size, values = len(groups.names), values_of(rows)
        cells = groups.codes + size * segmentation.halves(rows)
        terms = (weight > 0, weight, weight**2, weight * values, weight * values**2)
        sums = np.array([np.bincount(cells, term, 2 * size) for term in terms], dtype=np.float64)
        frame = pd.DataFrame(sums.reshape(10, size).T, index=groups.names)
        return frame[np.bincount(groups.codes, minlength=size) > 0]

    whole: pd.DataFrame | None = None
    for part in sample.map(of_partition):
        whole = part if whole is None else whole.add(part, fill_value=0)
        if len(whole) > _MAX_SEGMENTS:
            raise InputError(
                f'threshold.by: "{segmentation.column}" has at least {len(whole):,} values, and '
                f"the limit is {_MAX_SEGMENTS:,} segments. Group its values, or name another "
                "column."
            )
    assert whole is not None
    return whole.sort_index()


def _between_halves(weight: Floats, squared_weight: Floats, total: Floats) -> float:
    """The variance that independent rows would need for the halves to differ as they do."""
    both = (weight > 0).all(axis=0)
    if not both.any():
        return 0.0
    means, noise = total[:, both] / weight[:, both], squared_weight[:, both] / weight[:, both] ** 2
    return float(np.mean((means[0] - means[1]) ** 2 / noise.sum(axis=0)))


def _shrunk(means: Floats, noise: Floats) -> tuple[float, Floats]:
    """The common mean, and each mean's offset from it times the share that is not noise.

    The variance between segments is that of DerSimonian and Laird (1986), less the standard
    error that it has where segments are alike.
    """
    if not noise.all():
        return float(means.mean()), means - means.mean()
    precision = 1 / noise
    excess = precision @ (means - np.average(means, weights=precision)) ** 2 - (len(means) - 1)
    excess -= 2 * (len(means) - 1) ** 0.5
    between = max(excess, 0) / (precision.sum() - precision @ precision / precision.sum())
    common = float(np.average(means, weights=1 / (noise + between)))
    return common, between / (between + noise) * (means - common)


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


def _fit(bins: _Bins, unit: float, start: _Fit, undo: float, spread: float) -> _Fit:
    """Fit the logistic model by Newton's method.

    `undo` and `spread` are the standard deviations of the priors on those two terms.
    """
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
