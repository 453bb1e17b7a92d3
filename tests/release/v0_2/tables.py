"""Seeded simulated tables. The fixtures of release 0.2 depend on every cell, so never edit them.

As for release 0.1, tables of one shape share all but a model's own columns, and are rounded.
"""

import numpy as np
import pandas as pd

from tests.release.tables import parts, probabilities, pumps

CLASSES = ["ok", "scratch", "dent"]
SHARES = [0.8, 0.13, 0.07]
LEVELS = {"east": -1.2, "north": 0.0, "west": 1.5}


def shifted(score, shift):
    return probabilities(np.log(score / (1 - score)) + shift)


def sites(separation, model, *, rows=4000):
    """Parts whose sites' cameras read higher or lower. `pier` has too few rows for a threshold."""
    table = parts(separation, model, rows=rows)
    level = table["site"].map(LEVELS)
    return table.assign(
        site=table["site"].where(table["id"] % 200 != 7, "pier"),
        line=table["site"].map({"east": 7, "north": 8, "west": 9}),
        score=shifted(table["score"], level),
        logit=(table["logit"] + level).round(4),
        points=(table["points"] + 40 * level).round(2),
    )


def fleet(separation, model, *, entities=24, hours=300):
    """Pumps, each of which reads higher or lower by its site, and a little by itself."""
    table = pumps(separation, model, entities=entities, hours=hours)
    level = table["site"].map(LEVELS) + (table["id"] // hours % 3 - 1) / 2
    return table.assign(score=shifted(table["score"], level))


def grades(separation, model, *, rows=3000):
    """Parts of three classes, with a probability and a logit for each, all a little too bold."""
    shared, own = np.random.default_rng(8), np.random.default_rng([9, model])
    truth = np.searchsorted(np.cumsum(SHARES), shared.random(rows))
    signal = own.normal(size=(rows, 3)) + separation * np.eye(3)[truth]
    logit = 1.2 * separation * signal + np.log(SHARES)
    chance = np.exp(logit) / np.exp(logit).sum(axis=1, keepdims=True)
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "label": np.array(CLASSES)[truth],
            "site": shared.choice(["east", "north", "west"], rows),
            "device": [f"D{number:03}" for number in shared.integers(0, 120, rows)],
            "weight": shared.uniform(0.5, 2, rows).round(2),
            **{f"p_{name}": chance[:, n].round(6) for n, name in enumerate(CLASSES)},
            **{f"z_{name}": logit[:, n].round(4) for n, name in enumerate(CLASSES)},
            "score": (1 - chance[:, 0]).round(6),
        }
    )


def spells(separation, model, *, rows=4000):
    """Parts in time order, on which a model reads too high or too low for 100 rows at a time."""
    table = parts(separation, model, rows=rows)
    drift = np.random.default_rng([10, model]).normal(0, 2, rows // 100).repeat(100)
    return table.assign(score=shifted(table["score"], drift))


def uniform(rows, seed):
    return np.random.default_rng([11, seed]).random(rows)
