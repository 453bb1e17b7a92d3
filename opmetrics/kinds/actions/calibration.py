"""Fitting a temperature, and a bias for each class."""

from dataclasses import replace

import numpy as np

from opmetrics.metrics.arrays import Floats
from opmetrics.metrics.calibrators import ClassCalibrator
from opmetrics.tables.rows import Rows


def fit_class_calibrator(
    rows: Rows, start: ClassCalibrator, counts: Floats, shares: tuple[float, ...] | None
) -> ClassCalibrator:
    """The calibrator of least log loss, moved to the classes' `shares` if those are stated.

    `counts` is how many rows each class has, of which `rows` may be a weighted sample.
    """
    from scipy.optimize import minimize  # it is slow to import, and only this needs it

    scores, label = np.array(rows.outputs), rows.label.view(np.int8)
    if start.score_type == "probability":  # a forest's 0 only means less than its smallest vote
        start = replace(start, floor=max(float(scores[scores > 0].min()) / 2, start.floor))
    logits, weight = start.logits(scores), rows.weights / rows.weights.sum()
    logits = logits - logits.max(axis=0)
    scale = float(np.sqrt((logits**2).mean(axis=0) @ weight)) or 1.0
    # Platt's smoothing, for several classes, keeps the slope finite where they are separable.
    doubt = (1 / (counts + len(counts)))[label]
    is_true = label == np.arange(len(counts))[:, None]
    target = np.where(is_true, 1 - (len(counts) - 1) * doubt, doubt) * weight
    of_class, of_logits = target.sum(axis=1), float((target * logits).sum())

    def loss(values: Floats) -> tuple[float, Floats]:
        slope, biases = values[0] / scale, values[1:]
        fitted = slope * logits + (biases - biases.max())[:, None]
        total = (odds := np.exp(fitted)).sum(axis=0)
        predicted = odds * (weight / total)
        value = weight @ np.log(total) + biases.max() - slope * of_logits - biases @ of_class
        by_slope = ((predicted * logits).sum() - of_logits) / scale
        return float(value), np.append(by_slope, predicted.sum(axis=1) - of_class)

    bounds = [(0, np.inf), (0, 0), *[(-100, 100)] * (len(counts) - 1)]
    guess = np.append(min(scale, 10), np.zeros(len(counts)))
    found = minimize(
        loss, guess, jac=True, bounds=bounds, method="L-BFGS-B", options={"ftol": 0, "gtol": 1e-8}
    ).x
    biases = found[1:]
    if shares is not None:
        biases = biases + np.log(np.array(shares) / (is_true @ weight))
    return replace(start, slope=float(found[0] / scale), biases=tuple(biases.tolist()))
