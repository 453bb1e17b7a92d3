"""No safeguard may cry wolf on the public tables, in either order of their models."""

import itertools

import pandas as pd
import pytest

from opmetrics import evaluate
from tests.support.data import COSTS, cmapss_policy, nab_policy

PLAIN_SCORES = {"score_type": "score"}
ENGINES = "cmapss_fd001/run_to_failure.parquet"
TABLES = {
    "scania": (
        "scania_aps/predictions.parquet",
        {"costs": {"false_positive": 10, "false_negative": 500}},
        ["champion", "challenger", "champion_balanced"],
    ),
    "credit": (
        "credit_pakdd/predictions.parquet",
        {"costs": {"false_positive": "cost_fp", "false_negative": "cost_fn"}},
        ["champion", "challenger"],
    ),
    "german": (
        "german_credit/test_predictions.csv",
        {"costs": {"false_positive": 1, "false_negative": "amount"}},
        ["score"],
    ),
    "niamey": (
        "niamey/forecasts.csv",
        {"costs": {"false_positive": 1, "false_negative": 1}, "columns": {"label": "obs"}},
        ["Logistic", "EMOS", "ENS", "EPC"],
    ),
    "asah": (
        "asah/asah.csv",
        PLAIN_SCORES | {"costs": {"false_positive": 1, "false_negative": 2}},
        ["wfns", "s100b", "ndka"],
    ),
    "dcurves": (
        "dcurves/df_binary.csv",
        PLAIN_SCORES | {"columns": {"label": "cancer"}},
        ["cancerpredmarker", "marker", "age"],
    ),
    "engines": (ENGINES, {"columns": {"entity": "unit"}}, ["score_champion", "score_challenger"]),
    "remaining life": (
        ENGINES,
        {
            "kind": "regression",
            "costs": {"under": 40, "over": 100},
            "tolerance": 10,
            "columns": {"label": "rul_true_capped", "entity": "unit"},
        },
        ["rul_champion", "rul_challenger"],
    ),
}


def findings(policy, table, pairs):
    """The codes that hold under `strict`, for each pair of score columns that has any."""
    found = {}
    for new, old in pairs:
        columns = policy.get("columns", {}) | {"score": new, "champion_score": old}
        strict = {"costs": COSTS} | policy | {"columns": columns, "safeguards": {"strict": True}}
        result = evaluate(strict, table, validate=False)
        if codes := {finding.code for finding in result.findings if finding.holds}:
            found[new, old] = codes
    return found


@pytest.mark.parametrize("name", TABLES)
def test_rows(real_data, name):
    file, policy, models = TABLES[name]
    pairs = list(itertools.permutations(models, 2)) or [(models[0], None)]
    assert findings(policy, real_data / file, pairs) == {}


def test_engine_failures(real_data):
    pairs = itertools.permutations(["score_champion", "score_challenger"])
    assert findings(cmapss_policy(real_data), real_data / ENGINES, pairs) == {}


def test_detectors_of_which_one_has_an_auroc_of_0_38(real_data):
    rows = pd.read_parquet(real_data / "nab" / "scores.parquet").query("not probation")
    pairs = [("contextOSE", "numenta"), ("randomCutForest", "windowedGaussian")]
    assert findings(nab_policy(real_data), rows, pairs) == {}
