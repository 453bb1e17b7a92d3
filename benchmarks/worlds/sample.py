"""What all the worlds share: the challengers, and noise that correlates as after a retrain."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from opmetrics.metrics.arrays import Floats

MARGIN = 0.05

CHALLENGERS = {"noisier": 1.0501, "riskier": 1.0501, "worse": 1.25, "equal": 1.0, "cheaper": 0.8}
"""True cost over the champion's. The first two are just too costly: one is worse all round, and
one is a better model that saves cheap errors at the price of costly ones."""

_SHARED = 0.9  # the correlation of two models' noise


@dataclass(frozen=True)
class Sample:
    """One test set. Losses are per row of the table, weighted to add up to a cost per row."""

    policy: dict[str, Any]
    challenger: pd.DataFrame
    champion: pd.DataFrame
    losses: tuple[Floats, Floats]
    unit: Any = field(default=None)
    """Each row's entity, if the rows have one."""


def correlated_noise(rng: np.random.Generator, size: int) -> Floats:
    shared, own = rng.normal(size=size), rng.normal(size=(2, size))
    return np.asarray(np.sqrt(_SHARED) * shared + np.sqrt(1 - _SHARED) * own)
