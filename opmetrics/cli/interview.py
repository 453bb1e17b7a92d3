"""What `init` takes from the table, and what it must ask for."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from opmetrics.cli.output import say
from opmetrics.errors import InputError, redact, suggestion
from opmetrics.evaluation.pipeline import evaluate
from opmetrics.policy import Policy
from opmetrics.policy.draft import Example, stated
from opmetrics.tables.cells import label_key
from opmetrics.tables.locating import address_of
from opmetrics.tables.sheet import fold
from opmetrics.tables.survey import Survey

_COSTS = {
    "false_positive": "What does one false alarm cost?",
    "false_negative": "What does one miss cost?",
}
_EXAMPLES = {"entity": "device", "time": "timestamp"}


class Interview:
    """The table answers what it can, then the command's flags, then the person."""

    def __init__(self, table: str, given: Mapping[str, str | None]) -> None:
        self.table, self.given, self.survey = table, given, Survey.of(table)

    def keys(self, folder: Path) -> dict[str, Any]:
        """The keys of a valid policy that is to be saved in `folder`."""
        columns = self._columns()
        keys = {
            "model": Example("my-model"),
            "predictions": _template(self.table, folder),
            "columns": columns,
            **self._meaning(columns["label"], columns["score"]),
            "costs": self._costs(),
            "cost_unit": Example("USD"),
            "base_rate": Example("1%"),
            "volume": Example("10000 per week"),
            "threshold": {"alert_budget": Example("15 per 8h"), "min_recall": Example("70%")},
            "gate": {"margin": "5%", "slices": Example("[site]")},
        }
        Policy.model_validate(stated(keys))
        return keys

    def _columns(self) -> dict[str, str]:
        required = {key: self._required_column(key) for key in ("label", "score")}
        columns: dict[str, str] = {}
        for key in ("id", "label", "score", "split", "entity", "time", "weight"):
            taken = {*required.values(), *columns.values()}
            free = [] if key in required else self.survey.candidates(key)
            free = [header for header in free if header not in taken]
            if key in required:
                columns[key] = required[key]
            elif len(free) == 1 and (key != "weight" or "sampl" in fold(free[0])):
                columns[key] = free[0]
            elif free and free[0].isprintable():  # a weight may as well be in kilograms
                columns[key] = Example(free[0])
            elif key in _EXAMPLES:
                columns[key] = Example(_EXAMPLES[key])
        return columns

    def _required_column(self, key: str) -> str:
        headers, likely = self.survey.headers, self.survey.candidates(key)
        if len(likely) == 1 and self.given[key] is None:
            return likely[0]
        listed = ", ".join((likely or headers)[:20])
        return self._header(self._answer(key, f"Which column is the {key} ({listed})?"))

    def _header(self, name: str) -> str:
        headers = self.survey.headers
        if alike := [header for header in headers if fold(header) == fold(name)]:
            return name if name in alike else alike[0]
        raise InputError(
            f'{self.survey.sheet.origin.name}: no column "{name}". It has: '
            f"{', '.join(headers[:20])}.{suggestion(name, headers)}"
        )

    def _meaning(self, label: str, score: str) -> dict[str, str]:
        keys, labels = {}, self.survey.values(label)
        if self.given["positive_label"] or not set(map(label_key, labels)) <= {"0", "1"}:
            question = f"Which label is an alarm for ({', '.join(labels[:8])})?"
            keys["positive_label"] = self._answer("positive_label", question)
        is_share = self.survey.numbers(score).dropna().between(0, 1).all()
        return keys | {"score_type": "probability" if is_share else "score"}

    def _costs(self) -> dict[str, str]:
        costs = {key: self._answer(key, question) for key, question in _COSTS.items()}
        return {k: self._header(c) if c[0].isalpha() else c for k, c in costs.items()}

    def _answer(self, key: str, question: str) -> str:
        if (answer := self.given[key]) is None:
            say(question, "bold", stderr=True)
            answer = sys.stdin.readline()
        if not answer.strip():
            raise InputError(f"{question} Answer it, or pass --{key.replace('_', '-')}.")
        return answer.strip()


def _template(table: str, folder: Path) -> str:
    """The table's own place, if a version such as v7 is in its name."""
    place = table if address_of(table).scheme else Path(os.path.relpath(table, folder)).as_posix()
    template, versions = re.subn(r"(?<![a-zA-Z0-9])v\d+(?![a-zA-Z0-9])", "v{version}", place)
    if versions == 1 and redact(template) == template:
        return template
    return Example("predictions/v{version}.parquet")


def doubts(policy: Policy, table: str) -> Iterator[str]:
    """What the gate itself would say of this table, whoever the challenger is."""
    try:
        result = evaluate(policy, table, table, validate=False)
    except InputError as error:
        yield from error.problems
        return
    for check in result.checks:
        if check.name == "evidence" and check.outcome != "pass":
            yield f"No challenger could pass on this table. {check.message}"
            return
    yield from (warning for warning in result.warnings if not warning.startswith("The champion"))
