import json

import pytest

from opmetrics import Decision, InputError
from tests.support.data import ROOT

COSTS = {"false_positive": 1, "false_negative": "price"}
CALIBRATOR = {"method": "none", "score_type": "probability"}


@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests/fixtures/format-1").glob("decision*.json")), ids=lambda p: p.stem
)
def test_each_rule_is_written_back_exactly_as_the_first_release_wrote_it(path):
    assert Decision.from_json(path.read_text()).to_dict() == json.loads(path.read_text())


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "threshold: Field required"),
        ({"threshold": None}, "threshold"),
        ({"threshold": 0.5, "alarm": "never"}, "threshold does not go with alarm never"),
        ({"threshold": 0.5, "costs": COSTS}, "costs does not go with alarm at_threshold"),
        ({"alarm": "by_row_costs", "costs": COSTS}, "needs a calibrator"),
        (
            {
                "alarm": "by_row_costs",
                "calibrator": CALIBRATOR,
                "costs": COSTS | {"false_positive": -1},
            },
            "positive amounts",
        ),
        ({"alarm": "by_vote"}, "must be one of"),
        ({"threshold": 0.5, "decision_rule": {"threshold": 0.1}}, "decision_rule"),
    ],
)
def test_a_stored_rule_with_keys_that_do_not_fit_is_refused(keys, message):
    with pytest.raises(InputError, match=f"is not a valid decision.*{message}"):
        Decision.from_json(json.dumps({"format": 1, "rule": "fixed"} | keys))
