"""The answers of release 0.1 on simulated tables, which every later release must give too."""

import json
import lzma

import pytest

from opmetrics import load_decision
from tests.release.answers import FIXTURES, assert_agrees, differences, pinned
from tests.release.cases import CASES, conduct, draws

STORED = json.loads(lzma.decompress((FIXTURES / "answers.json.xz").read_bytes()))
RESULTS, CONDUCT = STORED["results"], STORED["conduct"]


def test_numpy_still_simulates_the_same_tables():
    """If this fails, numpy has changed a generator, and the other failures here follow from it."""
    assert_agrees(STORED["draws"], draws())


def test_every_case_is_stored_and_each_kind_meets_every_verdict():
    assert RESULTS.keys() == CASES.keys()
    assert {(result["kind"], result["verdict"]) for result in RESULTS.values()} == {
        (kind, verdict)
        for kind in ("classification", "events", "regression")
        for verdict in ("promote", "block", "inconclusive", None)
    }


@pytest.mark.parametrize("name", CASES)
def test_an_evaluation_gives_what_it_gave(name, tmp_path):
    assert_agrees(RESULTS[name], CASES[name].evaluate(tmp_path).to_dict())


@pytest.mark.parametrize("name", CONDUCT)
def test_a_stored_decision_does_what_it_did(name, tmp_path):
    path = tmp_path / "decision.json"
    path.write_text(json.dumps(RESULTS[name]["challenger"]["decision"]))
    assert_agrees(CONDUCT[name], conduct(load_decision(path), CASES[name].fresh_rows()))


@pytest.mark.parametrize(
    ("change", "agrees"),
    [
        ({"added": 1, "reason": "Other words."}, True),
        ({"cost": 0.25 * (1 + 1e-11)}, True),
        ({"checks": [{"name": "added"}, {"name": "cost", "outcome": "pass"}]}, True),
        ({"cost": 0.25 * (1 + 1e-8)}, False),
        ({"cost": None}, False),
        ({"alike": 1}, False),
        ({"leads": [1, 2, 3]}, False),
        ({"checks": []}, False),
        ({"checks": [{"name": "cost", "outcome": "fail"}]}, False),
    ],
)
def test_the_comparison_allows_only_additions_wording_and_rounding(change, agrees):
    then = {"cost": 0.25, "alike": True, "leads": [1, 2], "reason": "Words."}
    then["checks"] = [{"name": "cost", "outcome": "pass"}]
    assert (not list(differences(pinned(then), pinned(then | change)))) == agrees
