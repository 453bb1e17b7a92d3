"""Speed beside the peers: `uv run --group benchmarks python -m benchmarks.speed [ROWS]`."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import rapidstats.metrics
import scors
from sklearn import metrics
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

import opmetrics
from benchmarks.measuring import Finished, best_time, print_machine, print_table, run_opmetrics
from benchmarks.tables import COSTS, grades, predictions, sites, streams
from opmetrics.verdict.safeguards import review

Array = Any
CUT = opmetrics.Costs(**COSTS).probability_cut


def our_curve(y: Array, s: Array, w: Array) -> tuple[float, ...]:
    curve = opmetrics.Curve(y, s, sample_weight=w)
    return curve.auroc, curve.average_precision, curve.cheapest_threshold(opmetrics.Costs(**COSTS))


def sklearn_curve(y: Array, s: Array, w: Array) -> tuple[float, ...]:
    _, fp, fn, _, thresholds = metrics.confusion_matrix_at_thresholds(y, s, sample_weight=w)
    return (
        metrics.roc_auc_score(y, s, sample_weight=w),
        metrics.average_precision_score(y, s, sample_weight=w),
        thresholds[np.argmin(fp * COSTS["false_positive"] + fn * COSTS["false_negative"])],
    )


# These two are spared the threshold, for which neither has a function.
def rapidstats_curve(y: Array, s: Array, w: Array) -> tuple[float, ...]:
    return rapidstats.metrics.roc_auc(y, s, w), rapidstats.metrics.average_precision(y, s, w)


def scors_curve(y: Array, s: Array, w: Array) -> tuple[float, ...]:
    return scors.roc_auc(y, s, weights=w), scors.average_precision(y, s, weights=w)


def curves(rows: int) -> Iterator[list[str]]:
    rng = np.random.default_rng(0)
    for name, rate, weighted in (
        ("1% positive", 0.01, 0),
        ("balanced", 0.5, 0),
        ("weighted", 0.01, 1),
    ):
        y = rng.random(rows) < rate
        data = y, rng.normal(2.0 * y), rng.uniform(0.5, 2, rows) if weighted else None
        ours, answers = best_time(partial(our_curve, *data), 7)
        cells = [name, f"{ours:.3f} s"]
        for peer, repeats in ((sklearn_curve, 1), (rapidstats_curve, 2), (scors_curve, 2)):
            seconds, theirs = best_time(partial(peer, *data), repeats)
            np.testing.assert_allclose(theirs, answers[: len(theirs)], rtol=1e-9)
            cells.append(f"{seconds:.2f} s ({seconds / ours:.1f}x)")
        sort = best_time(partial(np.sort, data[1]), 7)[0]
        yield [*cells, f"{sort:.3f} s ({sort / ours:.2f}x)"]


def plain_script(challenger: pd.DataFrame, champion: pd.DataFrame) -> dict[str, dict[str, float]]:
    """What `evaluate` does, less the bounds and the report, in pandas and scikit-learn."""
    both = challenger.merge(champion, on="id", suffixes=("", "_champion"), validate="one_to_one")
    assert len(both) == len(challenger) == len(champion) and both.notna().all(axis=None)
    assert both.label.equals(both.label_champion) and both.split.equals(both.split_champion)
    fit, test = both[both.split == "calibration"], both[both.split == "test"]

    def beta_terms(score: Array) -> Array:
        p = np.clip(score, 1e-12, 1 - 1e-12)
        return np.column_stack([np.log(p), -np.log1p(-p)])

    found = {}
    for name, column in (("challenger", "score"), ("champion", "score_champion")):
        beta = LogisticRegression(C=1e12).fit(beta_terms(fit[column]), fit.label)
        isotonic = IsotonicRegression(out_of_bounds="clip").fit(fit[column], fit.label)
        p = (
            beta.predict_proba(beta_terms(test[column]))[:, 1] + isotonic.predict(test[column])
        ) / 2
        _, fp, fn, tp = metrics.confusion_matrix(test.label, p >= CUT).ravel()
        found[name] = {
            "cost_total": fp * COSTS["false_positive"] + fn * COSTS["false_negative"],
            "f1": 2 * tp / (2 * tp + fp + fn),
            "auroc": metrics.roc_auc_score(test.label, test[column]),
            "average_precision": metrics.average_precision_score(test.label, test[column]),
            "brier": metrics.brier_score_loss(test.label, p),
        }
    return found


def with_split(rows: int) -> list[pd.DataFrame]:
    split = pd.Series(["calibration", "test"]).take(np.arange(rows) % 2).reset_index(drop=True)
    return [table.assign(split=split) for table in predictions(rows).values()]


def evaluation(*tables: pd.DataFrame, validate: bool = False) -> Callable[[], opmetrics.Result]:
    return partial(opmetrics.evaluate, {"costs": COSTS}, *tables, validate=validate)


def evaluations(rows: int) -> Iterator[list[str]]:
    tables = with_split(rows)
    named = [table.assign(id="part-" + table.id.astype("str")) for table in tables]
    shuffled = [
        table.sample(frac=1, random_state=seed, ignore_index=True)
        for seed, table in enumerate(named)
    ]
    for name, pair in (("integer ids, in order", tables), ("text ids, shuffled", shuffled)):
        ours, result = best_time(evaluation(*pair, validate=True), 3)
        plain, expected = best_time(partial(plain_script, *pair), 1)
        for model, values in expected.items():
            found = [getattr(result, model).metrics[key] for key in values]
            np.testing.assert_allclose(found, list(values.values()), rtol=0.01)
            np.testing.assert_allclose(found[2:4], list(values.values())[2:4], rtol=1e-9)
        unchecked = best_time(evaluation(*pair), 3)[0]
        others = (f"{seconds:.1f} s ({seconds / ours:.2f}x)" for seconds in (plain, unchecked))
        yield [name, f"{ours:.1f} s", *others]


def decisions(rows: int) -> Iterator[list[str]]:
    """Two models under each kind of decision, in memory and then as the whole command."""
    binary = None
    for name, make in (
        ("One threshold", lambda: ({"costs": COSTS}, [*predictions(rows).values()])),
        ("4 classes and 4 actions", partial(grades, rows)),
        ("1,000 segments", partial(sites, rows, 1000)),
    ):
        policy, tables = make()
        seconds = best_time(partial(opmetrics.evaluate, policy, *tables, validate=False), 2)[0]
        whole = whole_command(policy, tables)
        binary = binary or (seconds, whole.seconds)
        yield [
            name,
            f"{seconds:.1f} s ({seconds / binary[0]:.1f}x)",
            f"{whole.seconds:.1f} s ({whole.seconds / binary[1]:.1f}x)",
            f"{whole.peak_gb:.2f} GB",
        ]


def whole_command(policy: dict[str, Any], tables: list[pd.DataFrame]) -> Finished:
    with tempfile.TemporaryDirectory() as folder:
        keys, ours, theirs = (Path(folder, n) for n in ("policy.yaml", "a.parquet", "b.parquet"))
        keys.write_text(json.dumps(policy))
        for table, path in zip(tables, (ours, theirs), strict=True):
            table.to_parquet(path)
        return run_opmetrics("evaluate", keys, ours, "--champion", theirs)


def others(rows: int) -> Iterator[list[str]]:
    tables = with_split(rows)
    small, large = (best_time(evaluation(*pair), 3)[0] for pair in (with_split(rows // 10), tables))
    yield [
        "`evaluate` on ten times the rows",
        f"{small:.2f} s to {large:.2f} s ({large / small:.1f}x)",
    ]

    extra = np.median([_safeguards_share(tables) for _ in range(9)])
    yield ["The safeguards' part in that", f"{extra:.0%} more than without them"]

    starts = (
        [Path(sys.executable).with_name("opmetrics"), "--help"],
        [sys.executable, "-c", "import prefect"],
    )
    helped, imported = (best_time(partial(subprocess.check_output, c), 5)[0] for c in starts)
    yield [
        "`opmetrics --help`",
        f"{helped:.2f} s; `import prefect` {imported:.2f} s ({helped / imported:.2f}x)",
    ]

    yield from (_small_gate(), _one_row_at_a_time())

    table, policy_keys = (
        streams(rows, 1000),
        {"costs": COSTS, "columns": {"entity": "entity", "time": "time"}},
    )
    plain, events = (
        best_time(
            partial(opmetrics.evaluate, policy_keys | {"kind": kind}, table, validate=False), 2
        )[0]
        for kind in ("classification", "events")
    )
    yield [
        "Events on 1,000 entities",
        f"{events:.1f} s; as classification {plain:.2f} s ({events / plain:.1f}x)",
    ]


def _safeguards_share(tables: list[pd.DataFrame]) -> float:
    """Timed back to back, since a machine's speed drifts by as much as the difference."""
    guarded = best_time(evaluation(*tables), 1)[0]
    with mock.patch.object(review, "review_tables", return_value=[]):
        return guarded / best_time(evaluation(*tables), 1)[0] - 1


def _one_row_at_a_time() -> list[str]:
    table, times = streams(20_000, 10), pd.date_range("2026-03-01", periods=5000, freq="min")
    policy = {"kind": "events", "costs": COSTS, "columns": {"entity": "entity", "time": "time"}}
    decision = opmetrics.evaluate(policy, table, validate=False).challenger.decision
    texts = list(times.strftime("%Y-%m-%d %H:%M"))

    def feed() -> None:
        stream = decision.stream()
        for text in texts:
            stream.update(0.5, entity="a", time=text)

    ours, parsing = (
        best_time(work, 3)[0] / len(texts) * 1e6
        for work in (feed, lambda: list(map(pd.Timestamp, texts)))
    )
    found = f"{ours:.0f} µs; `pd.Timestamp(text)` {parsing:.1f} µs ({ours / parsing:.0f}x)"
    return ["`stream.update` with a text time", found]


def _small_gate() -> list[str]:
    """Each starts an embedded server on a database that is already migrated."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        keys = {"model": "m", "costs": COSTS, "predictions": "v{version}.parquet"}
        (folder / "policy.yaml").write_text(json.dumps(keys))
        for version, table in zip((2, 1), predictions(40_000).values(), strict=True):
            table.to_parquet(folder / f"v{version}.parquet")
        homes = {"PREFECT_HOME": name, "MLFLOW_TRACKING_URI": f"sqlite:///{name}/mlflow.db"}
        environment = {k: v for k, v in os.environ.items() if k != "PREFECT_API_URL"} | homes
        run = partial(subprocess.run, cwd=folder, env=environment, capture_output=True, text=True)
        gate = [Path(sys.executable).with_name("opmetrics"), "gate", "policy.yaml", "--version"]
        run([*gate, "1"], check=True)
        ours, judged = best_time(partial(run, [*gate, "2", "--dry-run"]), 3)
        assert "v2" in judged.stdout, judged.stderr
        empty_flow = "from prefect import flow; flow(lambda: None, name='empty')()"
        empty = best_time(partial(run, [sys.executable, "-c", empty_flow], check=True), 3)[0]
    found = f"{ours:.1f} s; an empty flow {empty:.1f} s ({ours / empty:.2f}x)"
    return ["A small `opmetrics gate` on an embedded server", found]


if __name__ == "__main__":
    count = int(float(sys.argv[1])) if sys.argv[1:] else 10_000_000
    print_machine("scikit-learn", "rapidstats", "scors")
    peers = ["scikit-learn", "rapidstats", "scors", "`np.sort`"]
    print_table(f"Curve, {count:,} rows", ["Rows", "opmetrics", *peers], curves(count))
    header = ["Tables", "opmetrics", "Plain script", "`validate=False`"]
    print_table("evaluate", header, evaluations(count))
    header = ["Decision", "`validate=False`", "The whole command", "Its peak memory"]
    print_table("Decisions", header, decisions(count))
    print_table("Others", ["What", "Measured"], others(count))
