"""Write the simulated tables that the manual's examples read: `python docs/simulate.py FOLDER`.

In each folder of predictions, v6 is the champion and v7 the challenger.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, logit, softmax


def _scores(label: NDArray[np.bool_], separation: float, seed: int) -> NDArray[np.float64]:
    """Calibrated probabilities from a sensor on which the classes are `separation` apart."""
    reading = np.random.default_rng(seed).normal(separation * label)
    return np.asarray(expit(separation * reading - separation**2 / 2 + logit(label.mean())))


def parts(version: int) -> pd.DataFrame:
    """An inspection line on which 3% of the parts are defective."""
    rng, rows = np.random.default_rng(0), 20_000
    label = rng.random(rows) < 0.03
    shift = rng.choice(["day", "evening", "night"], rows)
    score = _scores(label, {6: 2.2, 7: 2.8}[version], seed=version)
    return pd.DataFrame({"id": range(rows), "shift": shift, "label": label * 1, "score": score})


def stages(version: int) -> pd.DataFrame:
    """The same line with a second, sharper check. v7 is the more accurate, and the slower."""
    frame = parts(version)
    median = {6: 40, 7: 120}[version]
    return frame.assign(
        xray=_scores(frame["label"].to_numpy() == 1, 4.5, seed=1),
        ms=np.random.default_rng(2).lognormal(np.log(median), 0.4, len(frame)),
    )


def pumps(version: int) -> pd.DataFrame:
    """Hourly readings of 120 pumps, with 12-hour faults. v7 ranks better, but has brief spikes."""
    rng, count, hours = np.random.default_rng(0), 120, 480
    faulty = (rng.random((count, hours // 24, 1)) < 0.1) & (np.arange(24) >= 12)
    label = faulty.ravel()
    noise = np.random.default_rng(version)
    separation, spikes = {6: (2.4, 0.0), 7: (3.2, 0.02)}[version]
    reading = noise.normal(separation * label) + 8 * (noise.random(len(label)) < spikes)
    return pd.DataFrame(
        {
            "pump": np.repeat([f"P{n:03}" for n in range(count)], hours),
            "time": np.tile(pd.date_range("2026-01-01", periods=hours, freq="h"), count),
            "label": label * 1,
            "score": expit(reading - 3),
        }
    )


def life(version: int) -> pd.DataFrame:
    """Days of life left in a tool. v7 has the smaller errors, but errs on the hopeful side."""
    truth = np.random.default_rng(0).uniform(0, 120, 4_000)
    bias, spread = {6: (-3, 7), 7: (3, 5.5)}[version]
    error = np.random.default_rng(version).normal(bias, spread, len(truth)) * (0.6 + truth / 150)
    return pd.DataFrame({"id": range(len(truth)), "days_left": truth, "predicted": truth + error})


def grades(version: int) -> pd.DataFrame:
    """Parts that are sound, scratched or dented. v7 is better on scratches, and worse on dents."""
    rng, shares = np.random.default_rng(0), np.array([0.9, 0.07, 0.03])
    label = rng.choice(3, 20_000, p=shares)
    apart = np.array([0, *{6: (2.4, 3.6), 7: (3.2, 2.2)}[version]])
    reading = np.random.default_rng(version).normal(apart * (label[:, None] == np.arange(3)))
    scores = softmax(1.5 * (apart * reading - apart**2 / 2 + np.log(shares)), axis=1)
    frame = pd.DataFrame(scores, columns=["p_ok", "p_scratch", "p_dent"])
    return frame.assign(id=range(len(label)), label=np.array(["ok", "scratch", "dent"])[label])


def sites(version: int) -> pd.DataFrame:
    """The parts of five sites, whose cameras read higher or lower than each other."""
    frame, separation = parts(version), {6: 2.2, 7: 2.8}[version]
    site = np.random.default_rng(3).integers(0, 5, len(frame))
    score = expit(logit(frame["score"]) + separation * np.array([-2, -0.5, 0, 0.5, 2])[site])
    return frame.assign(site=np.array(["Ayr", "Bern", "Cork", "Dijon", "Essen"])[site], score=score)


def visits() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Monthly checks of 300 turbines, by day of service, and the day on which some failed."""
    rng, count = np.random.default_rng(0), 300
    fails = rng.integers(200, 1500, count)
    turbine, day = np.repeat(np.arange(count), 34), np.tile(np.arange(34) * 30, count)
    wear = np.exp(-(fails[turbine] - day).clip(min=0) / 90)
    rows = pd.DataFrame({"turbine": turbine, "day": day, "score": expit(rng.normal(5 * wear) - 3)})
    repair = rng.lognormal(9, 0.5, count).round()
    failures = pd.DataFrame({"turbine": range(count), "failed": fails, "repair": repair})
    return rows[day < fails[turbine]], failures[fails < 1020]


def features(seed: int) -> pd.DataFrame:
    """Two measurements of each part, for a model to be trained on or to score."""
    rng = np.random.default_rng(seed)
    label = rng.random(5_000) < 0.05
    gap, tilt = rng.normal(2.0 * label), rng.normal(1.0 * label)
    return pd.DataFrame({"id": range(len(label)), "gap": gap, "tilt": tilt, "label": label * 1})


def write(folder: Path) -> None:
    makers = {"preds": parts, "stages": stages, "pumps": pumps, "life": life}
    for name, make in (makers | {"grades": grades, "sites": sites}).items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for version in (6, 7):
            make(version).to_csv(folder / name / f"v{version}.csv", index=False)
    (folder / "turbines").mkdir(exist_ok=True)
    for name, table in zip(("checks", "failures"), visits(), strict=True):
        table.to_csv(folder / "turbines" / f"{name}.csv", index=False)
    (folder / "features").mkdir(exist_ok=True)
    for seed, name in enumerate(("train", "held-out")):
        features(seed).to_csv(folder / "features" / f"{name}.csv", index=False)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    write(Path(sys.argv[1]))
