from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from opmetrics import InputError, Policy
from opmetrics.cli.app import app
from tests.support.data import simulated

COSTS = ["--false-positive", "1", "--false-negative", "9"]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def init(rows, *arguments, answers="", table="v7.csv"):
    rows.to_csv(table, sep=";", decimal=",")
    done = CliRunner().invoke(app, ["init", table, *arguments], answers, catch_exceptions=False)
    return done.stdout


def test_the_draft_names_the_tables_own_columns_and_holds_only_the_given_costs():
    rows = simulated(2).set_axis(["Part ID", "Defective", "p_defect", "Set"], axis="columns")
    rows = rows.assign(Defective=np.where(rows["Defective"], "fault", "ok"), weight=2.5)
    printed = init(rows, answers="fault\n50\n450\n")
    assert Policy.load("policy.yaml").to_dict() == {
        "predictions": "v{version}.csv",
        "kind": "classification",
        "columns": {"id": "Part ID", "label": "Defective", "score": "p_defect", "split": "Set"},
        "positive_label": "fault",
        "score_type": "probability",
        "costs": {"false_positive": 50, "false_negative": 450},
        "gate": {"margin": 0.05, "when_unproven": "ship"},
        "safeguards": {"strict": True},
    }
    assert "Warning" not in printed
    assert printed.endswith("Next: opmetrics evaluate policy.yaml v7.csv\n")


def test_every_example_in_the_draft_is_a_valid_key():
    init(simulated(2), *COSTS, table="scores.csv")
    _, *lines = Path("policy.yaml").read_text().splitlines()
    Path("policy.yaml").write_text(
        "\n".join(x.replace("# ", "", x.strip()[:1] == "#") for x in lines)
    )
    policy = Policy.load("policy.yaml")
    assert (policy.model, policy.threshold.min_recall) == ("my-model", 0.7)


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        (simulated(2), [], "pass --false-positive"),
        (simulated(2), [*COSTS, "--kind", "regression"], "--false-positive has no use"),
        (simulated(2).assign(label=np.arange(6000)), COSTS, "Pass --kind regression"),
        (simulated(2), COSTS[:2], "pass --false-negative"),
        (simulated(2), [*COSTS[:3], "-9"], "Give costs as positive amounts"),
        (simulated(2), [*COSTS[:3], "lots"], 'no column "lots"'),
        (simulated(2).rename(columns={"score": "old"}).assign(new=0.5), COSTS, r"\(old, new\)"),
    ],
)
def test_nothing_is_invented(rows, arguments, message):
    with pytest.raises(InputError, match=message):
        init(rows, *arguments)
    assert not Path("policy.yaml").exists()


def test_regression():
    rows = pd.DataFrame({"actual": np.arange(100.0), "predicted": np.arange(100.0) + 3})
    printed = init(rows, "--tolerance", "10%", answers="40\n100\n")
    keys = Policy.load("policy.yaml").to_dict()
    assert keys["columns"] == {"label": "actual", "score": "predicted"}
    assert (keys["kind"], keys["tolerance"]["over"]) == ("regression", "10%")
    assert keys["costs"] == {"under": 40, "over": 100}
    assert "Warning" not in printed


def test_events_from_a_table_of_their_own():
    rows = pd.DataFrame({"engine": np.repeat(range(24), 50), "cycle": [*range(50)] * 24})
    events = pd.DataFrame({"Engine": range(24), "window_start": 40, "failure": 49})
    events.to_excel("events.xlsx")
    rows["score"] = rows["cycle"] / 50
    printed = init(rows, "--events", "events.xlsx", *COSTS, answers="failure\n")
    keys = Policy.load("policy.yaml").to_dict()
    assert keys["columns"] == {"score": "score", "entity": "engine", "time": "cycle"}
    assert keys["events"] == {
        "table": "events.xlsx",
        "columns": {"entity": "Engine", "start": "window_start", "end": "failure"},
    }
    assert "No challenger could pass" in printed and "more events" in printed


def test_a_policy_is_never_overwritten():
    Path("policy.yaml").write_text("mine")
    with pytest.raises(InputError, match="exists already"):
        init(simulated(2), *COSTS)
    assert Path("policy.yaml").read_text() == "mine"


@pytest.mark.parametrize(
    ("rows", "lacking"),
    [
        (simulated(2, rows=200), "more positives"),
        (simulated(2).assign(device=np.arange(6000) % 8), "on 6 more"),
    ],
)
def test_a_table_on_which_no_challenger_could_pass(rows, lacking):
    [warning] = [line for line in init(rows, *COSTS).splitlines() if line.startswith("Warning")]
    assert "No challenger could pass" in warning
    assert lacking in warning


@pytest.mark.parametrize("name", ['a: "b" # c', "x\ngate: {margin: 99%}", "null", "größe [µm]"])
def test_a_columns_name_stays_text(name):
    init(simulated(2).rename(columns={"score": name}), *COSTS)
    policy = Policy.load("policy.yaml")
    assert (policy.columns.score, policy.gate.margin) == (name, 0.05)
