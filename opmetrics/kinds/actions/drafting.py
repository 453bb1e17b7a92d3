"""What `init` asks about actions."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import yaml

from opmetrics.errors import InputError
from opmetrics.kinds.drafting import Draft
from opmetrics.names import find_name, fold
from opmetrics.policy.costs import MAX_CLASSES
from opmetrics.policy.draft import Example, OnOneLine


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
            return _parsed(given)
        question = "Which actions are there, such as pass, review, scrap?"
        actions = filter(None, map(str.strip, self.answer("costs", question).split(",")))

        def cost(action: str, name: str) -> str:
            return self.answer("costs", f'What does "{action}" cost where the label is "{name}"?')

        return {a: OnOneLine({name: cost(a, name) for name in self._classes}) for a in actions}

    def operation(self, columns: Mapping[str, str]) -> dict[str, Any]:
        return {"volume": Example("10000 per week")}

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
        if not (answer := self.ask(question)):
            lists = [header for header in self.guesser.headers if self.guesser.has_vectors(header)]
            split = f' If it is an entry of "{lists[0]}", write each to a column.' if lists else ""
            raise InputError(f'{question} Answer it, or call that column "p_{name}".{split}')
        return self.guesser.header(answer)


def _word(header: str) -> str:
    return re.sub(r"\W+", "_", fold(header)).strip("_")


def _parsed(text: str) -> dict[str, Any]:
    try:
        costs = yaml.load(text if text.lstrip()[:1] == "{" else f"{{{text}}}", yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        costs = None
    if not isinstance(costs, dict):
        raise InputError(
            "--costs: write them as in a policy: 'pass: {ok: 0, bad: 200}, review: 12'."
        )
    return {key: OnOneLine(cost) if isinstance(cost, dict) else cost for key, cost in costs.items()}
