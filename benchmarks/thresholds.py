"""How good thresholds, budgets and the watch are: `uv run python -m benchmarks.thresholds`."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, Self
from zlib import crc32

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import make_scorer

import opmetrics
from benchmarks.measuring import print_machine, print_table
from opmetrics.metrics.arrays import Bools, Floats
from opmetrics.metrics.ranked import Ranked
from opmetrics.monitoring.base_rate import Recent, read_base_rate

RATE, SEPARATION = 0.02, 2.5
COSTS = opmetrics.Costs(false_positive=1, false_negative=20)
POLICY = {"costs": {"false_positive": 1, "false_negative": 20}}

SHAPES: dict[str, Callable[[Any], Any]] = {
    "calibrated": expit,
    "resampled": lambda odds: expit(odds - logit(RATE)),
    "overconfident": lambda odds: expit(2 * odds),
    "squashed": lambda odds: 0.5 + np.arctan(odds + 2) / np.pi,
}
"""What a model makes of the true log-odds."""

_Z = np.linspace(-6, 9, 15_001)


def seeded(*name: object) -> np.random.Generator:
    return np.random.default_rng(crc32(repr(name).encode()))


def scores(z: Any, shape: str) -> Floats:
    return np.asarray(SHAPES[shape](SEPARATION * z - SEPARATION**2 / 2 + logit(RATE)))


def twice(label: Bools, score: Floats, **columns: Any) -> pd.DataFrame:
    """The rows as calibration rows, with a copy of two as the test rows that a table needs."""
    table = pd.DataFrame({"label": label, "score": score, "split": "calibration", **columns})
    return pd.concat([table, table.drop_duplicates("label").assign(split="test")])


class Scores(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A fitted model whose one feature is its probability."""

    def fit(self, x: Any, y: Any) -> Self:
        self.classes_ = np.array([False, True])
        return self

    def predict_proba(self, x: Any) -> Any:
        return np.column_stack([1 - x[:, 0], x[:, 0]])

    def predict(self, x: Any) -> Any:
        return x[:, 0] >= 0.5


def _saving(y: Any, alarm: Any) -> float:
    return float(COSTS.miss * (y & alarm).sum() - COSTS.false_alarm * (~y & alarm).sum())


def _true_cost(alarms: Bools) -> float:
    """Of a rule, given as its alarms on the grid of z."""
    cut = _Z[alarms].min(initial=np.inf)
    return float(
        (1 - RATE) * ndtr(-cut) * COSTS.false_alarm + RATE * ndtr(cut - SEPARATION) * COSTS.miss
    )


def _peers_alarms(label: Bools, score: Floats, grid: Floats) -> dict[str, Bools]:
    from sklearn.frozen import FrozenEstimator  # these two need scikit-learn 1.6
    from sklearn.model_selection import TunedThresholdClassifierCV

    x, model = score[:, None], Scores().fit(None, None)
    tuned = TunedThresholdClassifierCV(
        model, scoring=make_scorer(_saving), cv="prefit", refit=False
    )
    alarms = {"tuned": tuned.fit(x, label).predict(grid[:, None])}
    for method in ("sigmoid", "isotonic"):
        calibrated = CalibratedClassifierCV(FrozenEstimator(model), method=method).fit(x, label)
        alarms[method] = calibrated.predict_proba(grid[:, None])[:, 1] >= COSTS.probability_cut
    return alarms


def excess_costs(
    shape: str, positives: int, trials: int, *, peers: bool = True
) -> dict[str, float]:
    """The mean true cost of each way to choose a threshold, beyond the best possible."""
    rng, grid, total = seeded(shape, positives), scores(_Z, shape), Counter[str]()
    best = _true_cost(scores(_Z, "calibrated") >= COSTS.probability_cut)
    for _ in range(trials):
        label = np.arange(round(positives / RATE)) < positives
        score = scores(rng.normal(SEPARATION * label), shape)
        result = opmetrics.evaluate(POLICY, twice(label, score), validate=False)
        alarms = {"opmetrics": result.challenger.decision.decide(grid)}
        alarms |= _peers_alarms(label, score, grid) if peers else {}
        total.update({name: _true_cost(rule) / best - 1 for name, rule in alarms.items()})
    return {name: excess / trials for name, excess in total.items()}


BUDGETS = ("rows", "a stated base rate", "50 entities")


def budget_breaches(world: str, confidence: float | None, trials: int) -> float:
    """How often fresh rows alarm more than a 2% budget, set on 10,000 rows."""
    rng, breaches = seeded(world, confidence), 0
    policy: dict[str, Any] = POLICY | {"calibration": "none", "score_type": "score"}
    policy["threshold"] = {"rule": "use_budget", "alert_budget": 0.02, "confidence": confidence}
    entity, shared = np.arange(10_000) % 50, 0.3 if world == "50 entities" else 0.0
    if shared:
        policy |= {"columns": {"entity": "entity"}, "leakage": {"allow_shared_entities": True}}
    if world == "a stated base rate":
        policy["base_rate"] = RATE
    for _ in range(trials):
        label = rng.random(10_000) < (0.2 if "base_rate" in policy else RATE)
        z = np.sqrt(shared) * rng.normal(size=50)[entity] + rng.normal(
            0, np.sqrt(1 - shared), 10_000
        )
        table = twice(label, z + SEPARATION * label, entity=entity)
        cut = opmetrics.evaluate(policy, table, validate=False).challenger.threshold
        cut = np.inf if cut is None else cut
        breaches += bool((1 - RATE) * ndtr(-cut) + RATE * ndtr(SEPARATION - cut) > 0.02)
    return breaches / trials


CHANGES = {
    "nothing changed": (1, 0.0),
    "the rate doubled": (2, 0.0),
    "the rate tripled": (3, 0.0),
    "the rate fell to a third": (1 / 3, 0.0),
    "all scores rose by 0.3 sd": (1, 0.3),
    "1% of negatives look positive": (1, np.nan),
}


def watch_findings(change: str, trials: int, *, labelled: bool) -> dict[str, float]:
    """The share of each finding, from 20,000 calibration rows and as many recent ones."""
    rng, (factor, shift), found = seeded(change, labelled), CHANGES[change], Counter[str]()
    for _ in range(trials):
        before, now = rng.random((2, 20_000)) < [[RATE], [RATE * factor]]
        looks = now | (rng.random(20_000) < 0.01) if np.isnan(shift) else now
        score = rng.normal(SEPARATION * looks + np.nan_to_num(shift))
        curve = opmetrics.Curve(now, score) if labelled else None
        recent = Recent(Ranked(np.sort(score)), curve, 20_000, 20_000 * labelled)
        calibration = opmetrics.Curve(before, rng.normal(SEPARATION * before))
        found[read_base_rate(calibration, recent, None).finding] += 1
    return {finding: found[finding] / trials for finding in ("moved", "drift")}


def _threshold_rows(trials: int) -> Iterator[list[str]]:
    for positives in (20, 100, 1000):
        found = pd.DataFrame([excess_costs(shape, positives, trials) for shape in SHAPES]) * 100
        yield [f"{positives:,}", *(f"{x.mean():.1f} ({x.max():.1f})" for _, x in found.items())]


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 400
    print_machine("scikit-learn")
    print_table(
        f"Excess cost, %: mean (worst) of {len(SHAPES)} score shapes, {count // 4} trials each",
        ["Positives", "opmetrics", "`TunedThresholdClassifierCV`", "Sigmoid", "Isotonic"],
        _threshold_rows(count // 4),
    )
    print_table(
        f"Budget exceeded on fresh rows, % of {count} trials",
        ["Calibration rows", "`confidence: 0.95`", "`confidence: null`"],
        (
            [w, *(f"{100 * budget_breaches(w, c, count):.1f}" for c in (0.95, None))]
            for w in BUDGETS
        ),
    )
    print_table(
        f"The watch's finding, % of {count} trials",
        ["Truth", "Labels: moved", "drift", "No labels: moved", "drift"],
        (
            [
                c,
                *(
                    f"{100 * x:.1f}"
                    for k in (True, False)
                    for x in watch_findings(c, count, labelled=k).values()
                ),
            ]
            for c in CHANGES
        ),
    )
