from pathlib import Path

import mlflow
import mlflow.sklearn
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from opmetrics import log_serving_model


def test_the_pyfunc_decides_what_the_report_counted_and_follows_a_rethreshold(project):
    rng = np.random.default_rng(0)
    label = np.where(rng.random(4000) < 0.1, "fault", "ok")
    rows = pd.DataFrame(
        {"x": rng.normal(2.0 * (label == "fault")), "label": label, "id": range(4000)}
    )
    model = LogisticRegression().fit(rows[["x"]], label)
    options = {"serialization_format": "cloudpickle", "pip_requirements": []}
    with mlflow.start_run():
        mlflow.sklearn.log_model(
            model, name="model", registered_model_name=project.model, **options
        )
        project.set(positive_label="fault")
        uri = log_serving_model(project.path)
    rows["score"] = model.predict_proba(rows[["x"]])[:, 0]
    first = project.promote(1, rows)
    loaded = mlflow.pyfunc.load_model(uri)
    project.price_miss(39)
    second = project.rethreshold()

    for served, result in ((loaded, first), (mlflow.pyfunc.load_model(uri), second)):
        answer = served.predict(rows[["id", "x"]])
        assert answer.alarm.equals(rows.score >= result.challenger.threshold)
        assert (answer.alarm & (label == "ok")).sum() == result.challenger.metrics["fp"]
        assert set(answer.version) == {1}
    stored = [path.name for path in Path(mlflow.artifacts.download_artifacts(uri)).rglob("*")]
    assert "serving.json" in stored and not any(name.endswith(".pkl") for name in stored)
