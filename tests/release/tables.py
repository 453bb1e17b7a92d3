"""Seeded simulated tables. The fixtures of release 0.1 depend on every cell, so never edit them.

Tables of one shape share all but a model's own columns, whose noise is drawn afresh for each
`model`. Numbers are rounded, so that a table's hash does not depend on the processor's `exp`.
"""

import numpy as np
import pandas as pd

RATE = 0.15
PERIOD = 25


def logits(rng, label, separation, rate):
    """The true log-odds of a signal that is `separation` deviations higher on the positives."""
    signal = rng.normal(size=len(label)) + separation * label
    return separation * signal - separation**2 / 2 + np.log(rate / (1 - rate))


def probabilities(logit):
    return np.clip(1 / (1 + np.exp(-logit)), 1e-5, 1 - 1e-5).round(5)


def parts(separation, model, *, rows=4000, ms=20):
    """Inspected parts. `score` is calibrated, and `bold` is the same signal, overconfident."""
    shared, own = np.random.default_rng(1), np.random.default_rng([2, model])
    label = shared.random(rows) < RATE
    logit = logits(own, label, separation, RATE)
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "label": label.astype(int),
            "state": np.where(label, "faulty", "sound"),
            "site": shared.choice(["east", "north", "west"], rows),
            "device": [f"D{number:03}" for number in shared.integers(0, 160, rows)],
            "time": pd.date_range("2026-01-01", periods=rows, freq="30min", unit="s"),
            "weight": shared.uniform(0.5, 2, rows).round(2),
            "price": shared.uniform(3, 15, rows).round(2),
            "handling": shared.uniform(0.5, 1.5, rows).round(2),
            "half": shared.choice(["calibration", "test"], rows),
            "score": probabilities(logit),
            "bold": probabilities(1.3 * logit + 0.8),
            "logit": logit.round(4),
            "points": (500 + 40 * logit).round(2),
            "second": probabilities(logits(own, label, 2.4, RATE)),
            "ms": own.lognormal(np.log(ms), 0.4, rows).round(2),
        }
    )


def pumps(separation, model, *, entities=40, hours=400):
    """Hourly rows of each pump, with faults that last from five to nine rows."""
    shared, own = np.random.default_rng(3), np.random.default_rng([4, model])
    shape = (entities, hours // PERIOD, 1)
    strikes = shared.random(shape) < 0.3
    begins, lasts = shared.integers(2, 12, shape), shared.integers(5, 10, shape)
    hour = np.arange(PERIOD)
    label = (strikes & (hour >= begins) & (hour < begins + lasts)).ravel()
    times = pd.date_range("2026-01-01", periods=hours, freq="h", unit="s")
    return pd.DataFrame(
        {
            "id": np.arange(len(label)),
            "pump": np.repeat([f"P{number:03}" for number in range(entities)], hours),
            "site": np.repeat(shared.choice(["east", "west"], entities), hours),
            "time": np.tile(times, entities),
            "cycle": np.tile(np.arange(hours), entities),
            "label": label.astype(int),
            "score": probabilities(logits(own, label, separation, 0.08)),
            "second": probabilities(logits(own, label, 2.4, 0.08)),
        }
    )


def faults(rows):
    """The runs of positive labels in `pumps`, as a table of events."""
    run = (rows["label"].diff() == 1).cumsum()[rows["label"] == 1]
    found = rows[rows["label"] == 1].groupby(run)
    events = found.agg(pump=("pump", "first"), opened=("time", "min"), closed=("time", "max"))
    return events.assign(failed=events["closed"] - pd.Timedelta(hours=1)).reset_index(drop=True)


def tools(error, model, *, rows=3000, bias=0.0):
    """Predictions of a tool's days of life."""
    shared, own = np.random.default_rng(5), np.random.default_rng([6, model])
    label = shared.uniform(40, 160, rows).round(1)
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "label": label,
            "site": shared.choice(["east", "north", "west"], rows),
            "device": [f"D{number:03}" for number in shared.integers(0, 80, rows)],
            "load": shared.uniform(0, 100, rows).round(1),
            "weight": shared.uniform(0.5, 2, rows).round(2),
            "price": shared.uniform(3, 15, rows).round(2),
            "allowed": shared.uniform(6, 12, rows).round(1),
            "score": (label + own.normal(bias, error, rows)).round(3),
            "ms": own.lognormal(3, 0.4, rows).round(2),
        }
    )
