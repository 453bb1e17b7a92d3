"""What `init` asks about events."""

from collections.abc import Mapping
from typing import Any

from opmetrics.errors import InputError, redact
from opmetrics.kinds.alarms.drafting import EXAMPLE_LIMITS, meaning_of_classes
from opmetrics.kinds.drafting import Draft
from opmetrics.names import fold
from opmetrics.policy.draft import Example
from opmetrics.tables.parsing.column_guessing import ColumnGuesser


class EventsDraft(Draft):
    costs = {"false_positive": "one false episode", "false_negative": "one missed event"}
    own_flags = ("positive_label", "events")
    optional_columns = ("id", "split")

    def required_columns(self) -> list[str]:
        return [*([] if self.given["events"] else ["label"]), "score", "entity", "time"]

    def meaning(self, columns: Mapping[str, str]) -> dict[str, Any]:
        return meaning_of_classes(self, columns)

    def operation(self, columns: Mapping[str, str]) -> dict[str, Any]:
        is_dated = self.guesser.has_dates(columns["time"])
        events = self._events_table(columns["entity"]) | {
            "persistence": Example("2/3"),
            "merge_within": Example("10min" if is_dated else "3"),
            "min_lead": Example("2d" if is_dated else "10"),
        }
        budget = {} if is_dated else {"alert_budget": Example("1 per 500 per entity")}
        return {"events": events, "threshold": EXAMPLE_LIMITS | budget}

    def _events_table(self, entity: str) -> dict[str, Any]:
        if (table := self.given["events"]) is None:
            return {}
        guesser = self.read(table)
        if fold(entity) not in map(fold, guesser.headers):
            entity = self._window_column(guesser, "entity")
        window = {key: self._window_column(guesser, key) for key in ("start", "end")}
        columns = {"entity": guesser.header(entity), **window}
        return {"table": redact(self.from_folder(table)), "columns": columns}

    def _window_column(self, guesser: ColumnGuesser, key: str) -> str:
        if len(likely := guesser.candidates(key)) == 1:
            return likely[0]
        question = f"Which column of the events is their {key} ({', '.join(guesser.headers[:20])})?"
        if not (answer := self.ask(question)):
            raise InputError(f'{question} Answer it, or call that column "{key}".')
        return guesser.header(answer)
