"""Public prediction tables, where a copy is at hand, and simulated ones."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax

ROOT = Path(__file__).parents[2]
COSTS = {"false_positive": 1, "false_negative": 4}


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.getenv("OPMETRICS_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public prediction tables are absent; set OPMETRICS_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def scania(real_data):
    return pd.read_parquet(real_data / "scania_aps" / "predictions.parquet")


def simulated(separation, rows=6000, rate=0.1, noise_seed=0):
    """Calibrated scores. Tables of one size and rate share ids and labels."""
    label = np.random.default_rng(1).random(rows) < rate
    z = np.random.default_rng([2, noise_seed]).normal(size=rows) + separation * label
    score = expit(separation * z - separation**2 / 2 + np.log(rate / (1 - rate)))
    ids = np.arange(rows)
    split = np.where(ids % 2, "test", "calibration")
    return pd.DataFrame({"id": ids, "label": label.astype(int), "score": score, "split": split})


def table(scores, labels, **columns):
    return pd.DataFrame({"score": scores, "label": labels, **columns})


def fixed(threshold, **keys):
    """A policy that fits nothing."""
    return {"costs": COSTS, "calibration": "none", "threshold": {"value": threshold}} | keys


def fleet(separation, entities=60, hours=1000, spikes=0.0):
    """Hourly streams with 10-hour events. Those of one shape share their events."""
    rng = np.random.default_rng(1)
    begins = (rng.random((entities, hours // 20)) < 0.08)[:, :, None]
    label = (begins & (np.arange(20) < 10)).ravel()
    z = rng.normal(size=len(label)) + separation * label + 9 * (rng.random(len(label)) < spikes)
    entity = np.repeat(np.arange(entities), hours)
    time = np.tile(pd.date_range("2026-01-01", periods=hours, freq="h"), entities)
    split = np.where(entity % 2, "test", "calibration")
    return pd.DataFrame({"e": entity, "t": time, "label": label, "score": expit(z), "split": split})


def nab_policy(real_data, score="score"):
    return {
        "kind": "events",
        "costs": {"false_positive": 1, "false_negative": 9},
        "calibration": "none",
        "columns": {"entity": "stream", "time": "timestamp", "score": score},
        "events": {
            "table": str(real_data / "nab" / "events.csv"),
            "columns": {"at": "anomaly_time"},
        },
    }


def cmapss_policy(real_data, score="score"):
    window = {"start": "window_start", "end": "failure_cycle"}
    return {
        "kind": "events",
        "costs": {"false_positive": 1, "false_negative": 9},
        "calibration": "none",
        "columns": {"entity": "unit", "time": "cycle", "score": score},
        "events": {"table": str(real_data / "cmapss_fd001" / "events.csv"), "columns": window},
    }


GRADES = ("ok", "scratch", "dent")
GRADE_COLUMNS = [f"p_{name}" for name in GRADES]
GRADING = {
    "kind": "actions",
    "columns": {"scores": dict(zip(GRADES, GRADE_COLUMNS, strict=True))},
    "costs": {
        "pass": {"ok": 0, "scratch": 40, "dent": 300},
        "review": 6,
        "scrap": {"ok": 30, "scratch": 30, "dent": 1},
    },
    "calibration": "none",
}


def graded(separation, rows=6000, noise_seed=0):
    """Calibrated probabilities of three classes. Tables of one size share ids and labels."""
    shares = np.array([0.85, 0.1, 0.05])
    label = np.random.default_rng(1).choice(3, rows, p=shares)
    z = np.random.default_rng([2, noise_seed]).normal(separation * np.eye(3)[label])
    scores = pd.DataFrame(softmax(separation * z + np.log(shares), axis=1), columns=GRADE_COLUMNS)
    split = np.where(scores.index % 2, "test", "calibration")
    return scores.assign(id=scores.index, label=np.array(GRADES)[label], split=split)


def on_sites(rows, offsets):
    """The rows, spread over sites that each add their offset to the logit of a score."""
    site = np.random.default_rng(3).integers(0, len(offsets), len(rows))
    score = expit(logit(rows.score) + np.array(offsets)[site])
    return rows.assign(site=[f"s{each}" for each in site], score=score)
