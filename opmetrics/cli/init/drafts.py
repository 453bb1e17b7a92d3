"""Drafts a policy of each kind, from the flags, from the table, and by asking the user."""

import os
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import yaml

from opmetrics.cli.init.column_guesser import ColumnGuesser
from opmetrics.cli.init.policy_text import NO_COLUMN, Example, OnOneLine, stated
from opmetrics.cli.output import say
from opmetrics.errors import InputError
from opmetrics.names import find_name, fold, label_key
from opmetrics.policy import Policy
from opmetrics.policy.base import listed
from opmetrics.policy.costs import MAX_CLASSES
from opmetrics.tables.parsing.cells import Cells
from opmetrics.tables.storage.locator import address_of
from opmetrics.uris import public_uri

_EXAMPLE_COLUMNS = {"entity": "device", "time": "timestamp"}
_FEW_POSITIVES = 1_000
"""Half of fewer than this are seldom enough to prove a retrain no worse."""


def draft_keys(
    table: str, kind: str | None, given: Mapping[str, str | None], folder: Path
) -> dict[str, Any]:
    """The keys of a valid policy, of the kind that was asked for or that fits the flags best.

    Args:
        table: The path or URI of a model's predictions.
        kind: The value of `--kind`, or None.
        given: The value of each other flag, or None.
        folder: Where the policy will be saved.
    """
    kind = kind or min(_DRAFTS, key=lambda name: len(_DRAFTS[name].foreign_flags(given)))
    if foreign := _DRAFTS[kind].foreign_flags(given):
        raise InputError(f"{_flag(foreign[0])} has no use with kind {kind}. Remove it.")
    draft = _DRAFTS[kind](table, given, folder)
    keys = draft.keys(kind)
    policy = Policy.model_validate(stated(keys))
    may_use_all_rows = policy.needs_halves_for is None and "split" not in stated(keys["columns"])
    if may_use_all_rows and draft.positives(policy) < _FEW_POSITIVES:
        keys["gate"] = {"rows": "all"} | keys["gate"]
    return keys


class Draft(ABC):
    """The questions that one kind of problem needs answered before it has a policy."""

    costs: ClassVar[Mapping[str, str]]
    """Each key of `costs`, and what it is the cost of."""
    own_flags: ClassVar[tuple[str, ...]] = ()
    """The flags, beyond those of costs and columns, that this kind has a use for."""
    optional_columns: ClassVar[tuple[str, ...]] = ("id", "split", "entity", "time", "weight")
    has_classes: ClassVar[bool] = True
    """Whether the label is a class, and not a number."""

    def __init__(self, table: str, given: Mapping[str, str | None], folder: Path) -> None:
        self.table, self.given, self.folder = table, given, folder
        self.guesser = self.read(table)
        self._chosen: dict[str, str] = {}

    def read(self, table: str) -> ColumnGuesser:
        return ColumnGuesser.of(address_of(table), has_classes=self.has_classes)

    @classmethod
    def foreign_flags(cls, given: Mapping[str, str | None]) -> list[str]:
        """The flags that were given, and that this kind has no use for."""
        used = {"label", "score", *_EXAMPLE_COLUMNS, *cls.costs, *cls.own_flags}
        return [key for key, value in given.items() if value and key not in used]

    def keys(self, kind: str) -> dict[str, Any]:
        """The keys of the policy, in the order in which they are written."""
        columns = self.column_keys()
        return {
            "model": Example("my-model"),
            "predictions": self._template(),
            "kind": kind,
            "columns": columns,
            **self.meaning(columns),
            "costs": self.cost_keys(),
            "cost_unit": Example("USD"),
            **self.operation(columns),
            "gate": {"margin": "5%", "when_unproven": "ship", "slices": Example("[site]")},
            "safeguards": {"strict": "true"},
        }

    @abstractmethod
    def meaning(self, columns: Mapping[str, str]) -> dict[str, Any]:
        """The keys that say what the labels and the scores mean."""

    def operation(self, columns: Mapping[str, str]) -> dict[str, Any]:
        """Examples of the keys that only the operator knows."""
        return {"volume": Example("10000 per week")}

    def required_columns(self) -> list[str]:
        named = (key for key in _EXAMPLE_COLUMNS if self.given[key])
        return ["label", "score", *named, *["time"] * bool(self.given["top"])]

    def positives(self, policy: Policy) -> int:
        """How many rows of a classifier's table are positive."""
        counts = Cells(self.guesser.raw_table, policy.columns.label).text().value_counts()
        wanted = set(map(label_key, listed(policy.positive_label or "1")))
        return sum(count for label, count in counts.items() if label_key(label) in wanted)

    def answer(self, key: str, question: str) -> str:
        """The value of a flag, or else the person's answer."""
        if not (answer := (self.given[key] or "").strip() or _ask(question)):
            raise InputError(f"{question} Answer it, or pass {_flag(key)}.")
        return answer

    def from_folder(self, table: str) -> str:
        """A path as the policy must write it, which is relative to its own folder."""
        if address_of(table).scheme or Path(table).is_absolute():
            return table
        return Path(os.path.relpath(table, self.folder)).as_posix()

    def column_keys(self) -> dict[str, Any]:
        required = {key: self.column(key) for key in self.required_columns()}
        columns: dict[str, Any] = {}
        for key in ("id", "label", "score", "split", "entity", "time", "weight"):
            if key in required:
                columns[key] = required[key]
            elif key in self.optional_columns:
                columns |= self._optional_column(key, {*required.values(), *columns.values()})
        id_, entity, time = map(stated(columns).get, ("id", "entity", "time"))
        if id_ is None and (ids := self.guesser.forecast_id(entity, time)):
            columns = {"id": ids} | {key: name for key, name in columns.items() if key != "id"}
        for key in ("id", "split"):  # a column of that name is read, unless the policy says no
            if key not in stated(columns) and key in map(fold, self.guesser.headers):
                columns[key] = NO_COLUMN
        return columns

    def _optional_column(self, key: str, taken: set[str]) -> dict[str, str]:
        free = [header for header in self.guesser.candidates(key) if header not in taken]
        # A column that is only called weight may as well be in kilograms.
        if (
            len(free) == 1
            and (key != "weight" or "sampl" in fold(free[0]))
            and self.guesser.can_be(free[0], key)
        ):
            return {key: free[0]}
        example = free[0] if free and free[0].isprintable() else _EXAMPLE_COLUMNS.get(key)
        return {key: Example(example)} if example else {}

    def column(self, key: str) -> str:
        """The header for a key of `columns`. A person is asked for it once at most."""
        if key not in self._chosen:
            self._chosen[key] = self._choose(key)
        return self._chosen[key]

    def _choose(self, key: str) -> str:
        likely = self.guesser.candidates(key)
        if len(likely) == 1 and not self.given.get(key):
            return likely[0]
        choices = ", ".join((likely or self.guesser.headers)[:20])
        return self.guesser.header(self.answer(key, f"Which column is the {key} ({choices})?"))

    def cost_keys(self) -> dict[str, Any]:
        costs = {key: self.answer(key, f"What does {of} cost?") for key, of in self.costs.items()}
        return {key: self.cost_column(key, c) if c[0].isalpha() else c for key, c in costs.items()}

    def cost_column(self, key: str, name: str) -> str:
        """The header of the column that was named for a key of `costs`."""
        return self.guesser.header(name)

    def _template(self) -> str:
        """The value of `predictions`: the table's path as a template, if it has a version in it."""
        version = r"(?<![a-zA-Z0-9])v\d+(?![a-zA-Z0-9])"
        template, versions = re.subn(version, "v{version}", self.from_folder(self.table))
        if versions == 1 and public_uri(template) == template:
            return template
        return Example("v{version}.parquet")


class ClassificationDraft(Draft):
    costs = {"false_positive": "one false alarm", "false_negative": "one miss"}
    own_flags: ClassVar[tuple[str, ...]] = ("positive_label", "by", "top")

    def meaning(self, columns: Mapping[str, str]) -> dict[str, Any]:
        """The keys `positive_label`, if it is needed, and `score_type`."""
        guesser, keys = self.guesser, dict[str, Any]()
        labels = guesser.values(columns["label"]) if "label" in columns else []
        if len(labels) > 2 and guesser.numbers(columns["label"]).nunique() > 10:
            raise InputError(
                f'"{columns["label"]}" holds many numbers, not two classes. Pass --kind '
                "regression, or another --label."
            )
        if self.given["positive_label"] or not set(map(label_key, labels)) <= {"0", "1"}:
            question = f"Which label is an alarm for ({', '.join(labels[:8])})?"
            answer = self.answer("positive_label", question)
            several = [answer] if answer in labels else [each.strip() for each in answer.split(",")]
            keys["positive_label"] = several if len(labels) > 2 else answer
        is_share = guesser.numbers(columns["score"]).dropna().between(0, 1).all()
        return keys | {"score_type": "probability" if is_share else "score"}

    def threshold_keys(self) -> dict[str, str]:
        """The keys of `threshold`: `by` if its flag was given, and examples of the others."""
        limits = {"alert_budget": Example("15 per 8h"), "min_recall": Example("70%")}
        by = self.given["by"]
        return {"by": self.guesser.header(by) if by else Example("site"), **limits}

    def operation(self, columns: Mapping[str, str]) -> dict[str, Any]:
        if top := self.given["top"]:
            if self.given["by"]:
                raise InputError("A queue ranks all rows together. Remove --by or --top.")
            queue = {"top": top, "timezone": Example("Europe/Paris")}
            return {"volume": Example("10000 per week"), "threshold": queue}
        return {
            "base_rate": Example("1%"),
            "volume": Example("10000 per week"),
            "threshold": self.threshold_keys(),
        }


class EventsDraft(ClassificationDraft):
    costs = {"false_positive": "one false episode", "false_negative": "one missed event"}
    own_flags = ("positive_label", "events", "before", "by")
    optional_columns = ("id", "split")

    def required_columns(self) -> list[str]:
        """The columns that must be named. The entity is optional only if no time repeats."""
        is_named = self.given["entity"] or self.guesser.candidates("entity")
        is_one_stream = not is_named and self.guesser.raw_table.frame[self.column("time")].is_unique
        label, entity = (
            [] if self.given["events"] else ["label"],
            [] if is_one_stream else ["entity"],
        )
        return [*label, "score", *entity, "time"]

    def operation(self, columns: Mapping[str, str]) -> dict[str, Any]:
        is_dated = self.guesser.has_dates(columns["time"])
        events = self._events_table(stated(columns).get("entity"))
        events |= {} if is_dated else {"time_unit": Example("day")}
        events |= {
            "before": self._before(events) or Example("1h" if is_dated else "5"),
            "persistence": Example("2/3"),
            "merge_within": Example("10min" if is_dated else "3"),
            "min_lead": Example("2d" if is_dated else "10"),
        }
        budget = {} if is_dated else {"alert_budget": Example("1 per 500 per entity")}
        return {"events": events, "threshold": self.threshold_keys() | budget}

    def cost_column(self, key: str, name: str) -> str:
        table = self.given["events"] if key == "false_negative" else None
        return (self.guesser if table is None else self.read(table)).header(name)

    def _before(self, events: Mapping[str, Any]) -> str | None:
        if "at" not in events.get("columns", ()):
            return self.given["before"]
        return self.answer("before", "How long before an event does an alarm count for it?")

    def _events_table(self, entity: str | None) -> dict[str, Any]:
        table = self.given["events"]
        if table is None:
            return {}
        guesser, columns = self.read(table), {}
        if entity is not None:
            if fold(entity) not in map(fold, guesser.headers):
                entity = self._window_column(guesser, "entity")
            columns["entity"] = guesser.header(entity)
        taken = {"", *map(fold, [*columns.values(), self.given["false_negative"] or ""])}
        others = [header for header in guesser.headers if fold(header) not in taken]
        times = guesser.candidates("time")
        if (
            guesser.candidates("start")
            or guesser.candidates("end")
            or min(len(others), len(times) or 2) > 1
        ):
            columns |= {key: self._window_column(guesser, key) for key in ("start", "end")}
        else:
            columns["at"] = (times or others or guesser.headers)[0]
        return {"table": public_uri(self.from_folder(table)), "columns": columns}

    def _window_column(self, guesser: ColumnGuesser, key: str) -> str:
        if len(likely := guesser.candidates(key)) == 1:
            return likely[0]
        question = f"Which column of the events is their {key} ({', '.join(guesser.headers[:20])})?"
        if not (answer := _ask(question)):
            raise InputError(f'{question} Answer it, or call that column "{key}".')
        return guesser.header(answer)


class RegressionDraft(Draft):
    costs = {"under": "one prediction that is too low", "over": "one that is too high"}
    own_flags = ("tolerance",)
    has_classes = False

    def meaning(self, columns: Mapping[str, str]) -> dict[str, Any]:
        prices = (self.given[key] or "" for key in self.costs)
        if not self.given["tolerance"] and any(price.lower().endswith("unit") for price in prices):
            return {"tolerance": Example("0")}
        question = "How far may a prediction be off (a number or a percentage)?"
        return {"tolerance": self.answer("tolerance", question)}


class ActionsDraft(Draft):
    costs = {}
    own_flags = ("costs", "positive_label")

    def required_columns(self) -> list[str]:
        return [key for key in super().required_columns() if key != "score" or not self._scores]

    def column_keys(self) -> dict[str, Any]:
        return super().column_keys() | ({"scores": OnOneLine(self._scores)} if self._scores else {})

    def meaning(self, columns: Mapping[str, str]) -> dict[str, Any]:
        numbers = [self.guesser.numbers(c) for c in self._scores.values() or [columns["score"]]]
        otherwise = "logit" if self._scores else "score"
        is_share = all(each.dropna().between(0, 1).all() for each in numbers)
        keys = {"score_type": "probability" if is_share else otherwise}
        if self._scores or (find_name("1", self._classes) and not self.given["positive_label"]):
            return keys
        question = f"Which class is the score for ({', '.join(self._classes)})?"
        return {"positive_label": self.answer("positive_label", question)} | keys

    def cost_keys(self) -> dict[str, Any]:
        if (given := self.given["costs"]) is not None:
            return _parse_costs(given)
        question = "Which actions are there, such as pass, review, scrap?"
        actions = filter(None, map(str.strip, self.answer("costs", question).split(",")))

        def cost(action: str, name: str) -> str:
            return self.answer("costs", f'What does "{action}" cost where the label is "{name}"?')

        return {a: OnOneLine({name: cost(a, name) for name in self._classes}) for a in actions}

    @cached_property
    def _classes(self) -> list[str]:
        label = self.column("label")
        if len(classes := self.guesser.values(label)) >= MAX_CLASSES:
            raise InputError(
                f'"{label}" holds too many values to be classes. Pass another --label.'
            )
        return classes

    @cached_property
    def _scores(self) -> dict[str, str]:
        """Each class's column, in the table's order. Empty for two classes and one score."""
        found = {name: self._named_after(name) for name in self._classes}
        if len(found) <= 2 and (self.given["score"] or not all(found.values())):
            return {}
        columns = {name: column or self._asked_for(name) for name, column in found.items()}
        return dict(sorted(columns.items(), key=lambda pair: self.guesser.headers.index(pair[1])))

    def _named_after(self, name: str) -> str | None:
        word = r"(p|proba?|probability|score|logit|pred|class)"
        pattern = rf"({word}_?)*{re.escape(_word(name))}(_?{word})*"
        fitting = [h for h in self.guesser.headers if re.fullmatch(pattern, _word(h))]
        return fitting[0] if len(fitting) == 1 else None

    def _asked_for(self, name: str) -> str:
        question = (
            f'Which column is the score for "{name}" ({", ".join(self.guesser.headers[:20])})?'
        )
        if not (answer := _ask(question)):
            lists = [header for header in self.guesser.headers if self.guesser.has_vectors(header)]
            split = f' If it is an entry of "{lists[0]}", write each to a column.' if lists else ""
            raise InputError(f'{question} Answer it, or call that column "p_{name}".{split}')
        return self.guesser.header(answer)


_DRAFTS: dict[str, type[Draft]] = {
    "classification": ClassificationDraft,
    "events": EventsDraft,
    "regression": RegressionDraft,
    "actions": ActionsDraft,
}


def _flag(key: str) -> str:
    return f"--{key.replace('_', '-')}"


def _ask(question: str) -> str:
    say(question, "bold", stderr=True)
    return sys.stdin.readline().strip()


def _word(header: str) -> str:
    return re.sub(r"\W+", "_", fold(header)).strip("_")


def _parse_costs(text: str) -> dict[str, Any]:
    try:
        costs = yaml.load(text if text.lstrip()[:1] == "{" else f"{{{text}}}", yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        costs = None
    if not isinstance(costs, dict):
        raise InputError(
            "--costs: write them as in a policy: 'pass: {ok: 0, bad: 200}, review: 12'."
        )
    return {key: OnOneLine(cost) if isinstance(cost, dict) else cost for key, cost in costs.items()}
