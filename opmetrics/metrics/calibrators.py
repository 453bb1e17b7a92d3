"""Calibrators: maps from raw scores to probabilities, as plain data. `calibration` fits them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, logit

from opmetrics.metrics.arrays import Bools, Floats, as_finite, refuse_where

ScoreType = Literal["probability", "logit", "score"]
Method = Literal["auto", "none", "platt", "beta", "isotonic", "temperature"]

NEED_ODDS: tuple[Method, ...] = ("beta", "temperature", "none")
"""The methods that read a score as a probability or a logit."""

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
    """The inputs of a sigmoid: the log-odds, or for beta calibration `ln p` and `-ln(1 - p)`."""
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
        """This calibrator, with its odds shifted from the base rate `fitted_at` to `base_rate`."""
        factor = base_rate / (1 - base_rate) / (fitted_at / (1 - fitted_at))
        return replace(self, odds_factor=factor)

    def threshold_for(self, probability: float) -> float:
        """The lowest raw score that maps to at least `probability`; `inf` if there is none."""
        return float(self.thresholds_for(np.array([probability]))[0])

    def thresholds_for(self, probabilities: Floats) -> Floats:
        """`threshold_for` of several probabilities, in one search."""
        is_inner = ((probabilities > 0) & (probabilities <= 1)).all()
        if self == Calibrator("none", "logit") and is_inner:
            return np.asarray(logit(probabilities))
        low, high = (np.full(len(probabilities), end) for end in score_range(self.score_type))
        return lowest_float(lambda score: self._predict(score) >= probabilities, low, high)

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
    """Smaller probabilities are raised to this floor, so that a 0 does not rule out a class."""

    def logits(self, scores: Floats) -> Floats:
        return scores if self.score_type == "logit" else np.log(np.maximum(scores, self.floor))

    def predict(self, scores: Floats) -> Floats:
        if self.biases is not None or self.score_type == "logit":
            logits = self.slope * self.logits(scores)
            logits += np.array(self.biases or 0.0).reshape(-1, 1)
            scores = np.exp(logits - logits.max(axis=0))
        return np.asarray(scores / sum(scores))  # added in order, however many rows there are


def are_not_distributions(total: Floats, classes: int) -> Bools:
    """Whether each row's `total` probability is too far from 1 to come from rounding."""
    return np.abs(total - 1) > min(0.005 * classes, 0.05) + 1e-9


def lowest_float(holds: Callable[[Floats], Bools], low: ArrayLike, high: ArrayLike) -> Floats:
    """Find by bisection the lowest float from `low` to `high` that passes `holds`, or `inf`.

    If a float passes, every higher one up to `high` must pass too. The ends may be arrays.

    >>> lowest_float(lambda x: x >= [0.3, -1, 9], [0, 0, 0], [1, 1, 1]).tolist()
    [0.3, 0.0, inf]
    """
    low, high = np.array(low, np.float64, ndmin=1), np.array(high, np.float64, ndmin=1)
    below, above = _ordinals(low), _ordinals(high)
    while (is_open := above - 1 > below).any():
        middle = (below >> 1) + (above >> 1) + (below & above & 1)
        passes = holds(_floats(middle))
        below = np.where(is_open & ~passes, middle, below)
        above = np.where(is_open & passes, middle, above)
    return np.where(holds(low), low, np.where(holds(high), _floats(above), np.inf))


def _ordinals(values: Floats) -> NDArray[np.int64]:
    """The position of each float among all floats, so that neighbours differ by 1."""
    magnitudes = np.abs(values).view(np.int64)
    return np.where(values < 0, -magnitudes, magnitudes)


def _floats(ordinals: NDArray[np.int64]) -> Floats:
    return np.copysign(np.abs(ordinals).view(np.float64), ordinals)
