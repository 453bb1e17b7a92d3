"""Isotonic regression on a curve, without visiting each negative."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

from opmetrics.metrics.arrays import Floats
from opmetrics.metrics.curve import Curve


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
