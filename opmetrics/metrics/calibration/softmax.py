"""A map from one raw score for each class to that class's probability, as plain data."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from opmetrics.metrics.arrays import Bools, Floats


@dataclass(frozen=True)
class ClassCalibrator:
    """`softmax(slope * z + biases)`, where z is each class's logit, or the log of its probability.

    This is temperature scaling with a bias for each class (Alexandari, Kundaje and Shrikumar
    2020). With no biases, the scores are taken as they are. Arrays have a row for each class.
    """

    score_type: Literal["probability", "logit"]
    slope: float = 1.0
    biases: tuple[float, ...] | None = None
    floor: float = 1e-12
    """A probability under this is raised to it, so that a 0 does not rule its class out."""

    def logits(self, scores: Floats) -> Floats:
        return scores if self.score_type == "logit" else np.log(np.maximum(scores, self.floor))

    def predict(self, scores: Floats) -> Floats:
        if self.biases is not None or self.score_type == "logit":
            logits = self.slope * self.logits(scores)
            logits += np.array(self.biases or 0.0).reshape(-1, 1)
            scores = np.exp(logits - logits.max(axis=0))
        return np.asarray(scores / sum(scores))  # added in order, however many rows there are


def are_not_distributions(total: Floats, classes: int) -> Bools:
    """Given the sum of each row's probabilities. Each may have been rounded to two decimals."""
    return np.abs(total - 1) > min(0.005 * classes, 0.05) + 1e-9
