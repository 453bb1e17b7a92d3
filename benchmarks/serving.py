"""What serving adds to one row: `uv run python -m benchmarks.serving`."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import opmetrics
from benchmarks.measuring import best_time, print_machine, print_table
from benchmarks.tables import COSTS

CALLS, ROUNDS = 100, 15


def milliseconds(*calls: Callable[[], object]) -> list[float]:
    """Each call's best time. They take turns, since a machine's speed drifts."""

    def repeated(call: Callable[[], object]) -> None:
        for _ in range(CALLS):
            call()

    rounds = [[best_time(partial(repeated, c), 1)[0] for c in calls] for _ in range(ROUNDS)]
    return [1000 * min(each) / CALLS for each in zip(*rounds, strict=True)]


def one_row() -> Iterator[list[str]]:
    import mlflow

    client = mlflow.MlflowClient()
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(20_000, 20))).add_prefix("feature_")
    label = (rows.iloc[:, :5].sum(axis=1) + rng.normal(size=len(rows)) > 4).astype(int)
    rows.assign(label=label)[10_000:].to_parquet("features.parquet")
    models: list[tuple[Any, Any]] = [
        (LogisticRegression(), mlflow.sklearn),
        (HistGradientBoostingClassifier(), mlflow.sklearn),
        (lightgbm.LGBMClassifier(verbose=-1, n_jobs=1), mlflow.lightgbm),
    ]
    for model, flavour in models:
        name, row = type(model).__name__, rows.tail(1)
        model.fit(rows[:10_000], label[:10_000])
        flavour.save_model(model, name, pip_requirements=[], serialization_format="cloudpickle")
        client.create_registered_model(name)
        client.create_model_version(name, Path(name).absolute().as_uri())
        opmetrics.gate(
            {"model": name, "features": "features.parquet", "costs": COSTS}, 1, first=True
        )
        live = opmetrics.load_model(uri := f"models:/{name}@champion")
        export = mlflow.pyfunc.load_model(str(opmetrics.export_model(uri, f"{name}-export")))
        assert live.predict(row)["score"].item() == model.predict_proba(row)[0, 1]
        predicts = (model.predict_proba, live.predict, export.predict)
        bare, *ours = milliseconds(*(partial(each, row) for each in predicts))
        yield [name, f"{bare:.2f} ms", *(f"{each:.2f} ms ({each / bare:.2f}x)" for each in ours)]


if __name__ == "__main__":
    print_machine("scikit-learn", "lightgbm", "mlflow")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{folder}/mlflow.db"
        header = ["Model", "Its `predict_proba`", "`load_model`", "The export, through MLflow"]
        print_table("One row of 20 features", header, one_row())
