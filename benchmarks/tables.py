"""Simulated predictions of any size, with 1% positives."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit, softmax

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


def grades(rows: int) -> tuple[dict[str, Any], list[pd.DataFrame]]:
    """A policy with four actions, and two models' overconfident probabilities of four classes."""
    rng, names, shares = np.random.default_rng(0), [*"abcd"], np.array([0.94, 0.03, 0.02, 0.01])
    label = rng.choice(4, rows, p=shares)
    tables = [
        pd.DataFrame(
            softmax(1.5 * (d * rng.normal(d * np.eye(4)[label]) + np.log(shares)), axis=1),
            columns=names,
        ).assign(id=np.arange(rows), label=pd.Categorical.from_codes(label, pd.Index(names)))
        for d in MODELS.values()
    ]
    prices = [[0, 20, 50, 200], [4, 4, 4, 4], [9, 2, 9, 60], [30, 30, 10, 0]]
    costs = pd.DataFrame(prices, ["pass", "review", "rework", "scrap"], names).to_dict("index")
    return {"kind": "actions", "columns": {"scores": {n: n for n in names}}, "costs": costs}, tables


def sites(rows: int, count: int) -> tuple[dict[str, Any], list[pd.DataFrame]]:
    """A policy with a threshold for each site, and the predictions as those sites read them."""
    rng = np.random.default_rng(1)
    site = rng.integers(0, count, rows)
    offset = rng.normal(0, 2, count)[site]
    names = pd.Categorical.from_codes(site, pd.Index([f"site-{each}" for each in range(count)]))
    tables = [
        table.assign(site=names, score=expit(logit(table.score) + offset))
        for table in predictions(rows).values()
    ]
    return {"costs": COSTS, "threshold": {"by": "site"}}, tables
