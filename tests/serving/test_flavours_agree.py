"""The model itself, the gate, `load_model` and the export agree, row for row, for each flavour."""

import cloudpickle
import mlflow
import numpy as np
import pandas as pd
import pytest

from opmetrics import Policy, export_model, load_model
from opmetrics.registry.scoring import score_versions
from tests.support import flavours
from tests.support.flavours import FLAVOURS, HEAVY
from tests.support.models import adopt, register

pytestmark = [pytest.mark.server, pytest.mark.filterwarnings("ignore::UserWarning")]
cloudpickle.register_pickle_by_value(flavours)  # as a user's own steps are, in a notebook

CASES = [pytest.param(name, marks=[pytest.mark.stack] * HEAVY[name]) for name in FLAVOURS]


@pytest.mark.parametrize("name", CASES)
def test_each_row_gets_the_score_that_the_model_itself_gives_it(flowless, name):
    case = FLAVOURS[name]()
    version, features = register(flowless, case.save), case.features
    shuffled = np.random.default_rng(1).permutation(len(features))
    backwards = features[features.columns[::-1]]
    # A model that keeps no names learns the order of its columns from the gate's table.
    table = (backwards if case.names_inputs else features).assign(label=case.label)
    keys = {"predictions": None, "calibration": "auto"} | case.keys

    def assert_scores(found, rows):
        names = [*keys.get("columns", {}).get("scores", {}).values()] or "score"
        np.testing.assert_allclose(
            found[names], case.expected[rows], case.tolerance, case.tolerance
        )

    for file, rows in (("features.parquet", shuffled), ("features.csv", np.arange(len(table)))):
        write = pd.DataFrame.to_csv if file.endswith("csv") else pd.DataFrame.to_parquet
        write(table.iloc[rows], file, index=False)
        flowless.set(features=file, **keys)
        pulled = score_versions(Policy.load(flowless.path), {"model": version}, None)["model"]
        assert_scores(pulled.raw_tables[0].frame, rows)
        assert pulled.scored_here.unverified is None

    adopt(flowless, version)
    live = load_model(flowless.uri)
    exported = mlflow.pyfunc.load_model(str(export_model(flowless.uri, "export")))
    for rows in (shuffled, shuffled[:1]):
        given = backwards.iloc[rows].assign(unused="x").reset_index(drop=True)
        assert_scores(answer := live.predict(given), rows)
        pd.testing.assert_frame_equal(exported.predict(given), answer)
        assert list(answer) == exported.metadata.get_output_schema().input_names()
