"""Fits a calibrator to labelled scores, by isotonic regression, logistic regression or both."""

from dataclasses import dataclass
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import isotonic_regression
from scipy.special import expit

from opmetrics.errors import InputError
from opmetrics.metrics.arrays import Floats, as_finite
from opmetrics.metrics.calibrators import (
    NEED_ODDS,
    Calibrator,
    Knots,
    Method,
    ScoreType,
    Sigmoid,
    as_scores,
    features,
)
from opmetrics.metrics.curve import Curve
from opmetrics.metrics.ranked import Ranked

_EXACT_ROWS = 20_000  # a class with more is pooled into narrow bins for the smooth fits
_BINS = 8_192
_MAX_STEPS = 200


def fit_calibrator(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    method: Method = "auto",
    score_type: ScoreType | None = None,
    sample_weight: ArrayLike | None = None,
) -> Calibrator:
    """Fit a non-decreasing map from score to probability.

    With p the score as a probability, and s its log-odds (or a plain score as it is):

    - `platt` is `expit(a s + b)` (Platt 1999).
    - `temperature` is `expit(a s)` (Guo et al. 2017).
    - `beta` is `expit(a ln p - b ln(1 - p) + c)` (Kull, Silva Filho and Flach 2017).
    - `isotonic` is the non-decreasing fit of least squared error (Zadrozny and Elkan 2002).
    - `auto` is the mean of `isotonic` and `beta` or, for plain scores, `platt`.
    - `none` is p itself.

    The first three are fitted to Platt's smoothed labels, so separable classes give finite slopes.

    Args:
        y_true: 1 or True for each positive row, and 0 or False for each negative one.
        y_score: The model's raw score for each row. Use rows that it was not trained on.
        method: One of those above.
        score_type: `probability`, `logit`, or `score` for one that only ranks. Default:
            `probability`, or `score` if any lies outside [0, 1].
        sample_weight: A weight of at least 0 for each row. Default: 1.

    Returns:
        A calibrator, whose `predict(y_score)` gives probabilities.

    Raises:
        InputError: An argument is wrong, a class is absent, or `beta`, `temperature` or `none` is
            asked of plain scores.

    Example:
        >>> scores = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]
        >>> fit_calibrator([0, 0, 1, 0, 0, 1], scores, method="isotonic").predict(scores).round(2)
        array([0.  , 0.  , 0.33, 0.33, 0.33, 1.  ])
    """
    score = as_finite(y_score, "y_score")
    if score_type is None:
        score_type = "probability" if ((score >= 0) & (score <= 1)).all() else "score"
    for name, value, kind in (("method", method, Method), ("score_type", score_type, ScoreType)):
        if value not in get_args(kind):
            raise InputError(f"{name} is {value!r}. Use one of: {', '.join(get_args(kind))}.")
    curve = Curve(y_true, as_scores(score, score_type), sample_weight=sample_weight)
    return calibrate(curve, method, score_type)


def calibrate(curve: Curve, method: Method, score_type: ScoreType) -> Calibrator:
    """Fit a calibrator to the rows of a curve."""
    if score_type == "score" and method in NEED_ODDS:
        raise InputError(
            f'Calibration "{method}" needs probabilities or logits. If the scores are logits, '
            'say so with score_type; otherwise use "auto", "platt" or "isotonic".'
        )
    if method == "none":
        return Calibrator(method, score_type)
    curve.require_both_classes("Calibration")
    sigmoid = knots = None
    if method in ("auto", "isotonic"):
        scores, probabilities = isotonic_steps(curve).knots()
        knots = Knots(tuple(scores.tolist()), tuple(probabilities.tolist()))
    if method != "isotonic":
        sigmoid = _fit_sigmoid(curve, method, score_type)
    return Calibrator(method, score_type, sigmoid, knots)


def _fit_sigmoid(curve: Curve, method: Method, score_type: ScoreType) -> Sigmoid:
    classes = (curve.negatives, curve.positives)
    (low, low_weight), (high, high_weight) = (_pooled(ranked, score_type) for ranked in classes)
    # Platt's smoothed targets, counting the lightest row as one so that scale does not matter.
    row = min(1.0 if r.weights is None else float(r.weights.min()) for r in classes)
    targets = [1 / (curve.negatives.total / row + 2), 1 - 1 / (curve.positives.total / row + 2)]
    is_beta = method in ("auto", "beta") and score_type != "score"
    slopes, intercept = _fit_logistic(
        features(np.concatenate([low, high]), score_type, 2 if is_beta else 1),
        np.repeat(targets, [len(low), len(high)]),
        np.concatenate([low_weight, high_weight]),
        intercept=method != "temperature",
    )
    return Sigmoid(tuple(slopes.tolist()), intercept)


def _pooled(ranked: Ranked, score_type: ScoreType) -> tuple[Floats, Floats]:
    """Distinct scores and their weights. Many scores are first averaged in narrow bins."""
    values = ranked.values
    if len(values) <= _EXACT_ROWS:
        return values[ranked.distinct_starts], ranked.run_weights(ranked.distinct_starts)
    ends = features(values[[0, -1]], score_type, 1)[0]
    edges = np.linspace(ends[0], ends[1], _BINS)
    if score_type == "probability":
        edges = 1 / (1 + np.exp(-edges))
    starts = np.union1d(
        np.linspace(0, len(values), _BINS, endpoint=False).astype(np.intp),
        np.searchsorted(values, edges).clip(max=len(values) - 1),
    )
    weights = ranked.run_weights(starts)
    return ranked.run_sums(values, starts) / weights, weights


@dataclass(frozen=True, eq=False)
class Steps:
    """Ascending blocks of scores, each with its weight and its share of positives."""

    first: Floats
    last: Floats
    rate: Floats
    weight: Floats

    def knots(self) -> tuple[Floats, Floats]:
        """The points between which the fit is linear."""
        scores = np.column_stack([self.first, self.last]).ravel()
        distinct = np.diff(scores, prepend=-np.inf) > 0
        return scores[distinct], np.repeat(self.rate, 2)[distinct]


def isotonic_steps(curve: Curve) -> Steps:
    """The best non-decreasing fit of the label to the score.

    The negatives between two positives always share a fit, so each such run enters as one point.
    """
    negatives, cuts = curve.negatives, curve.corners.thresholds
    # Groups alternate: negatives below a cut, all rows at it, ..., negatives above the last.
    edges = np.empty(2 * len(cuts) + 2, dtype=np.intp)
    edges[0], edges[-1] = 0, len(negatives.values)
    edges[1:-1:2] = np.searchsorted(negatives.values, cuts, "left")
    edges[2:-1:2] = np.searchsorted(negatives.values, cuts, "right")
    occupied = np.diff(edges) > 0

    first, last, hits, weight = np.zeros((4, len(occupied)))
    starts, ends = edges[:-1][occupied], edges[1:][occupied]
    first[occupied], last[occupied] = negatives.values[starts], negatives.values[ends - 1]
    weight[occupied] = negatives.run_weights(starts)
    first[1::2] = last[1::2] = cuts
    hits[1::2] = curve.positives.run_weights(curve.positives.distinct_starts)
    weight += hits

    first, last, hits, weight = (column[weight > 0] for column in (first, last, hits, weight))
    fit = isotonic_regression(hits / weight, weights=weight)
    blocks = fit.blocks
    return Steps(first[blocks[:-1]], last[blocks[1:] - 1], fit.x[blocks[:-1]], fit.weights)


def _fit_logistic(
    features: Floats, target: Floats, weight: Floats, *, intercept: bool
) -> tuple[Floats, float]:
    """The slopes (one for each row of `features`) and the intercept of least log loss.

    A slope that comes out negative is dropped and the rest fitted again, so the fit is monotone.
    """
    weight = weight / weight.sum()
    centre = features @ weight if intercept else np.zeros(len(features))
    centred = features - centre[:, None]
    scale = np.abs(centred).max(axis=1)
    slopes = np.zeros(len(features))
    kept = np.flatnonzero(np.ptp(features, axis=1) > 0 if intercept else scale > 0)
    while True:
        design = centred[kept] / scale[kept, None]
        if intercept:
            design = np.vstack([design, np.ones(len(target))])
        fitted = _newton(design, target, weight)
        found = fitted[: len(kept)]
        if (found >= 0).all():
            slopes[kept] = found / scale[kept]
            return slopes, float(fitted[-1] - slopes @ centre) if intercept else 0.0
        kept = np.delete(kept, np.argmin(found))


def _newton(design: Floats, target: Floats, weight: Floats) -> Floats:
    def loss(coefficients: Floats) -> float:
        logit = coefficients @ design
        return float(weight @ (np.logaddexp(0, logit) - target * logit))

    coefficients = np.zeros(len(design))
    current = loss(coefficients)
    for _ in range(_MAX_STEPS if len(design) else 0):
        p = expit(coefficients @ design)
        gradient = design @ (weight * (p - target))
        hessian = (design * (weight * p * (1 - p))) @ design.T
        step = np.linalg.lstsq(hessian, gradient, rcond=1e-14)[0]
        if gradient @ step <= 1e-13 * current:
            return np.asarray(coefficients - step)
        while not (tried := loss(coefficients - step)) <= current:
            step /= 2
        coefficients, current = coefficients - step, tried
    return coefficients
