"""Models whose true cost is known, on rows that are drawn from a simulated or a real population.

Each row of a population has a label and the log-odds that one good model gives it. Other models
add normal noise and a shift to those, so the chance of an alarm on each row is known exactly.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, logit, ndtr
from sklearn.ensemble import HistGradientBoostingClassifier

from opmetrics.metrics.arrays import Bools, Floats, Ints

MISS, CHAMPION_NOISE, SIZE = 9, 1.5, 100_000
CUT = 1 / (1 + MISS)


@dataclass(frozen=True, eq=False)
class Population:
    name: str
    label: Bools
    odds: Floats

    @classmethod
    def simulated(cls) -> Self:
        rng = np.random.default_rng(0)
        label = rng.random(SIZE) < 0.1
        return cls("Simulated", label, 2 * (rng.normal(size=SIZE) + 2 * label) - 2 + logit(0.1))

    @classmethod
    def census(cls, people: pd.DataFrame) -> Self:
        """Gradient boosting for a disability, on people that it was not trained on."""
        people = people.sample(frac=1, random_state=0)
        label = (people["DIS"] == 1).to_numpy()
        features = people.drop(columns=["DIS", "DEAR", "DEYE", "DREM", "year"]).to_numpy(float)
        model = HistGradientBoostingClassifier(random_state=0).fit(features[SIZE:], label[SIZE:])
        return cls("Census", label[:SIZE], model.decision_function(features[:SIZE]))

    def table(
        self, rng: np.random.Generator, rows: Ints, noise: float, shift: float | Floats = 0
    ) -> pd.DataFrame:
        score = expit(self.odds[rows] + shift + noise * rng.normal(size=len(rows)))
        return pd.DataFrame({"id": range(len(rows)), "label": self.label[rows], "score": score})

    def cost(self, noise: float, threshold: float | None = CUT, miss: float = MISS) -> float:
        """The true cost per row of a model with some noise."""
        alarms = ndtr((self.odds - logit(threshold or 1.0)) / noise)
        return float(np.where(self.label, miss * (1 - alarms), alarms).mean())

    def best_cost(self, noise: float) -> float:
        return min(self.cost(noise, cut) for cut in expit(np.linspace(-4, 0, 21)))


def noise_for(cost: Callable[[float], float], factor: float) -> float:
    """The noise at which a model costs `factor` times what the champion does."""
    target = factor * cost(CHAMPION_NOISE)
    return float(brentq(lambda noise: cost(noise) - target, 0.05, 5, xtol=1e-3))
