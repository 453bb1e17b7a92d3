"""The working folder, and the servers, that the examples of the flows and tasks run in."""

import runpy

import pytest

from tests.support.data import ROOT

WITH_MLFLOW = (
    *(f"opmetrics.operations.{name}." for name in ("actuals", "adopt", "gate", "proposals")),
    *(f"opmetrics.operations.{name}." for name in ("approval", "rethreshold", "rollback", "watch")),
    "opmetrics.operations.loading.score_features",
    "opmetrics.registry.history.",
)
WITH_SERVERS = ("opmetrics.flows.",)
IN_A_FOLDER = ("opmetrics.operations.", *WITH_MLFLOW, *WITH_SERVERS)
WITH_A_LIVE_MODEL = (
    *(f"opmetrics.registry.{module}." for module in ("live_model", "pyfunc", "decisions")),
    *("opmetrics.operations.export.", "opmetrics.serving.decider."),
)
POLICY = """\
model: {model}
predictions: preds/v{{version}}.csv
costs: {{false_positive: 50, false_negative: 450}}
"""


def _is_example_of(item, prefixes):
    return isinstance(item, pytest.DoctestItem) and item.name.startswith(prefixes)


def pytest_itemcollected(item):
    if _is_example_of(item, WITH_SERVERS + WITH_MLFLOW):
        item.add_marker(pytest.mark.server)


@pytest.fixture(autouse=True)
def example_folder(request):
    """Run an example beside `policy.yaml`, `preds/v6.csv` and `preds/v7.csv`."""
    if not _is_example_of(request.node, IN_A_FOLDER):
        return
    folder, model = request.getfixturevalue("tmp_path"), "inspection"
    request.getfixturevalue("monkeypatch").chdir(folder)
    if _is_example_of(request.node, WITH_SERVERS):
        model = request.getfixturevalue("project").model  # a new name, as the tests share MLflow
    if _is_example_of(request.node, WITH_MLFLOW):
        model = request.getfixturevalue("flowless").model
    (folder / "policy.yaml").write_text(POLICY.format(model=model))
    (folder / "preds").mkdir()
    parts = runpy.run_path(str(ROOT / "docs/simulate.py"))["parts"]
    for version in (6, 7):
        parts(version).to_csv(folder / f"preds/v{version}.csv", index=False)


@pytest.fixture(autouse=True)
def example_model(request):
    """Run an example of serving beside `policy.yaml`, with `inspection@champion` live."""
    if not _is_example_of(request.node, WITH_A_LIVE_MODEL):
        yield
        return
    import mlflow

    folder = request.getfixturevalue("live_inspection").folder
    patch = request.getfixturevalue("monkeypatch")
    patch.chdir(folder)
    patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/mlflow.db")
    yield
    mlflow.end_run()
