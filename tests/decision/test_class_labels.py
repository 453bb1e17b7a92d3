"""A classifier's class labels must not pass for the scores that a decision was fitted on."""

import json

import numpy as np
import pandas as pd
import pytest

from opmetrics import Decision, InputError, evaluate, load_decision
from tests.support.data import COSTS, ROOT, simulated

FIXTURES = ROOT / "tests" / "fixtures"
LABELS = np.array([0, 1, 0])


def fitted(table, **keys):
    return evaluate({"costs": COSTS} | keys, table, validate=False).challenger.decision


@pytest.mark.parametrize("calibration", ["auto", "platt", "none"])
def test_labels_are_refused_by_every_method_and_floats_are_scores(calibration):
    decision = Decision.from_json(fitted(simulated(2), calibration=calibration).to_json())
    series = pd.Series(LABELS)
    for labels in (LABELS, LABELS == 1, series, series.astype("Int64"), series.to_frame("score")):
        for method in (decision.decide, decision.probability, decision.escalate):
            with pytest.raises(InputError, match=r"class labels.*load_model"):
                method(labels)
    for label in (LABELS[:1], LABELS[0]):
        with pytest.raises(InputError, match="class labels"):
            decision.stream().update(label)
    for scores in (LABELS * 1.0, [0, 1, 0]):
        assert decision.decide(scores).tolist() == [False, True, False]
    assert decision.stream().update({"score": 1}).alarm
    assert decision.decide(LABELS[:0]).tolist() == []


@pytest.mark.parametrize("calibration", ["auto", "platt"])
@pytest.mark.parametrize(("top", "score_type"), [(1, "probability"), (10, "score")])
def test_a_model_whose_scores_are_whole_numbers_is_served(calibration, top, score_type):
    table = simulated(3)
    table["score"] = (table.score * top).round().astype(int)
    decision = fitted(table, calibration=calibration, score_type=score_type)
    assert decision.decide(LABELS).tolist() == decision.decide(LABELS * 1.0).tolist()
    assert decision.decide(table.score).sum() == (table.score >= decision.threshold).sum() > 0


def test_a_later_key_is_stored_only_where_it_is_needed():
    released = json.loads((FIXTURES / "format-1" / "decision.json").read_text()).keys()
    assert fitted(simulated(2)).to_dict().keys() == released
    assert fitted(simulated(2), calibration="platt").to_dict().keys() - released == {"graded"}


def test_a_decision_of_release_0_1_refuses_labels_only_if_its_knots_are_graded():
    with pytest.raises(InputError, match="class labels"):
        load_decision(FIXTURES / "format-1" / "decision.json").decide(LABELS)
    assert not load_decision(FIXTURES / "format-1" / "decision-cascade.json").escalate(LABELS)[0]


def test_the_stored_form_with_the_later_keys_opens():
    decision = load_decision(FIXTURES / "format-1" / "decision-graded.json")
    assert (decision.features, decision.decide([0.3]).tolist()) == (("gap", "tilt"), [True])
    with pytest.raises(InputError, match="models:/inspection/3 was fitted on graded scores"):
        decision.decide(LABELS)
