"""Writes tests/fixtures/release-0.1. It is run only on a checkout of d6ce392, which is release 0.1.

On later code it would record that code's answers, and the tests would compare it with itself.
Copy tests/release into such a checkout, and run `python -m tests.release.write_fixtures` there.
"""

import getpass
import io
import json
import lzma
import os
import re
import socket
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from contextlib import chdir, closing
from pathlib import Path

import numpy as np
import pandas as pd

import opmetrics
from tests.release import store
from tests.release.answers import FIXTURES, pinned
from tests.release.cases import CASES, conduct, draws
from tests.release.tables import pumps

RELEASE = "d6ce392"
CHECKOUT = Path(opmetrics.__file__).parents[1]
USER = "release-fixture"

INSPECTION = """\
model: inspection
predictions: preds/v{version}.csv
costs: {false_positive: 1, false_negative: 4}
cost_unit: USD
volume: 10000 per week
threshold: {min_recall: 50%}
gate: {slices: [site]}
watch: {recent: "recent/v{version}.csv"}
"""
PUMPS = """\
model: pumps
kind: events
predictions: pumps/v{version}.csv
columns: {entity: pump, time: time}
costs: {false_positive: 1, false_negative: 12}
events: {persistence: 2/3, realert_after: 12h, min_lead: 1h}
"""
MODEL = '''\
"""A logistic regression that was fitted on simulated parts, kept as code and not as a pickle."""

import mlflow
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression


class Model(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input: pd.DataFrame, params=None):
        estimator = LogisticRegression()
        estimator.classes_ = np.array([0, 1])
        estimator.coef_, estimator.intercept_ = np.array({coef}), np.array({intercept})
        return estimator.predict_proba(model_input[{columns}].to_numpy())[:, 1]


mlflow.models.set_model(Model())
'''
SEPARATIONS = {"a": 1.0, "b": 1.3, "c": 1.1, "d": 1.5}
FEATURES = {1: ["a"], 2: ["a", "b"], 3: ["c"], 4: ["a", "b", "c", "d"]}


def write_answers():
    answers = {"draws": draws(), "results": {}, "conduct": {}}
    for name, case in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            result = case.evaluate(Path(folder))
        answers["results"][name] = pinned(result.to_dict())
        if result.kind != "regression":
            for model in filter(None, (result.challenger, result.champion)):
                assert 0.7 < model.metrics["auroc"] < 0.97, name
            answers["conduct"][name] = conduct(result.challenger.decision, case.fresh_rows())
    (FIXTURES / "answers.json.xz").write_bytes(lzma.compress(json.dumps(answers).encode()))


def features(seed, rows):
    rng = np.random.default_rng([7, seed])
    label = (rng.random(rows) < 0.15).astype(int)
    columns = {
        name: (rng.normal(size=rows) + d * label).round(3) for name, d in SEPARATIONS.items()
    }
    site = rng.choice(["east", "west"], rows)
    return pd.DataFrame({"id": np.arange(rows), "label": label, "site": site, **columns})


def register(folder, version):
    """Fit and register a version, and write its held-out and recent scores."""
    import mlflow
    from sklearn.linear_model import LogisticRegression

    columns, training = FEATURES[version], features(0, 3000)
    fitted = LogisticRegression().fit(training[columns], training["label"])
    numbers = {"coef": fitted.coef_.tolist(), "intercept": fitted.intercept_.tolist()}
    code = Path("model.py")
    code.write_text(MODEL.format(columns=columns, **numbers))
    with mlflow.start_run(run_name=f"training v{version}"):
        mlflow.pyfunc.log_model(
            name="model",
            python_model=str(code),
            signature=mlflow.models.infer_signature(training[columns]),
            pip_requirements=["scikit-learn"],
            registered_model_name="inspection",
        )
    code.unlink()
    for name, rows in (("preds", features(1, 3000)), ("recent", features(2, 600))):
        score = fitted.predict_proba(rows[columns])[:, 1].round(5)
        table = rows[["id", "label", "site"]].assign(score=score)
        table.to_csv(folder / name / f"v{version}.csv", index=False)


def fill_store(folder):
    """Run the release's commands, and return what it then reads from the store."""
    import mlflow

    for name in ("preds", "recent", "pumps"):
        (folder / name).mkdir()
    policy, events = folder / "inspection.yaml", folder / "pumps.yaml"
    policy.write_text(INSPECTION)
    events.write_text(PUMPS)
    features(3, 40).drop(columns="label").to_csv(folder / "live.csv", index=False)
    rows = pumps(2.2, 1, entities=30, hours=200)[["pump", "time", "label", "score"]]
    rows.to_csv(folder / "pumps" / "v1.csv", index=False)

    register(folder, 1)
    store.command("gate", policy, "--version", 1)
    with mlflow.start_run(run_name="serving"):
        uri = opmetrics.log_serving_model(policy)
    served = [store.served(uri, folder)]
    register(folder, 2)
    store.command("gate", policy, "--version", 2)
    served.append(store.served(uri, folder))
    store.price_miss(policy, 8)
    store.command("rethreshold", policy)
    served.append(store.served(uri, folder))
    register(folder, 3)
    store.command("gate", policy, "--version", 3, status=3)
    register(folder, 4)
    store.command("gate", events, "--version", 1)
    return {
        "serving_uri": uri,
        "served": served,
        "history": {path.stem: pinned(store.command("history", path)) for path in (policy, events)},
    }


def go_on(folder, uri):
    """What the release itself does next, once the store has been copied."""
    policy = folder / "inspection.yaml"
    found = {"watch": store.command("watch", policy)}
    store.price_miss(policy, store.DEARER_MISS)
    found["rethreshold"] = store.outcome(store.command("rethreshold", policy))
    found["gate"] = store.outcome(store.command("gate", policy, "--version", 4))
    return pinned(found | {"served": store.served(uri, folder)})


def copy_store(folder):
    """The store's files by name, with its database as SQL, and nothing that names this machine."""
    with closing(sqlite3.connect(folder / "mlflow.db")) as live:
        live.backup(database := sqlite3.connect(":memory:"))
    with closing(database):
        database.execute("UPDATE runs SET user_id = ?", [USER])
        for table, key, value in (
            ("tags", "key", "value"),
            ("logged_model_tags", "tag_key", "tag_value"),
        ):
            database.execute(f"UPDATE {table} SET {value} = ? WHERE {key} = 'mlflow.user'", [USER])
            database.execute(f"DELETE FROM {table} WHERE {key} LIKE 'mlflow.source.%'")
        files = {"mlflow.sql": "\n".join(database.iterdump()).encode()}
    for path in sorted(folder.rglob("*")):
        # Nothing reads the charts again, and they would be most of the archive.
        if path.is_file() and path.name != "mlflow.db" and path.suffix not in (".png", ".pyc"):
            files[path.relative_to(folder).as_posix()] = path.read_bytes()
    return {name: content.replace(bytes(folder), store.ROOT) for name, content in files.items()}


def require_anonymous(files):
    places = [f"{place}/" for place in (CHECKOUT, Path.home(), tempfile.gettempdir(), sys.prefix)]
    names = [
        rf"(?<![\w:-]){re.escape(name)}\b" for name in (getpass.getuser(), socket.gethostname())
    ]
    private = re.compile("|".join([*map(re.escape, places), *names]))
    for name, content in files.items():
        assert not (found := private.search(content.decode())), f"{name} has {found[0]}"


def write_store():
    with tempfile.TemporaryDirectory() as name, tempfile.TemporaryDirectory() as home:
        folder = Path(name).resolve()
        for key in [key for key in os.environ if key.startswith(("MLFLOW_", "PREFECT_"))]:
            del os.environ[key]
        os.environ.update(
            MLFLOW_TRACKING_URI=store.tracking_uri(folder), OPMETRICS_USER=USER, PREFECT_HOME=home
        )
        from opmetrics.cli.environment import quieten_libraries

        quieten_libraries()
        from prefect.testing.utilities import prefect_test_harness

        with chdir(folder), prefect_test_harness(server_startup_timeout=180):
            expected = fill_store(folder)
            files = copy_store(folder)
            expected["next"] = go_on(folder, expected["serving_uri"])
    files["expected.json"] = json.dumps(expected, indent=1).encode()
    require_anonymous(files)
    with tarfile.open(store.ARCHIVE, "w:xz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


if __name__ == "__main__":
    if subprocess.run(["git", "diff", "--quiet", RELEASE, "opmetrics"], cwd=CHECKOUT).returncode:
        sys.exit(
            f"opmetrics/ is not as it was at {RELEASE}. Run this on a checkout of that commit."
        )
    write_store()  # first, as it sets the environment before MLflow and Prefect are imported
    write_answers()
