"""Writes tests/fixtures/release-0.2. It is run only on a checkout of 48251b7, which is release 0.2.

On later code it would record that code's answers, and the tests would compare it with itself.
Copy tests/release into such a checkout, and run `python -m tests.release.v0_2.write_fixtures`.
It alone imports inner modules, within its functions, so it still imports once they have moved.
"""

import io
import json
import lzma
import os
import subprocess
import sys
import tarfile
import tempfile
from contextlib import chdir, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd

import opmetrics
from tests.release.store import ROOT, command, tracking_uri
from tests.release.tables import logits, probabilities
from tests.release.v0_2 import store
from tests.release.v0_2.answers import FIXTURES, pinned
from tests.release.v0_2.cases import CASES, FEATURES, REQUESTS, conduct, draws, request
from tests.release.v0_2.tables import CLASSES, LEVELS, SHARES
from tests.release.write_fixtures import CHECKOUT, USER, copy_store, require_anonymous

RELEASE = "48251b7"

POLICIES = {
    "sites": """\
model: sites
predictions: sites/v{version}.csv
columns: {time: at}
costs: {false_positive: 1, false_negative: 4}
cost_unit: USD
volume: 10000 per week
threshold: {by: site}
watch: {recent: "sites/recent-v{version}.csv"}
""",
    "grades": """\
model: grades
kind: actions
features: grades/held-out.csv
columns:
  time: at
  scores: {ok: p_ok, scratch: p_scratch, dent: p_dent}
costs:
  pass: {ok: 0, scratch: 30, dent: 200}
  review: 8
  scrap: {ok: 40, scratch: 25, dent: 0}
capacity: {review: 20%}
watch: {recent: grades/recent.csv}
""",
    "claims": """\
model: claims
predictions: claims/v{version}.csv
labels: claims/labels.csv
costs: {false_positive: 1, false_negative: 4}
gate: {when_unproven: ship}
safeguards: {strict: true, accept: [too_good]}
watch: {recent: claims/recent.csv}
""",
    "life": """\
model: life
kind: regression
predictions: life/batches/{batch}/v{version}.csv
costs: {under: 2 per unit, over: 5 per unit}
""",
}
MODEL = '''\
"""A linear model of simulated parts, kept as code and not as a pickle."""

import mlflow
import numpy as np
import pandas as pd


class Model(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input: pd.DataFrame, params=None):
        odds = np.exp(model_input[{columns}].to_numpy() @ np.array({slopes}) + {intercepts})
        chances = (odds / odds.sum(axis=1, keepdims=True)).round(6)
        return {answer}


mlflow.models.set_model(Model())
'''
SEPARATIONS = {"a": 1.1, "b": 1.5, "c": 0.9, "d": 1.6}
SITE_INPUTS = {1: "a", 2: "ab", 3: "c", 4: "abcd"}
GRADE_INPUTS = {1: "ab", 2: "abcd", 3: "cd"}


def write_answers():
    answers = {"draws": draws(), "results": {}, "conduct": {}, "requests": {}}
    for name, case in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            result = case.evaluate(Path(folder))
        answers["results"][name] = pinned(result.to_dict())
        if name in FEATURES and result.kind != "regression":
            answers["conduct"][name] = conduct(result.challenger.decision, case.fresh_rows())
    # The release hashes a probability that it derives from the logits, with the processor's `exp`.
    for table in answers["results"]["actions-logits"]["data"]["tables"].values():
        del table["sha256"]
    for name, (case, options) in REQUESTS.items():
        answers["requests"][name] = request(case, **options).to_dict("list")
    (FIXTURES / "answers.json.xz").write_bytes(lzma.compress(json.dumps(answers).encode()))


def in_month(month):
    """Dates the records of a block, so that production's rows can lie between them."""
    from opmetrics.registry.records import recorded_at

    return recorded_at(datetime(2025, month, 1, tzinfo=UTC))


def dated(rows, month):
    times = pd.date_range(f"2025-{month:02}-02", periods=len(rows), freq="20min")
    return rows.assign(id=rows["id"] + 10_000 * month, at=times)


def site_parts(month, rows):
    rng = np.random.default_rng([12, month])
    label, site = (rng.random(rows) < 0.15).astype(int), rng.choice(list(LEVELS), rows)
    level = pd.Series(site).map(LEVELS) / 2
    inputs = {k: (rng.normal(level + d * label)).round(2) for k, d in SEPARATIONS.items()}
    return dated(pd.DataFrame({"id": range(rows), "label": label, "site": site, **inputs}), month)


def graded_parts(month, rows):
    """`a` and `c` show scratches, and `b` and `d` dents."""
    rng = np.random.default_rng([13, month])
    label = rng.choice(CLASSES, rows, p=SHARES)
    shown = dict(zip("abcd", ["scratch", "dent"] * 2, strict=True))
    inputs = {k: rng.normal(1.3 * d * (label == shown[k])).round(2) for k, d in SEPARATIONS.items()}
    return dated(pd.DataFrame({"id": range(rows), "label": label, **inputs}), month)


def log_model(rows, inputs, name=None):
    """Fit and log a model, and register it if it has a name. Returns its URI."""
    import mlflow
    from sklearn.linear_model import LogisticRegression

    columns = list(inputs)
    fitted = LogisticRegression().fit(rows[columns], rows["label"])
    slopes, intercepts = fitted.coef_.round(3), fitted.intercept_.round(3)
    answer = f"pd.DataFrame(chances, columns={fitted.classes_.tolist()})"
    if len(fitted.classes_) == 2:
        slopes, intercepts = np.vstack([0 * slopes, slopes]), np.append(0, intercepts)
        answer = "chances[:, 1]"
    numbers = {"slopes": slopes.T.tolist(), "intercepts": intercepts.tolist()}
    code = Path("model.py")
    code.write_text(MODEL.format(columns=columns, answer=answer, **numbers))
    with mlflow.start_run(run_name="training"):
        logged = mlflow.pyfunc.log_model(
            name="model",
            python_model=str(code),
            signature=mlflow.models.infer_signature(rows[columns]),
            pip_requirements=["numpy", "pandas"],
            registered_model_name=name,
        )
    code.unlink()
    return logged.model_uri


def scheduled(name, model, **parameters):
    """The result of a flow that is run as its deployment runs it."""
    from opmetrics import flows

    try:
        return getattr(flows, name)(f"{model}.yaml", **parameters)
    except flows.RefusalError as refusal:
        return refusal.result


def fill_sites(expected):
    import mlflow

    def site_model(version, name="sites"):
        uri = log_model(site_parts(12, 2000), SITE_INPUTS[version], name)
        model = mlflow.pyfunc.load_model(uri)

        def scored(rows):
            score = model.predict(rows[list(SITE_INPUTS[version])]).round(4)
            return rows[["id", "at", "site", "label"]].assign(score=score)

        held_out = site_parts(1, 2000).assign(at=lambda rows: rows["at"] - pd.Timedelta(days=31))
        scored(held_out.assign(id=range(2000))).to_csv(f"sites/v{version}.csv", index=False)
        if months := {1: [1], 2: [2, 3, 5, 6], 3: [4]}.get(version):
            recent = pd.concat([scored(site_parts(month, 300)) for month in months])
            recent["label"] = recent["label"].where(recent["at"] < "2025-06").astype("Int64")
            recent.to_csv(f"sites/recent-v{version}.csv", index=False)
        return uri

    def change(month, *arguments):
        with in_month(month):
            command(arguments[0], "sites.yaml", *arguments[1:])
        expected["predictions"]["sites"].append(store.live_predictions("sites"))

    live = site_parts(7, 40).drop(columns="label")
    live.assign(site=["new", *live["site"][1:]]).to_csv("sites/live.csv", index=False)
    site_model(1)
    change(1, "adopt", "--threshold", 0.3, "--version", 1)
    site_model(2)
    change(2, "gate", "--version", 2)
    store.edit("sites", "costs", false_negative=8)
    change(3, "rethreshold")
    site_model(3)
    command("gate", "sites.yaml", "--version", 3, status=3)
    change(4, "gate", "--version", 3, "--override", "The old camera is being repaired.")
    change(5, "rollback", "--reason", "Too many misses.")
    expected["unregistered"] = site_model(4, name=None)


def fill_grades(expected):
    import mlflow

    def change(month, *arguments):
        with in_month(month):
            command(arguments[0], "grades.yaml", *arguments[1:])
        expected["predictions"]["grades"].append(store.live_predictions("grades"))

    training = graded_parts(12, 2000)
    graded_parts(1, 2000).to_csv("grades/held-out.csv", index=False)
    graded_parts(7, 40).drop(columns="label").to_csv("grades/live.csv", index=False)
    recent = []
    for version in (1, 2):
        model = mlflow.pyfunc.load_model(log_model(training, GRADE_INPUTS[version], "grades"))
        change(version + 1, "gate", "--version", version)
        rows = graded_parts(version + 1, 400)
        scores = model.predict(rows[list(GRADE_INPUTS[version])]).add_prefix("p_")
        recent.append(rows[["id", "at", "label"]].join(scores))
    # In the last month, the scores belong to other parts.
    recent.append(dated(recent[-1].assign(label=recent[-1]["label"].to_numpy()[::-1]), 4))
    pd.concat(recent).to_csv("grades/recent.csv", index=False)
    log_model(training, GRADE_INPUTS[3], "grades")
    assert scheduled("gate", "grades").verdict == "block"


def fill_claims():
    rng = np.random.default_rng(14)
    label = np.append(rng.random(2500) < 0.1, rng.random(1500) < 0.25)
    rows, is_recent = pd.DataFrame({"id": range(4000)}), np.arange(4000) >= 2500
    rows.assign(label=label.astype(int))[rng.random(4000) < 0.9].to_csv(
        "claims/labels.csv", index=False
    )
    for version, separation in ((1, 1.8), (2, 2.0)):
        scored = rows.assign(score=probabilities(logits(rng, label, separation, 0.1)))
        scored[~is_recent].to_csv(f"claims/v{version}.csv", index=False)
        result = command("gate", "claims.yaml", "--version", version)
    assert result["basis"] == "estimate"
    known = pd.read_csv("claims/labels.csv")["id"]
    scored[is_recent & scored["id"].isin(known)].to_csv("claims/recent.csv", index=False)
    assert command("watch", "claims.yaml")["result"]["action"] == "rethresholded"
    store.edit("claims", "costs", false_negative=24)
    proposal = scheduled("rethreshold", "claims", scheduled=True)
    assert [finding.code for finding in proposal.findings] == ["large_change"]


def fill_life():
    for batch, folder, errors in ((1, "batches/1", (6, 6)), (2, "later", (6, 4))):
        rng = np.random.default_rng([15, batch])
        truth = rng.uniform(40, 160, 400).round(1)
        rows = pd.DataFrame({"id": np.arange(400) + 1000 * batch, "label": truth})
        Path("life", folder).mkdir(parents=True)
        for version, error in enumerate(errors, 1):
            scored = rows.assign(score=rng.normal(truth, error).round(2))
            scored.to_csv(f"life/{folder}/v{version}.csv", index=False)
    command("gate", "life.yaml", "--version", 1)
    command("gate", "life.yaml", "--version", 2, status=4)


def fill_store():
    """Run the release's commands, and return what it then reads from the store."""
    import mlflow

    for model, policy in POLICIES.items():
        Path(model).mkdir()
        Path(f"{model}.yaml").write_text(policy)
    expected = {"predictions": {model: [] for model in store.SERVED}}
    fill_sites(expected)
    fill_grades(expected)
    fill_claims()
    fill_life()
    with mlflow.start_run(run_name="serving"):
        uris = {m: opmetrics.log_serving_model(f"{m}.yaml", name=m) for m in store.SERVED}
    return expected | {
        "serving": uris,
        "actuals": {m: pinned(command("actuals", f"{m}.yaml")) for m in store.SERVED},
        "watch": {m: pinned(command("watch", f"{m}.yaml")) for m in store.MODELS},
        "history": {m: pinned(command("history", f"{m}.yaml")) for m in store.MODELS},
    }


def anonymize_copies(folder):
    """Take the folder's name out of the records that tags hold compressed."""
    from mlflow import MlflowClient
    from opmetrics.registry.storage.tags import RUN_PLACE, Copy, version_places

    def rewrite(tags, delete, write, *owner):
        for place in (RUN_PLACE, *version_places("champion")):
            if copy := Copy.read(tags, place):
                text = copy.text().replace(str(folder), ROOT.decode())
                check_anonymous({copy.record_id: text.encode()})
                for key in copy.tags(place):
                    delete(*owner, key)
                for key, value in Copy.of(copy.record_id, text).tags(place).items():
                    write(*owner, key, value)

    client = MlflowClient()
    for run in client.search_runs([each.experiment_id for each in client.search_experiments()]):
        rewrite(run.data.tags, client.delete_tag, client.set_tag, run.info.run_id)
    for each in client.search_model_versions():
        changes = client.delete_model_version_tag, client.set_model_version_tag
        rewrite(each.tags, *changes, each.name, each.version)


def check_anonymous(files):
    """A record has a key `root`, which is also the name of an account."""
    require_anonymous({name: each.replace(b'"root":', b"") for name, each in files.items()})


def pack(files, expected):
    files = files | {"expected.json": json.dumps(expected, indent=1).encode()}
    check_anonymous(files)
    with tarfile.open(store.ARCHIVE, "w:xz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


@contextmanager
def new_store(user):
    with tempfile.TemporaryDirectory() as name, chdir(name):
        folder = Path(name).resolve()
        os.environ.update(MLFLOW_TRACKING_URI=tracking_uri(folder), OPMETRICS_USER=user)
        yield folder


def write_store():
    for key in [key for key in os.environ if key.startswith(("MLFLOW_", "PREFECT_"))]:
        del os.environ[key]
    with tempfile.TemporaryDirectory() as home:
        os.environ["PREFECT_HOME"] = home
        from opmetrics.cli.environment import quieten_libraries

        quieten_libraries()
        from prefect.testing.utilities import prefect_test_harness

        with prefect_test_harness(server_startup_timeout=180):
            with new_store(USER) as folder:
                expected = fill_store()
                anonymize_copies(folder)
                files = copy_store(folder)
            # Nothing reads the reports again, and they would be most of the archive.
            files = {name: each for name, each in files.items() if not name.endswith(".html")}
            pack(files, expected)
            expected["sequels"] = {}
            for sequel in store.SEQUELS:
                with new_store(store.LATER_USER) as folder:
                    store.unpack(folder)
                    found = store.without_runs(sequel(expected))
                    expected["sequels"][sequel.__name__] = pinned(found)
            pack(files, expected)


if __name__ == "__main__":
    if subprocess.run(["git", "diff", "--quiet", RELEASE, "opmetrics"], cwd=CHECKOUT).returncode:
        sys.exit(
            f"opmetrics/ is not as it was at {RELEASE}. Run this on a checkout of that commit."
        )
    write_store()  # first, as it sets the environment before MLflow and Prefect are imported
    write_answers()
