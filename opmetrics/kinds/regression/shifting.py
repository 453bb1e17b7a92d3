"""What adding one constant to all of a model's predictions would save."""

from dataclasses import replace

import numpy as np

from opmetrics.decision.decision import Decision
from opmetrics.kinds.regression.pricing import PricedBands, predictions
from opmetrics.metrics.arrays import Floats
from opmetrics.policy import Policy
from opmetrics.results.result import Metrics
from opmetrics.tables.partitions import Sample
from opmetrics.tables.rows import Rows

_SAMPLED_ROWS = 200_000


def shift_metrics(test: Sample, decision: Decision, policy: Policy) -> Metrics:
    """The shift is chosen on a sample of the test rows, and priced on all of them."""
    share = _SAMPLED_ROWS / test.sum(len)

    def sampled(rows: Rows) -> Rows:
        chosen = np.random.default_rng(len(rows)).random(len(rows)) < share
        return replace(rows, ids=None).where(chosen)

    rows = Rows.concatenate(list(test.map(sampled)))
    shift = PricedBands.of(rows, policy).cheapest_shift(predictions(rows, decision))
    # The cheapest shift lies on an edge, so rounding it for people may go either way.
    step = 10.0 ** (np.floor(np.log10(abs(shift) or 1)) - 3)
    shifts = [0.0, *(float(f"{cut(shift / step) * step:.4g}") for cut in (np.floor, np.ceil))]

    def costs(rows: Rows) -> Floats:
        bands, predicted = PricedBands.of(rows, policy), predictions(rows, decision)
        return np.array([bands.losses(predicted + each).loss.sum() for each in shifts])

    totals = test.sum(costs)
    best = int(np.argmin(totals))
    saving = 1 - totals[best] / totals[0] if totals[0] else 0.0
    return {"best_shift": shifts[best], "shift_saving": float(saving)}
