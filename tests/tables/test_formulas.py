"""A request for labels has no cell that a spreadsheet would run, and its answers still join."""

import csv
from pathlib import Path

import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

from opmetrics import InputError, evaluate
from opmetrics.cli.app import app
from tests.support.data import fixed, simulated

STARTS = ("=1+", "+", "-1+", "@A", "a;=", "-", "it's ")
ROWS = simulated(2, rows=700, rate=0.3).drop(columns="split")
ROWS = ROWS.assign(
    id=[f"{STARTS[n % 7]}{1005 + n}" for n in ROWS.id],
    label=ROWS.label.map({1: "+ve", 0: "-ve"}),
    shop="=A1",
    old=ROWS.score**2,
)
KEYS = {"positive_label": "+ve", "labels": "labels.csv", "labelling": {"probability": "chance"}}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("ids", [["id"], ["shop", "id"]])
def test_the_request_stays_text_and_joins_with_or_without_its_apostrophes(ids):
    columns = {"id": ids, "champion_score": "old"}
    Path("policy.yaml").write_text(yaml.safe_dump(fixed(0.3, columns=columns, **KEYS)))
    ROWS.drop(columns="label").to_parquet("rows.parquet")
    ROWS[:50].assign(chance=1).to_csv("labels.csv", index=False)
    words = "request-labels policy.yaml rows.parquet --budget 900 -o request.csv"
    printed = CliRunner().invoke(app, words, catch_exceptions=False).stdout
    assert "chance}" in printed

    cells = [
        cell for row in csv.reader(Path("request.csv").read_text().splitlines()) for cell in row
    ]
    assert {"'=1+1005", "'+ve", "-1010"} <= set(cells)
    assert all(cell[1:].isdigit() for cell in cells if cell.startswith(("=", "+", "-", "@")))
    assert '"a;=1009"' in Path("request.csv").read_text()

    expected = evaluate(fixed(0.3, columns=columns, positive_label="+ve"), ROWS, validate=False)
    kept = pd.read_csv("request.csv", dtype=str)
    truth = kept["id"].str.lstrip("'").map(ROWS.set_index("id").label)
    kept["label"] = kept["label"].fillna(truth)
    for answers in (kept, kept.apply(lambda column: column.str.lstrip("'"))):
        answers.to_csv("labels.csv", index=False)
        found = evaluate("policy.yaml", "rows.parquet", validate=False)
        assert found.data.test_rows == 700
        assert found.comparison.difference == pytest.approx(expected.comparison.difference)


def test_an_id_with_its_own_apostrophe_joins_unless_another_differs_only_by_that():
    rows = ROWS.assign(id="'" + ROWS.id, chance=1)
    rows.to_csv("labels.csv", index=False)
    assert evaluate(fixed(0.3, **KEYS), rows, validate=False).data.test_rows == 700
    rows.loc[1, "id"] = "=1+1005"
    with pytest.raises(InputError, match="only by an apostrophe"):
        evaluate(fixed(0.3, **KEYS), rows, validate=False)
