"""How `init` drafts a policy. Its flags answer first, then the table, then the person."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from opmetrics.errors import InputError
from opmetrics.names import fold
from opmetrics.policy.draft import NO_COLUMN, Example, stated
from opmetrics.tables.parsing.column_guessing import ColumnGuesser
from opmetrics.tables.storage.locator import address_of
from opmetrics.uris import public_uri

_EXAMPLE_COLUMNS = {"entity": "device", "time": "timestamp"}


def flag(key: str) -> str:
    return f"--{key.replace('_', '-')}"


class Draft(ABC):
    """The questions that one kind of problem needs answered before it has a policy.

    Args:
        table: The path or URI of a model's predictions.
        given: The value of each of the command's flags, or None.
        folder: Where the policy is to be saved.
        ask: Puts a question to the person, and gives the answer.
        read: Reads a table whose columns are to be guessed.
    """

    costs: ClassVar[Mapping[str, str]]
    """Each key of `costs`, and what it is the cost of."""
    own_flags: ClassVar[tuple[str, ...]] = ()
    """The flags, beyond those of costs and columns, that this kind has a use for."""
    optional_columns: ClassVar[tuple[str, ...]] = ("id", "split", "entity", "time", "weight")

    def __init__(
        self,
        table: str,
        given: Mapping[str, str | None],
        folder: Path,
        ask: Callable[[str], str],
        read: Callable[[str], ColumnGuesser],
    ) -> None:
        self.table, self.given, self.folder, self.ask, self.read = table, given, folder, ask, read
        self.guesser = read(table)
        self._chosen: dict[str, str] = {}

    @classmethod
    def foreign_flags(cls, given: Mapping[str, str | None]) -> list[str]:
        """Those that were given, and that this kind has no use for."""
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

    @abstractmethod
    def operation(self, columns: Mapping[str, str]) -> dict[str, Any]:
        """The keys that only the operator knows, as examples."""

    def required_columns(self) -> list[str]:
        return ["label", "score", *(key for key in _EXAMPLE_COLUMNS if self.given[key])]

    def answer(self, key: str, question: str) -> str:
        """The value of a flag, or else the person's answer."""
        if not (answer := (self.given[key] or "").strip() or self.ask(question)):
            raise InputError(f"{question} Answer it, or pass {flag(key)}.")
        return answer

    def from_folder(self, table: str) -> str:
        """A path as the policy must write it, which is relative to its own folder."""
        if address_of(table).scheme or Path(table).is_absolute():
            return table
        return Path(os.path.relpath(table, self.folder)).as_posix()

    def column_keys(self) -> dict[str, Any]:
        required = {key: self.column(key) for key in self.required_columns()}
        columns: dict[str, str] = {}
        for key in ("id", "label", "score", "split", "entity", "time", "weight"):
            if key in required:
                columns[key] = required[key]
            elif key in self.optional_columns:
                columns |= self._optional_column(key, {*required.values(), *columns.values()})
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
        listed = ", ".join((likely or self.guesser.headers)[:20])
        return self.guesser.header(self.answer(key, f"Which column is the {key} ({listed})?"))

    def cost_keys(self) -> dict[str, Any]:
        costs = {key: self.answer(key, f"What does {of} cost?") for key, of in self.costs.items()}
        return {key: self.cost_column(key, c) if c[0].isalpha() else c for key, c in costs.items()}

    def cost_column(self, key: str, name: str) -> str:
        """The header of the column that was named for a key of `costs`."""
        return self.guesser.header(name)

    def _template(self) -> str:
        """The table's own place, if a version such as v7 is in its name."""
        version = r"(?<![a-zA-Z0-9])v\d+(?![a-zA-Z0-9])"
        template, versions = re.subn(version, "v{version}", self.from_folder(self.table))
        if versions == 1 and public_uri(template) == template:
            return template
        return Example("v{version}.parquet")
