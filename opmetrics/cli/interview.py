"""What `init` takes from the table, and what it must ask for."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from opmetrics.cli.output import say
from opmetrics.errors import InputError, redact
from opmetrics.evaluation.pipeline import evaluate
from opmetrics.policy import Policy
from opmetrics.policy.draft import Example, stated
from opmetrics.tables.cells import label_key
from opmetrics.tables.locating import address_of
from opmetrics.tables.sheet import fold
from opmetrics.tables.survey import Survey

_COSTS = {
    "classification": {"false_positive": "one false alarm", "false_negative": "one miss"},
    "events": {"false_positive": "one false episode", "false_negative": "one missed event"},
    "regression": {"under": "one prediction that is too low", "over": "one that is too high"},
}
_FOREIGN_FLAGS = {
    "classification": ("events", "under", "over", "tolerance"),
    "events": ("under", "over", "tolerance"),
    "regression": ("events", "false_positive", "false_negative", "positive_label"),
}
_EXAMPLES = {"entity": "device", "time": "timestamp"}


class Interview:
    """The command's flags answer first, then the table, then the person."""

    def __init__(
        self, table: str, kind: str | None, given: Mapping[str, str | None], folder: Path
    ) -> None:
        """`folder` is where the policy is to be saved."""
        self.table, self.given, self.folder = table, given, folder
        unfit = {k: [f for f in flags if given[f]] for k, flags in _FOREIGN_FLAGS.items()}
        self.kind = kind or min(unfit, key=lambda kind: len(unfit[kind]))
        for key in unfit[self.kind]:
            raise InputError(f"{_flag(key)} has no use with kind {self.kind}. Remove it.")
        self.survey = Survey.of(table, has_classes=self.kind != "regression")

    def keys(self) -> dict[str, Any]:
        """The keys of a valid policy."""
        columns = self._columns()
        keys = {
            "model": Example("my-model"),
            "predictions": self._template(),
            "kind": self.kind,
            "columns": columns,
            **self._meaning(columns),
            "costs": self._costs(),
            "cost_unit": Example("USD"),
            **self._operation(columns),
            "gate": {"margin": "5%", "slices": Example("[site]")},
        }
        Policy.model_validate(stated(keys))
        return keys

    def _columns(self) -> dict[str, str]:
        needed = ["score"] if self.given["events"] else ["label", "score"]
        needed += [key for key in _EXAMPLES if self.kind == "events" or self.given[key]]
        required = {key: self._column(self.survey, key) for key in needed}
        columns: dict[str, str] = {}
        for key in ("id", "label", "score", "split", "entity", "time", "weight"):
            if key in required:
                columns[key] = required[key]
            elif self.kind != "events" or key in ("id", "split"):
                columns |= self._optional_column(key, {*required.values(), *columns.values()})
        return columns

    def _optional_column(self, key: str, taken: set[str]) -> dict[str, str]:
        free = [header for header in self.survey.candidates(key) if header not in taken]
        # A column that is only called weight may as well be in kilograms.
        if len(free) == 1 and (key != "weight" or "sampl" in fold(free[0])):
            return {key: free[0]}
        example = free[0] if free and free[0].isprintable() else _EXAMPLES.get(key)
        return {key: Example(example)} if example else {}

    def _column(self, survey: Survey, key: str) -> str:
        likely = survey.candidates(key)
        if len(likely) == 1 and not self.given.get(key):
            return likely[0]
        listed = ", ".join((likely or survey.headers)[:20])
        return survey.header(self._answer(key, f"Which column is the {key} ({listed})?"))

    def _meaning(self, columns: Mapping[str, str]) -> dict[str, str]:
        if self.kind == "regression":
            question = "How far may a prediction be off (a number or a percentage)?"
            return {"tolerance": self._answer("tolerance", question)}
        keys, labels = {}, self.survey.values(columns["label"]) if "label" in columns else []
        if len(labels) > 2 and self.survey.numbers(columns["label"]).nunique() > 10:
            raise InputError(
                f'"{columns["label"]}" holds many numbers, not two classes. Pass --kind '
                "regression, or another --label."
            )
        if self.given["positive_label"] or not set(map(label_key, labels)) <= {"0", "1"}:
            question = f"Which label is an alarm for ({', '.join(labels[:8])})?"
            keys["positive_label"] = self._answer("positive_label", question)
        is_share = self.survey.numbers(columns["score"]).dropna().between(0, 1).all()
        return keys | {"score_type": "probability" if is_share else "score"}

    def _costs(self) -> dict[str, str]:
        costs = {k: self._answer(k, f"What does {of} cost?") for k, of in _COSTS[self.kind].items()}
        return {k: self.survey.header(c) if c[0].isalpha() else c for k, c in costs.items()}

    def _operation(self, columns: Mapping[str, str]) -> dict[str, Any]:
        """What only the operator knows, as examples."""
        volume = {"volume": Example("10000 per week")}
        limits = {"alert_budget": Example("15 per 8h"), "min_recall": Example("70%")}
        if self.kind == "regression":
            return volume
        if self.kind == "classification":
            return {"base_rate": Example("1%"), **volume, "threshold": limits}
        is_dated = self.survey.has_dates(columns["time"])
        events = self._events_table(columns["entity"]) | {
            "persistence": Example("2/3"),
            "merge_within": Example("10min" if is_dated else "3"),
            "min_lead": Example("2d" if is_dated else "10"),
        }
        budget = {} if is_dated else {"alert_budget": Example("1 per 500 per entity")}
        return {"events": events, "threshold": limits | budget}

    def _events_table(self, entity: str) -> dict[str, Any]:
        if (table := self.given["events"]) is None:
            return {}
        survey = Survey.of(table)
        if fold(entity) not in map(fold, survey.headers):
            entity = self._window_column(survey, "entity")
        window = {key: self._window_column(survey, key) for key in ("start", "end")}
        columns = {"entity": survey.header(entity), **window}
        return {"table": redact(self._from_folder(table)), "columns": columns}

    def _window_column(self, survey: Survey, key: str) -> str:
        if len(likely := survey.candidates(key)) == 1:
            return likely[0]
        question = f"Which column of the events is their {key} ({', '.join(survey.headers[:20])})?"
        if not (answer := _ask(question)):
            raise InputError(f'{question} Answer it, or call that column "{key}".')
        return survey.header(answer)

    def _answer(self, key: str, question: str) -> str:
        if not (answer := (self.given[key] or "").strip() or _ask(question)):
            raise InputError(f"{question} Answer it, or pass {_flag(key)}.")
        return answer

    def _from_folder(self, table: str) -> str:
        if address_of(table).scheme or Path(table).is_absolute():
            return table
        return Path(os.path.relpath(table, self.folder)).as_posix()

    def _template(self) -> str:
        """The table's own place, if a version such as v7 is in its name."""
        version = r"(?<![a-zA-Z0-9])v\d+(?![a-zA-Z0-9])"
        template, versions = re.subn(version, "v{version}", self._from_folder(self.table))
        if versions == 1 and redact(template) == template:
            return template
        return Example("v{version}.parquet")


def _flag(key: str) -> str:
    return f"--{key.replace('_', '-')}"


def _ask(question: str) -> str:
    say(question, "bold", stderr=True)
    return sys.stdin.readline().strip()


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
    of_the_stand_in = ("The champion", "Challenger and champion")
    yield from (warning for warning in result.warnings if not warning.startswith(of_the_stand_in))
