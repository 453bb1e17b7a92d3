import json
from importlib.resources import files

import jsonschema
import pytest
import yaml

from opmetrics import Policy

SCHEMA_FILE = files("opmetrics.policy") / "policy.schema.json"
FULL = """
model: inspection
predictions:
  calibration: s3://preds/v{version}.parquet
  test: {block: secret/warehouse, query: "SELECT * FROM preds WHERE version = :version"}
labels: labels.xlsx#March
reading: {decimal: comma, dates: day_first}
positive_label: yes
costs: {false_positive: 50, false_negative: repair}
base_rate: 1e-6
volume: 10,000/week
threshold: {alert_budget: 5 per shift, confidence: null}
gate: {margin: 5%, slices: shift}
"""


def test_an_editor_accepts_a_policy_and_underlines_a_typo():
    schema, policy = json.loads(SCHEMA_FILE.read_text("utf-8")), yaml.safe_load(FULL)
    assert Policy.model_validate(policy).reading.decimal == "comma"
    jsonschema.validate(policy, schema)
    with pytest.raises(jsonschema.ValidationError, match="'margn' was unexpected"):
        jsonschema.validate(policy | {"gate": {"margn": "5%"}}, schema)
