"""An export serves what was live, where opmetrics and MLflow's registry are absent."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import opmetrics
from opmetrics import InputError, export_model, load_decision, load_model, log_serving_model
from tests.support.data import fleet, simulated
from tests.support.flavours import REGRESSION, THREE, X, Y, actions
from tests.support.models import adopt, register
from tests.support.servers import answers, free_port, missing, running

pytestmark = [pytest.mark.server, pytest.mark.filterwarnings("ignore::UserWarning")]

EVENTS = {"kind": "events", "columns": {"entity": "e", "time": "t"}}
EVENTS |= {"events": {"persistence": "2/3"}}
ROWS = simulated(2).assign(
    price=lambda rows: 2.0 + rows.id % 20,
    site=lambda rows: np.where(rows.id % 4 < 2, "east", "west"),
    second=simulated(3).score,
)
GRADES = pd.DataFrame(
    LogisticRegression().fit(X, THREE).predict_proba(X), columns=["p_crack", "p_dent", "p_ok"]
).assign(label=THREE)
RULES = {
    "a threshold": ({}, ROWS, ["score"]),
    "costs for each row": (
        {"costs": {"false_positive": 1, "false_negative": "price"}},
        ROWS,
        ["score", "price"],
    ),
    "segments": ({"threshold": {"by": "site"}}, ROWS, ["score", "site"]),
    "a cascade": (
        {"columns": {"second_score": "second"}, "cascade": {"escalation_cost": 0.01}},
        ROWS,
        ["score", "second"],
    ),
    "persistence": (EVENTS, fleet(3, entities=20, hours=200), ["score", "e", "t"]),
    "actions": (actions("crack", "dent", "ok"), GRADES, ["p_crack", "p_dent", "p_ok"]),
    "a regression": (REGRESSION, ROWS.assign(label=ROWS.price), ["score"]),
}


def live_classifier(project, **keys):
    X.assign(label=Y).to_parquet("features.parquet")
    project.set(predictions=None, features="features.parquet", calibration="auto", **keys)
    adopt(project, register(project, model := LogisticRegression().fit(X, Y)))
    return model


def loaded(folder):
    return mlflow.pyfunc.load_model(str(folder))


@pytest.mark.parametrize("name", RULES)
def test_a_stand_in_exports_its_decision_under_every_rule(flowless, name):
    keys, rows, inputs = RULES[name]
    flowless.set(**{"calibration": "auto"} | keys)
    flowless.write(1, rows)
    decision = opmetrics.adopt(flowless.path, version=1).decision
    served, rows = loaded(export_model(flowless.uri, "export")), rows.sample(frac=1, random_state=0)

    assert served.metadata.get_input_schema().input_names() == inputs
    answer = served.predict(rows)
    assert list(answer) == served.metadata.get_output_schema().input_names()
    if name == "a regression":
        assert answer["score"].tolist() == rows["score"].tolist()
    else:
        decided = answer["action" if name == "actions" else "alarm"]
        assert decided.nunique() > 1 and decided.tolist() == decision.decide(rows).tolist()
    assert ("applyInPandas" in Path("export/README.md").read_text()) == (name == "persistence")


def test_each_export_keeps_its_own_record_and_its_own_code(flowless):
    model = live_classifier(flowless)
    export_model(flowless.uri, "before")
    threshold = load_decision(flowless.uri).threshold
    flowless.adopt(0.9)
    export_model(flowless.uri, "after")
    shutil.move("before", "moved")

    scores = model.predict_proba(X)[:, 1]
    before, after = loaded("moved"), loaded("after")
    assert before.predict(X)["alarm"].tolist() == (scores >= threshold).tolist()
    assert after.predict(X)["alarm"].tolist() == (scores >= 0.9).tolist()
    assert after.metadata.metadata["record"] == flowless.history()[-1].id
    packages = {type(each.get_raw_model()).__module__.split(".")[0] for each in (before, after)}
    assert len(packages - {"opmetrics"}) == 2 and sys.modules["opmetrics"] is opmetrics


def test_bad_input_leaves_nothing_half_written(flowless):
    with pytest.raises(InputError, match="Promote a version first"):
        export_model(flowless.uri, "export")
    live_classifier(flowless)
    for taken in (flowless.folder, flowless.path):
        with pytest.raises(InputError, match="is not an empty folder"):
            export_model(flowless.uri, taken)
    with pytest.raises(InputError, match="cannot write the export"):
        export_model(flowless.uri, flowless.path / "export")
    flowless.switch_by_hand()
    with pytest.raises(InputError, match="has no decision on record"):
        export_model(flowless.uri, "export")
    source = flowless.client.get_model_version(flowless.model, "1").source
    shutil.rmtree(source.removeprefix("file://"))
    with pytest.raises(InputError, match="are gone"):
        export_model(f"models:/{flowless.model}/1", "export")
    assert not Path("export").exists()


def test_an_export_is_served_over_http_with_only_its_own_requirements(flowless, tmp_path_factory):
    uv, away = os.getenv("UV") or shutil.which("uv") or missing("uv"), tmp_path_factory.mktemp("x")
    live_classifier(flowless)
    subprocess.run(
        [sys.executable, "-m", "opmetrics", "export", flowless.uri, "export"], check=True
    )
    expected = load_model(flowless.uri).predict(X.head(20))
    shutil.move("export", away / "model")

    subprocess.run([uv, "venv", "-q", "--python", sys.executable], cwd=away, check=True)
    install = [uv, "pip", "install", "-q", "--python", ".venv", "-r", "model/requirements.txt"]
    subprocess.run(install, cwd=away, check=True)
    installed = {path.name for path in away.glob(".venv/lib/*/site-packages/*")}
    assert "sklearn" in installed
    assert not installed & {"opmetrics", "prefect", "great_expectations"}

    port, programs = free_port(), away / ".venv" / "bin"
    url = f"http://127.0.0.1:{port}"
    env = {"PATH": f"{programs}:{os.environ['PATH']}", "PYTHONPATH": ""}
    env["MLFLOW_TRACKING_URI"] = f"http://127.0.0.1:{free_port()}"  # where nothing listens
    serve = [programs / "mlflow", "models", "serve", "-m", "model", "--env-manager", "local"]
    with running(
        [*serve, "-p", port], away / "log", env=env, cwd=away, ready=lambda: answers(f"{url}/ping")
    ):
        rows = X.head(20)[X.columns[::-1]].to_dict("records")
        answer = httpx.post(f"{url}/invocations", json={"dataframe_records": rows}, timeout=60)
        refusal = httpx.post(f"{url}/invocations", json={"dataframe_records": [{"gap": 1}]})
    pd.testing.assert_frame_equal(pd.DataFrame(answer.json()["predictions"]), expected)
    assert refusal.status_code == 400 and "tilt" in refusal.text


def test_serving_imports_no_policy_table_or_report(flowless):
    live_classifier(flowless)
    script = f"""
import sys, opmetrics, opmetrics.registry.pyfunc
opmetrics.load_model({flowless.uri!r}).predict({{"gap": 1, "tilt": 0, "heat": 0}})
print(*sys.modules)
"""
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    unused = (
        r"prefect|great_expectations|opmetrics\.(policy|tables|kinds|verdict|report|operations)"
    )
    assert [name for name in modules if re.match(unused, name)] == []


@pytest.mark.stack
def test_spark_serves_an_export_and_the_alias(flowless, request):
    from pyspark.sql.functions import struct

    live_classifier(flowless)
    expected = load_model(flowless.uri).predict(X)
    export, pointer = export_model(flowless.uri, "export"), log_serving_model(flowless.path)
    mlflow.end_run()
    flowless.set(alias="events", **EVENTS, predictions="v{version}.parquet", features=None)
    flowless.set(model=f"{flowless.model}-pumps")
    flowless.write(1, series := fleet(3, entities=20, hours=200))
    decision = opmetrics.adopt(flowless.path, version=1).decision
    whole_series = str(export_model(f"models:/{flowless.model}-pumps@events", "pumps").absolute())

    spark = request.getfixturevalue("spark")  # only now, so that its workers know where MLflow is
    parts = spark.createDataFrame(X[X.columns[::-1]])
    for uri, columns in ((export, []), (export, [struct("*")]), (pointer, [struct("*")])):
        udf = mlflow.pyfunc.spark_udf(spark, str(uri))
        found = parts.select(udf(*columns).alias("answer")).select("answer.*").toPandas()
        pd.testing.assert_frame_equal(found, expected[list(found)])
        assert {"score", "alarm", "version"} <= set(found)

    def decide(rows):
        answer = mlflow.pyfunc.load_model(whole_series).predict(rows)
        return rows[["row"]].assign(alarm=answer["alarm"].to_numpy())

    rows = spark.createDataFrame(series.assign(row=range(len(series))).sample(frac=1))
    found = rows.groupBy("e").applyInPandas(decide, "row long, alarm boolean").toPandas()
    assert found.sort_values("row")["alarm"].tolist() == decision.decide(series).tolist()
