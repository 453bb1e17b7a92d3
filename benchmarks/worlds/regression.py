"""Regressions, whose errors are priced by a band or by their size."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.optimize import brentq
from scipy.signal import lfilter
from scipy.special import ndtr

from benchmarks.worlds.sample import CHALLENGERS, Sample, correlated_noise


def _band_cost(bias: float, spread: float) -> float:
    return float(ndtr((-1 - bias) / spread) + 10 * ndtr((bias - 1) / spread))


def regression(
    rng: np.random.Generator, positives: int, challenger: str, *, autocorrelation: float = 0
) -> Sample:
    """Normal errors against a band of 1; too high costs 10 and too low 1.

    `positives` is how many predictions of the champion are expected outside the band. With an
    `autocorrelation`, the rows are half an hour apart and each model's errors follow an AR(1).
    """
    bias, spread = -0.3, 0.5
    target = CHALLENGERS[challenger] * _band_cost(bias, spread)
    if challenger == "riskier":
        new = brentq(lambda b: _band_cost(b, 0.45) - target, -0.2, 1), 0.45
    else:
        new = bias, brentq(lambda s: _band_cost(bias, s) - target, 0.1, 2)
    size = round(positives / float(ndtr((-1 - bias) / spread) + ndtr((bias - 1) / spread)))
    truth, z = rng.normal(0, 5, size), correlated_noise(rng, size)
    if autocorrelation:
        shocks = np.column_stack([z[:, 0], z[:, 1:] * np.sqrt(1 - autocorrelation**2)])
        z = lfilter([1], [1, -autocorrelation], shocks)
    errors = new[0] + new[1] * z[0], bias + spread * z[1]
    ours, theirs = (pd.DataFrame({"label": truth, "score": truth + error}) for error in errors)
    policy: dict[str, Any] = {
        "kind": "regression",
        "tolerance": 1,
        "costs": {"under": 1, "over": 10},
    }
    if autocorrelation:
        time = pd.date_range("2026-01-01", periods=size, freq="30min")
        ours, theirs = ours.assign(time=time), theirs.assign(time=time)
        policy["columns"] = {"time": "time"}
    first, second = ((1.0 * (error < -1) + 10 * (error > 1)) / size for error in errors)
    return Sample(policy, ours, theirs, (first, second))


def _unit_cost(bias: float, spread: float, degrees: float) -> float:
    """The mean cost of errors from Student's t, at 1 for each unit too low and 10 too high."""
    edge = -bias / spread
    tail = (degrees + edge**2) / (degrees - 1) * stats.t.pdf(edge, degrees)
    too_high = spread * tail + bias * stats.t.sf(edge, degrees)
    return float(11 * too_high - bias)


def per_unit(
    rng: np.random.Generator,
    positives: int,
    challenger: str,
    *,
    degrees: float = 1000,
    blunders: float = 0,
) -> Sample:
    """Errors from Student's t, priced by their size. Each model has outliers of its own.

    `positives` is how many predictions of the champion are expected to be too high. With a share
    of `blunders`, a worse challenger is 20% cheaper on all other rows, and loses it all on those.
    """
    bias = -float(stats.t.ppf(10 / 11, degrees))  # the best one
    usual, factor = _unit_cost(bias, 1, degrees), CHALLENGERS[challenger]
    ordinary = 0.8 if blunders and factor > 1 else factor
    new = ordinary * bias, ordinary
    if challenger == "riskier" and not blunders:
        new = brentq(lambda b: _unit_cost(b, 0.9, degrees) - factor * usual, 0.9 * bias, 9), 0.9
    size = 11 * positives
    noise = correlated_noise(rng, size) / np.sqrt(rng.chisquare(degrees, (2, size)) / degrees)
    errors = np.array([new[0] + new[1] * noise[0], bias + noise[1]])
    if ordinary < factor:
        blunder = (factor - ordinary * (1 - blunders)) * usual / blunders / 10
        errors[0, rng.random(size) < blunders] = blunder
    truth = rng.normal(0, 20, size)
    ours, theirs = (pd.DataFrame({"label": truth, "score": truth + error}) for error in errors)
    policy = {"kind": "regression", "costs": {"under": "1 per unit", "over": "10 per unit"}}
    first, second = np.maximum(-errors, 10 * errors) / size
    return Sample(policy, ours, theirs, (first, second))
