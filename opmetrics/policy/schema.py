"""The policy's JSON Schema, for editors. `python -m opmetrics.policy.schema` writes it again."""

import json
from pathlib import Path

from opmetrics.policy.policy import Policy

SCHEMA_FILE = Path(__file__).with_name("policy.schema.json")


def schema_text() -> str:
    schema = Policy.model_json_schema()
    schema["title"] = "opmetrics policy"
    schema["description"] = schema["description"].partition("\n")[0]
    costs = schema["properties"]["costs"]
    costs["anyOf"] = costs.pop("oneOf")  # the costs of cells also have the form of those of actions
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | schema, indent=2) + "\n"


if __name__ == "__main__":
    SCHEMA_FILE.write_text(schema_text(), encoding="utf-8")
