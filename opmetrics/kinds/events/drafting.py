"""What `init` asks about events."""

from collections.abc import Mapping
from typing import Any

from opmetrics.errors import InputError
from opmetrics.kinds.alarms.drafting import meaning_of_classes, threshold_keys
from opmetrics.kinds.drafting import Draft
from opmetrics.names import fold
from opmetrics.policy.draft import Example, stated
from opmetrics.tables.parsing.column_guessing import ColumnGuesser
from opmetrics.uris import public_uri


class EventsDraft(Draft):
    costs = {"false_positive": "one false episode", "false_negative": "one missed event"}
    own_flags = ("positive_label", "events", "before", "by")
    optional_columns = ("id", "split")

    def required_columns(self) -> list[str]:
        """A table needs no entity only if each of its rows has a time of its own."""
        is_named = self.given["entity"] or self.guesser.candidates("entity")
        is_one_stream = not is_named and self.guesser.raw_table.frame[self.column("time")].is_unique
        label, entity = (
            [] if self.given["events"] else ["label"],
            [] if is_one_stream else ["entity"],
        )
        return [*label, "score", *entity, "time"]

    def meaning(self, columns: Mapping[str, str]) -> dict[str, Any]:
        return meaning_of_classes(self, columns)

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
        return {"events": events, "threshold": threshold_keys(self) | budget}

    def cost_column(self, key: str, name: str) -> str:
        table = self.given["events"] if key == "false_negative" else None
        return (self.guesser if table is None else self.read(table)).header(name)

    def _before(self, events: Mapping[str, Any]) -> str | None:
        if "at" not in events.get("columns", ()):
            return self.given["before"]
        return self.answer("before", "How long before an event does an alarm count for it?")

    def _events_table(self, entity: str | None) -> dict[str, Any]:
        if (table := self.given["events"]) is None:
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
        if not (answer := self.ask(question)):
            raise InputError(f'{question} Answer it, or call that column "{key}".')
        return guesser.header(answer)
