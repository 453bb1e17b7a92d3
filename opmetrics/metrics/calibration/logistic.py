"""A small logistic regression with soft targets and slopes that may not be negative."""

import numpy as np
from scipy.special import expit

from opmetrics.metrics.arrays import Floats

_MAX_STEPS = 200


def fit_logistic(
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
