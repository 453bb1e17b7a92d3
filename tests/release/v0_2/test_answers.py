"""The answers of release 0.2 on what it added, which every later release must give too."""

import json
import lzma

import pandas as pd
import pytest
from typer.testing import CliRunner

from opmetrics import load_decision
from opmetrics.cli.app import app
from tests.release.answers import differences
from tests.release.v0_2.answers import FIXTURES, assert_agrees, pinned
from tests.release.v0_2.cases import ALWAYS, CASES, IF_STRICT, REQUESTS, conduct, draws, request

STORED = json.loads(lzma.decompress((FIXTURES / "answers.json.xz").read_bytes()))
RESULTS, CONDUCT = STORED["results"], STORED["conduct"]


def test_numpy_still_simulates_the_same_tables():
    """If this fails, numpy has changed a generator, and the other failures here follow from it."""
    assert_agrees(STORED["draws"], draws())


def test_every_case_is_stored_and_shows_what_it_is_named_for():
    assert RESULTS.keys() == CASES.keys()
    for kind in ("classification", "actions", "regression"):
        found = {
            (each["verdict"], each["basis"]) for each in RESULTS.values() if each["kind"] == kind
        }
        assert found == {
            ("promote", "proof"),
            ("promote", "estimate"),
            ("block", None),
            ("inconclusive", None),
            (None, None),
        }
    for code in ALWAYS | IF_STRICT:
        assert [code, True, False] in RESULTS[code]["findings"]
        assert RESULTS[code]["verdict"] == "inconclusive"
    for code in IF_STRICT:
        assert RESULTS[f"{code}-lenient"]["findings"] == [[code, False, False]]
    blocks, rows = (RESULTS[name]["comparison"] for name in ("spells", "spells-by-row"))
    assert blocks["upper"] - blocks["lower"] > 1.5 * (rows["upper"] - rows["lower"])


@pytest.mark.parametrize("name", CASES)
def test_an_evaluation_gives_what_it_gave(name, tmp_path):
    assert_agrees(RESULTS[name], CASES[name].evaluate(tmp_path).to_dict())


@pytest.mark.parametrize("name", CONDUCT)
def test_a_stored_decision_does_what_it_did(name, tmp_path):
    path, stored = tmp_path / "decision.json", RESULTS[name]["challenger"]["decision"]
    path.write_text(json.dumps(stored))
    decision = load_decision(path)
    assert_agrees(CONDUCT[name], conduct(decision, CASES[name].fresh_rows()))
    assert_agrees({"decision": stored}, {"decision": json.loads(decision.to_json())})


@pytest.mark.parametrize("name", REQUESTS)
def test_a_request_picks_the_rows_that_it_picked(name):
    case, options = REQUESTS[name]
    assert_agrees(STORED["requests"][name], request(case, **options).to_dict("list"))


def test_the_command_writes_the_same_request(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    case, _ = REQUESTS["another-seed"]
    (tmp_path / "policy.yaml").write_text(json.dumps(case.policy))
    for table, name in zip(case.tables(), ("new", "old"), strict=True):
        table.to_csv(f"{name}.csv", index=False)
    words = "request-labels policy.yaml new.csv --champion old.csv --budget 400 --seed 5 -o ask.csv"
    ran = CliRunner().invoke(app, words.split(), catch_exceptions=False)
    assert ran.exit_code == 0, ran.output
    assert_agrees(STORED["requests"]["another-seed"], pd.read_csv("ask.csv").to_dict("list"))


def finding(code, holds=False):
    return {"code": code, "holds": holds, "accepted": False, "message": code}


@pytest.mark.parametrize(
    ("change", "agrees"),
    [
        ({"terms": {"prices": ["other words"], "date": "2030-01-01"}, "exhibits": None}, True),
        ({"findings": [finding("a_later_code"), finding("too_good")]}, True),
        ({"findings": [finding("too_good"), finding("no_signal")]}, False),
        ({"findings": [finding("too_good", holds=True)]}, False),
        ({"findings": []}, False),
        ({"decision": {"scores": [0.2]}}, False),
    ],
)
def test_the_comparison_allows_later_codes_and_changes_to_what_is_not_public(change, agrees):
    then = {
        "terms": {"prices": ["words"], "date": "2026-01-01"},
        "exhibits": {"curves": {}},
        "findings": [finding("too_good")],
        "decision": {"scores": [0.1]},
    }
    assert (not list(differences(pinned(then), pinned(then | change)))) == agrees
