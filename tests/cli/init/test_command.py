from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from opmetrics import InputError, Policy, evaluate
from opmetrics.cli.app import app
from tests.support.data import GRADE_COLUMNS, GRADING, graded, on_sites, simulated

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
    assert "Next: opmetrics evaluate policy.yaml v7.csv\n" in printed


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
        (
            graded(2).rename(columns={"label": "target"}).assign(shift=np.arange(6000) % 2),
            ["--kind", "actions"],
            r"the label \(target, shift\)",
        ),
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


def test_actions_find_each_classs_column_and_ask_for_each_cost():
    answers = "pass, scrap\n" + "".join(f"{cost}\n" for cost in range(6))
    init(graded(2), "--kind", "actions", answers=answers.replace("0\n", "9\n"))
    policy = Policy.load("policy.yaml")
    assert policy.columns.scores == GRADING["columns"]["scores"]
    assert sorted(policy.action_costs.root["pass"].values()) == [1, 2, 9]


@pytest.mark.parametrize(
    ("rows", "arguments", "key", "expected"),
    [
        (
            simulated(2),
            ["--costs", "pass: {0: 0, 1: 200}, review: 6"],
            "costs",
            {"pass": {"0": 0, "1": 200}, "review": 6},
        ),
        (
            graded(2).rename(columns={"p_dent": "score"}),
            [*COSTS, "--positive-label", "dent, scratch", "--score", "score"],
            "positive_label",
            ["dent", "scratch"],
        ),
        (on_sites(simulated(2), [0, 1]), [*COSTS, "--by", "Site"], "threshold", {"by": "site"}),
        (
            pd.DataFrame({"actual": np.arange(99.0), "predicted": np.arange(99.0) + 3}),
            ["--under", "2 per unit", "--over", "5/unit"],
            "costs",
            {"under": "2 per unit", "over": "5 per unit"},
        ),
    ],
)
def test_a_flag_becomes_its_key(rows, arguments, key, expected):
    init(rows, *arguments)
    assert Policy.load("policy.yaml").to_dict()[key] == expected


def test_events_that_are_moments_with_costs_of_their_own():
    rows = pd.DataFrame({"engine": np.repeat(range(24), 50), "cycle": [*range(50)] * 24})
    pd.DataFrame({"engine": range(24), "failed": 52, "Repair": 90}).to_csv("events.csv")
    arguments = ["--events", "events.csv", *COSTS[:3], "repair"]
    init(rows.assign(score=rows["cycle"] / 50), *arguments, answers="10\n")
    keys = Policy.load("policy.yaml").to_dict()
    assert keys["events"]["columns"] == {"entity": "engine", "at": "failed"}
    assert (keys["events"]["before"], keys["costs"]["false_negative"]) == ("10", "Repair")


def test_actions_say_what_to_do_with_a_list_of_scores():
    rows = graded(2, rows=100)
    rows = rows[["label"]].assign(probability=rows[list(GRADE_COLUMNS)].to_numpy().tolist())
    with pytest.raises(InputError, match='If it is an entry of "probability", write each to a'):
        init(rows, "--costs", "pass: {ok: 0, scratch: 4, dent: 9}, review: 1")


def test_a_label_that_is_only_the_score_cut_in_two_is_not_taken_for_the_truth():
    rows = simulated(2).rename(columns={"label": "y_true"})
    rows["label"] = (rows["score"] > 0.5).astype(int)
    with pytest.raises(InputError, match=r"Which column is the label \(label, y_true\)"):
        init(rows, *COSTS)
    init(rows, *COSTS, answers="y_true\n")
    assert Policy.load("policy.yaml").columns.label == "y_true"


FEW = simulated(2, rows=400).drop(columns="split")
PAIRS = [[1 - score, score] for score in FEW["score"]]


@pytest.mark.parametrize(
    ("text", "arguments", "columns"),
    [
        (FEW.assign(id=FEW.id % 40).to_csv(), ["--entity", "id"], {"entity": "id", "id": None}),
        (FEW.assign(id=1).to_csv(), [], {"id": None}),
        (FEW.assign(time="03/04/2026", device=None, sample_weight=-1).to_csv(), [], {"id": "id"}),
        (FEW.assign(score=PAIRS).to_json(orient="records", lines=True), [], {"id": "id"}),
        (
            '"","p","y",""\n' + FEW[["score", "label", "id"]].to_csv(header=False),
            [],
            {"label": "y", "score": "p"},
        ),
    ],
    ids=["entity id", "constant id", "unusable options", "pairs", "unnamed columns"],
)
def test_what_is_written_runs(text, arguments, columns):
    Path("t.txt").write_text(text)
    CliRunner().invoke(app, ["init", "t.txt", *COSTS, *arguments], catch_exceptions=False)
    named = Policy.load("policy.yaml").to_dict()["columns"]
    assert named == {"label": "label", "score": "score"} | columns
    assert evaluate("policy.yaml", "t.txt").data.tables["challenger"].rows == 400


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (FEW.assign(split=["train", "test"] * 200), '"train" is neither'),
        (FEW.assign(split=["calibration", "test"] * 200, device=FEW.id % 7), "in both splits"),
        (FEW.assign(score=FEW.score.mask(FEW.id == 3)), "the cell is empty"),
    ],
)
def test_what_would_not_run_is_shown_and_not_written(rows, message):
    rows.to_csv("t.csv")
    done = CliRunner().invoke(app, ["init", "t.csv", *COSTS])
    assert message in str(done.exception) and "policy.yaml was not written" in str(done.exception)
    assert "false_negative: 9" in done.stdout and not Path("policy.yaml").exists()


@pytest.mark.parametrize(
    ("series", "windows", "keys"),
    [
        (30, 3, {"id": ["unique_id", "ds", "cutoff"], "entity": "unique_id"}),
        (30, 1, {"id": ["unique_id", "ds"], "entity": "unique_id"}),
        (1, 3, {"id": ["ds", "cutoff"]}),
    ],
)
def test_a_forecast_has_its_series_its_time_and_an_id_of_several_columns(series, windows, keys):
    name, cutoff, ahead = np.indices((series, windows, 7)).reshape(3, -1)
    days, y = pd.date_range("2026-01-01", periods=20), 50 + 9 * np.sin(name + cutoff + ahead)
    rows = pd.DataFrame({"unique_id": name, "ds": days[cutoff + ahead + 1], "cutoff": days[cutoff]})
    rows = rows.drop(columns=[] if windows > 1 else "cutoff").assign(y=y, AutoETS=y + np.cos(ahead))
    printed = init(rows, "--under", "3", "--over", "1", "--tolerance", "0.5")
    expected = keys | {"label": "y", "score": "AutoETS", "time": "ds"}
    assert Policy.load("policy.yaml").to_dict()["columns"] == expected
    assert f"id: {' + '.join(keys['id'])}," in printed


@pytest.mark.parametrize(("size", "rows"), [(2000, "all"), (12_000, "halves")])
def test_a_table_with_few_positives_is_not_halved(size, rows):
    init(simulated(2, size).drop(columns="split"), *COSTS[:3], "3 to 27")
    policy = Policy.load("policy.yaml")
    assert (policy.gate.rows, policy.costs.false_negative) == (rows, 9)


def test_a_queue_is_drafted_with_its_dates():
    days = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.arange(6000) // 100, "D")
    init(simulated(2).drop(columns="split").assign(date=days), *COSTS, "--top", "20 per day")
    assert evaluate("policy.yaml", "v7.csv").challenger.decision.queue.places == 20
