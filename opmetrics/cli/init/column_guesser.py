"""Guesses which columns of a table are the label, the score, the id and so on."""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from opmetrics.errors import InputError, suggestion
from opmetrics.names import fold, label_key
from opmetrics.tables.columns import policy_column
from opmetrics.tables.parsing.cells import Cells
from opmetrics.tables.parsing.row_ids import parse_ids
from opmetrics.tables.parsing.vectors import pairs_in
from opmetrics.tables.raw_table import Origin, RawTable, joint_name
from opmetrics.tables.reader import Source, read_raw_tables

_FEW_VALUES = 50
_USUAL_NAMES = {
    "id": r"id|uuid|(row|record|sample)_?id",
    "label": r"labels?|y|y_true|target|truth|ground_truth|actual|outcome|class|true_\w+",
    "score": r"(\w+_)?(scores?|proba?|probability|logit)|y_(pred|hat)|(p|predict(ion|ed))(_\w+)?",
    "split": r"split",
    "entity": r"(entity|device|machine|patient|unit|engine|asset|stream|customer|user)(_?id)?"
    r"|(unique|series)_id",
    "time": r"time|timestamp|date|datetime|ts|ds|cycle|\w+_at",
    "cutoff": r"cutoff(_(date|time))?|forecast_(origin|horizon)",
    "start": r"(\w+_)?(start|begin|from)(_\w+)?",
    "end": r"(\w+_)?(end|stop|until|to)(_\w+)?",
    "weight": r"(sampl(e|ing)_)?weight",
}


@dataclass(frozen=True)
class ColumnGuesser:
    """Guesses what each column of a table is for, from its name and its cells."""

    raw_table: RawTable
    has_classes: bool = True
    """Whether its label is one of two classes, and not a number."""

    @classmethod
    def of(cls, source: Source, *, has_classes: bool = True) -> Self:
        raw_tables = read_raw_tables(source, None, "the table")
        frame = pd.concat([raw_table.frame for raw_table in raw_tables], ignore_index=True)
        origin = Origin(joint_name(raw_table.origin for raw_table in raw_tables), len(frame))
        if frame.empty:
            raise InputError(f"{origin.name}: has no rows. Write the predictions to it.")
        return cls(replace(raw_tables[0], frame=frame, origin=origin), has_classes)

    @property
    def headers(self) -> list[str]:
        return list(self.raw_table.frame.columns)

    def candidates(self, key: str) -> list[str]:
        """The columns that may be the one for `key`. If it is not just one, the user is asked."""
        found = self._likeliest(key)
        if key == "label" and self.has_classes and len(found) == 1 and self._is_cut(found[0]):
            return [*found, *(h for h in self.headers if h not in found and self._fits(h, key))]
        return found

    def can_be(self, header: str, key: str) -> bool:
        """Whether an evaluation would accept the column's cells for an optional key.

        A split column is always accepted. It may mark training rows, and those must cause an error.
        """
        cells = Cells(self.raw_table, header)
        match key:
            case "id":
                return cells.ids().is_unique and not cells.problems
            case "entity":
                return len(cells.groups().categories) > 1 and not cells.problems
            case "time":
                cells.times()
            case "weight":
                return bool((cells.numbers() >= 0).all())
        return not cells.problems

    def forecast_id(self, entity: str | None, time: str | None) -> list[str]:
        """The columns that together tell a forecast's rows apart. Empty for any other table.

        In other tables an entity may have two rows at one time, even if it has none in this one.
        """
        cutoffs = self.candidates("cutoff")[:1] if time else []
        names = [*dict.fromkeys(filter(None, (entity, time, *cutoffs)))]
        if not (cutoffs or fold(time) == "ds") or len(names) < 2:
            return []
        problems: list[str] = []
        ids = parse_ids(self.raw_table, policy_column("id", tuple(names), "id"), problems)
        return names if ids.is_unique and not problems else []

    def _is_cut(self, header: str) -> bool:
        """Whether a column of two values is a score cut at a threshold, and so a prediction."""
        if len(self.values(header)) != 2:
            return False
        text = Cells(self.raw_table, header).text()
        for score in self._likeliest("score")[:20]:
            ranges = self.numbers(score).groupby(text.to_numpy()).agg(["min", "max"])
            if score != header and ranges["max"].min() < ranges["min"].max():
                return True
        return False

    def _likeliest(self, key: str) -> list[str]:
        """The column called `key`; else those that fit it by name and cells; else by cells."""
        if exact := [header for header in self.headers if fold(header) == key]:
            return exact
        named = [h for h in self.headers if re.fullmatch(_USUAL_NAMES[key], _word(h))]
        if fitting := [header for header in named if self._fits(header, key)]:
            return fitting
        if key == "id":
            ids = [h for h in self.headers if re.search(r"_(id|no|number)$|serial", _word(h))]
            return [header for header in ids if self._fits(header, key)]
        if key in ("label", "score", "split"):
            others = [h for h in self.headers if not _is_usual(h) or h in named]
            several = [h for h in named if key == "label" and 2 < len(self.values(h)) < _FEW_VALUES]
            return several + [header for header in others if self._fits(header, key)]
        return []

    def header(self, name: str) -> str:
        """The header that matches `name`, exactly or else in another letter case."""
        if alike := [header for header in self.headers if fold(header) == fold(name)]:
            return name if name in alike else alike[0]
        raise InputError(
            f'{self.raw_table.origin.name}: no column "{name}". It has: '
            f"{', '.join(self.headers[:20])}.{suggestion(name, self.headers)}"
        )

    def values(self, header: str) -> list[str]:
        """A column's first few distinct cells. Spellings such as `TRUE` and `yes` count as one."""
        distinct = Cells(self.raw_table, header).text().unique()[:_FEW_VALUES]
        return sorted({label_key(cell): cell for cell in distinct if cell}.values())

    def numbers(self, header: str) -> "pd.Series[float]":
        cells = Cells(self.raw_table, header)
        pairs = pairs_in(cells.stored)
        return pd.Series(cells.numbers() if pairs is None else pairs[:, 1])

    def has_vectors(self, header: str) -> bool:
        return pairs_in(self.raw_table.frame[header]) is not None

    def has_dates(self, header: str) -> bool:
        return Cells(self.raw_table, header).times().dtype.kind == "M"

    def _fits(self, header: str, key: str) -> bool:
        match key:
            case "id":
                return Cells(self.raw_table, header).raw.is_unique
            case "entity":
                return not Cells(self.raw_table, header).raw.is_unique
            case "split":
                return set(map(fold, self.values(header))) == {"calibration", "test"}
            case "label" | "score" if not self.has_classes:
                return bool(self.numbers(header).notna().mean() > 0.5)
            case "label":
                return len(self.values(header)) == 2 and not self._fits(header, "split")
            case "score":
                numbers = self.numbers(header)
                return bool(numbers.notna().mean() > 0.5 and np.any(numbers.dropna() % 1))
        return True


def _word(header: str) -> str:
    return re.sub(r"\W+", "_", fold(header))


def _is_usual(header: str) -> bool:
    return any(re.fullmatch(names, _word(header)) for names in _USUAL_NAMES.values())
