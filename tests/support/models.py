"""Simulated features, and models that are saved in MLflow's real flavours and made live."""

import inspect
import uuid
from functools import partial

import numpy as np
import pandas as pd
import pytest

from opmetrics import Policy
from tests.support.projects import project_on


def simulated_features(rows=1500):
    """Parts with two measurements, two categories whose levels are not sorted, and some gaps."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "gap mm": rng.normal(size=rows),
            "tilt": rng.normal(size=rows),
            "line": pd.Categorical(rng.choice(["west", "east", "north"], rows)),
            "tool": pd.Categorical(rng.choice([30, 10, 20], rows), categories=[30, 10, 20]),
        }
    )
    frame["line"] = frame["line"].cat.reorder_categories(["west", "north", "east"])
    risk = 2 * frame["gap mm"] + frame.tilt + 2 * (frame.line == "east") + 2 * (frame.tool == 20)
    label = (risk + rng.normal(size=rows) > 3).astype(int)
    frame.loc[3::50, "tilt"] = np.nan
    frame.loc[5::50, "line"] = np.nan
    return frame, label


def saved(model, path, example=None):
    """Save a model in its own flavour, with a signature if there is an example."""
    import mlflow

    library = type(model).__module__.partition(".")[0].replace("pyod", "sklearn")
    signature = False if example is None else mlflow.models.infer_signature(example)
    options = {"signature": signature, "pip_requirements": []}
    if library == "builtins":
        options["signature"] = signature or None
        return mlflow.pyfunc.save_model(path, python_model=model, **options)
    save = getattr(mlflow, library).save_model
    if "serialization_format" in inspect.signature(save).parameters:
        options["serialization_format"] = "cloudpickle"
    return save(model, str(path), **options)


def register(project, model, example=None):
    """Register a model as the next version. A `partial` is taken for what saves one to a path."""
    import mlflow

    path = project.folder / uuid.uuid4().hex
    model(str(path)) if isinstance(model, partial) else saved(model, path, example)
    return int(mlflow.register_model(path.as_uri(), project.model).version)


def scored(project, version):
    """The scores that the gate gives a version."""
    from opmetrics.registry.scoring import score_versions

    pulled = score_versions(Policy.model_validate(project.keys), {"model": version}, None)["model"]
    return pulled.raw_tables[0].frame["score"].to_numpy()


def adopt(project, version, threshold=None):
    """Make a version live with no flow. Its decision is derived as the gate derives it."""
    from opmetrics.operations import adopt

    project.client.set_registered_model_alias(project.model, "champion", str(version))
    return adopt.adopt(Policy.load(project.path), threshold)


@pytest.fixture
def flowless(tmp_path, monkeypatch, sqlite_mlflow):
    """A project with MLflow and no Prefect."""
    return project_on(sqlite_mlflow, tmp_path, monkeypatch)


@pytest.fixture(scope="session")
def live_inspection(tmp_path_factory):
    """A project in an MLflow of its own, in which a classifier is `inspection@champion`."""
    from sklearn.linear_model import LogisticRegression

    folder, rng = tmp_path_factory.mktemp("inspection"), np.random.default_rng(0)
    label = rng.random(2000) < 0.1
    features = pd.DataFrame({"gap": rng.normal(2 * label), "tilt": rng.normal(1 * label)})
    features.assign(label=label).to_csv(folder / "held-out.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        project = project_on(f"sqlite:///{folder}/mlflow.db", folder, patch)
        project.model = "inspection"
        project.set(model="inspection", predictions=None, features="held-out.csv")
        adopt(project, register(project, LogisticRegression().fit(features, label)))
    return project
