"""A monotone map from raw score to probability, as plain data."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from opmetrics.metrics.arrays import Floats, as_finite, refuse_where
from opmetrics.metrics.bisection import lowest_float

ScoreType = Literal["probability", "logit", "score"]
Method = Literal["auto", "none", "platt", "beta", "isotonic", "temperature"]

LOWEST = float(np.finfo(np.float64).min)
"""The threshold that every score reaches."""

_CLIP = 1e-12  # how near 0 and 1 a probability may come before its logarithm is taken


def score_range(score_type: ScoreType) -> tuple[float, float]:
    """The lowest score that there can be, and the highest."""
    return (0.0, 1.0) if score_type == "probability" else (LOWEST, -LOWEST)


def as_scores(y_score: ArrayLike, score_type: ScoreType) -> Floats:
    """Scores as float64, refusing those that their type rules out."""
    score = as_finite(y_score, "y_score")
    if score_type == "probability":
        refuse_where((score < 0) | (score > 1), score, "y_score", "is not a probability")
    return score


def features(score: Floats, score_type: ScoreType, count: int) -> Floats:
    """What a sigmoid is fitted on: the log-odds, or (for beta) `ln p` and `-ln(1 - p)`."""
    if score_type == "probability":
        p = np.clip(score, _CLIP, 1 - _CLIP)
        return np.stack([logit(p)] if count == 1 else [np.log(p), -np.log1p(-p)])
    if count == 1:
        return np.stack([score])
    return np.stack([-np.logaddexp(0, -score), np.logaddexp(0, score)])


@dataclass(frozen=True)
class Sigmoid:
    """`expit(slopes . features + intercept)`: Platt and temperature have one slope, beta two."""

    slopes: tuple[float, ...]
    intercept: float

    def __post_init__(self) -> None:
        if len(self.slopes) not in (1, 2) or min(self.slopes) < 0:
            raise ValueError("a sigmoid has one or two slopes, and none is negative")


@dataclass(frozen=True)
class Knots:
    """An isotonic fit: linear between its knots and flat beyond them."""

    scores: tuple[float, ...]
    probabilities: tuple[float, ...]

    def __post_init__(self) -> None:
        rising = (np.diff(self.scores) > 0).all() and (np.diff(self.probabilities) >= 0).all()
        if not (rising and len(self.scores) == len(self.probabilities) > 0):
            raise ValueError("knots pair ascending scores with ascending probabilities")


@dataclass(frozen=True)
class Calibrator:
    """A non-decreasing map from raw score to probability. Get one from `fit_calibrator`.

    The probability is the mean of the sigmoid and the isotonic fit, or whichever of them is set.
    With neither, it is the score read as a probability or a logit. Its odds are then multiplied
    by `odds_factor`, which moves it to another base rate.
    """

    method: Method
    score_type: ScoreType
    sigmoid: Sigmoid | None = None
    knots: Knots | None = None
    odds_factor: float = 1.0

    def predict(self, y_score: ArrayLike) -> Floats:
        """Give the probability of the positive class for each score.

        Args:
            y_score: Raw scores, of the type that the calibrator was fitted on.

        Returns:
            Probabilities, in an array of the same shape.

        Raises:
            InputError: A score is not finite or, where scores are probabilities, is outside [0, 1].

        Example:
            >>> from opmetrics import fit_calibrator
            >>> calibrator = fit_calibrator([0, 0, 1, 1], [1, 2, 4, 5], method="isotonic")
            >>> calibrator.predict([0, 3, 9]).tolist()
            [0.0, 0.5, 1.0]
        """
        score = as_scores(y_score, self.score_type)
        return self._predict(score.ravel()).reshape(score.shape)

    def at_base_rate(self, base_rate: float, fitted_at: float) -> Self:
        """The calibrator for rows of which `base_rate`, not `fitted_at`, are positive."""
        factor = base_rate / (1 - base_rate) / (fitted_at / (1 - fitted_at))
        return replace(self, odds_factor=factor)

    def threshold_for(self, probability: float) -> float:
        """The lowest raw score that maps to at least `probability`; `inf` if there is none."""
        low, high = score_range(self.score_type)
        if self == Calibrator("none", "logit") and 0 < probability <= 1:
            return float(logit(probability))
        return float(lowest_float(lambda score: self._predict(score) >= probability, low, high)[0])

    def _predict(self, score: Floats) -> Floats:
        fits: list[Any] = []
        if self.sigmoid is not None:
            inputs = features(score, self.score_type, len(self.sigmoid.slopes))
            with np.errstate(over="ignore"):
                # Not a matrix product, whose rounding may depend on the number of rows.
                total = sum(s * x for s, x in zip(self.sigmoid.slopes, inputs, strict=True))
                fits.append(expit(total + self.sigmoid.intercept))
        if self.knots is not None:
            fits.append(np.interp(score, self.knots.scores, self.knots.probabilities))
        if not fits:
            fits.append(score if self.score_type == "probability" else expit(score))
        p: Floats = fits[0] if len(fits) == 1 else (fits[0] + fits[1]) / 2
        if self.odds_factor == 1:
            return p
        shifted = p * self.odds_factor
        return shifted / (shifted + (1 - p))
