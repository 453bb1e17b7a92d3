"""Three classes and three actions.

A model reads `z + separation * level - shift` in steps of a quarter, with z standard normal and a
level for each class. Both models turn a reading into the same probabilities.
"""

from functools import cache

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import ndtr, softmax

from benchmarks.worlds.sample import CHALLENGERS, Sample, correlated_noise

_SHARES = pd.Series({"ok": 0.98, "scratch": 0.014, "dent": 0.006})
_COSTS = pd.DataFrame(
    [[0, 30, 100], [1, 0, 30], [6, 4, 0]], ["pass", "rework", "scrap"], _SHARES.index
)
_LEVELS, _SEPARATION = np.array([0, 0.75, 1]), 4.0
_READINGS = np.arange(-32, 48) / 4
_PROBABILITIES = softmax(
    np.log(_SHARES.to_numpy()) - (_READINGS[:, None] - _SEPARATION * _LEVELS) ** 2 / 2, axis=1
)
_PAID = _COSTS.to_numpy()[(_PROBABILITIES @ _COSTS.to_numpy().T).argmin(axis=1)]
"""By reading and class."""


def _true_cost(separation: float, shift: float) -> float:
    edges = np.append(_READINGS - 1 / 8, np.inf)[:, None]
    chances = np.diff(ndtr(edges - separation * _LEVELS + shift), axis=0)
    return float((chances * _PAID).sum(axis=0) @ _SHARES.to_numpy())


@cache
def _model(name: str) -> tuple[float, float]:
    """The separation and the shift of a challenger."""
    target, better = CHALLENGERS[name] * _true_cost(_SEPARATION, 0), _SEPARATION + 0.3
    if name == "riskier":
        return better, brentq(lambda shift: _true_cost(better, shift) - target, 0.2, 3)
    return brentq(lambda separation: _true_cost(separation, 0) - target, 1, 4.8), 0


def actions(rng: np.random.Generator, positives: int, challenger: str) -> Sample:
    """So many rows of each defect, with ten times as many sound ones and at least 2,000."""
    counts = np.array([max(2000, 10 * positives), positives, positives])
    label, tables, losses = np.arange(3).repeat(counts), [], []
    models = _model(challenger), (_SEPARATION, 0)
    for z, (separation, shift) in zip(correlated_noise(rng, len(label)), models, strict=True):
        at = np.searchsorted(_READINGS + 1 / 8, z + separation * _LEVELS[label] - shift)
        scores = pd.DataFrame(_PROBABILITIES[at], columns=_SHARES.index)
        tables.append(scores.assign(label=_SHARES.index[label]))
        losses.append(_PAID[at, label] * (_SHARES.to_numpy() / counts)[label])
    policy = {
        "kind": "actions",
        "columns": {"scores": {name: name for name in _SHARES.index}},
        "costs": _COSTS.to_dict("index"),
        "base_rate": _SHARES.to_dict(),
        "calibration": "none",
    }
    return Sample(policy, tables[0], tables[1], (losses[0], losses[1]))
