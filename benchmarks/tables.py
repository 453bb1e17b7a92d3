"""Simulated predictions of any size, with 1% positives."""

import numpy as np
import pandas as pd
from scipy.special import expit

COSTS = {"false_positive": 1, "false_negative": 50}
MODELS = {"challenger": 2.6, "champion": 2.5}
"""How far apart each model puts the classes."""


def predictions(rows: int, part: int = 0) -> dict[str, pd.DataFrame]:
    """Each model's table for one stretch of ids. The scores are overconfident."""
    rng = np.random.default_rng(part)
    label, shared = rng.random(rows) < 0.01, rng.normal(size=rows)
    columns = {"id": part * rows + np.arange(rows), "label": label.astype(np.int8)}
    return {
        name: pd.DataFrame(
            columns | {"score": expit(3 * (0.9 * shared + rng.normal(d * label, 0.436)) - 6)}
        )
        for name, d in MODELS.items()
    }


def streams(rows: int, entities: int) -> pd.DataFrame:
    """A row a minute from each entity, in the order of arrival, with events of 20 minutes."""
    rng, steps = np.random.default_rng(0), rows // entities
    label = np.repeat(rng.random((steps // 20, entities)) < 0.01, 20, axis=0).ravel()
    return pd.DataFrame(
        {
            "entity": np.tile(np.arange(entities), steps),
            "time": pd.date_range("2026-01-01", periods=steps, freq="min").repeat(entities),
            "label": label,
            "score": expit(3 * rng.normal(2.0 * label) - 6),
        }
    )
