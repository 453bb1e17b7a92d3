"""A record as it is stored: with a summary of the history that led to it."""

import json
from dataclasses import dataclass
from typing import Self

from opmetrics.registry.inputs import Inputs
from opmetrics.registry.records import Record
from opmetrics.stored import Data, Stored
from opmetrics.verdict.safeguards.identity import ScoreSample

SHORT_HASH = 20


class DerivedIn(Data):
    """The record in which a decision was derived. A rollback or an adoption may only copy one."""

    run: str
    inputs: Inputs
    features: tuple[str, ...] | None = None
    """The columns that release 0.1 gave a model that names none, which only its result lists."""


class Summary(Stored):
    """What the gate and serving need of a record's ancestors, so that they need not read them."""

    root: str
    """The id of the oldest record. All the records of one history share it."""
    names: tuple[str, ...]
    """Each name that the model has had. Each has an experiment of its own."""
    versions: tuple[int, ...]
    """Each version that has been live."""
    origin: DerivedIn
    confirmed: Inputs
    """The inputs from which a person last had a decision derived."""
    shared_tables: dict[str, tuple[int, ...]] = {}
    """Where challengers share one table: the versions on record with each `SHORT_HASH` of it."""
    shared_scores: tuple[ScoreSample, ...] = ()
    """The newest samples of that table."""


@dataclass(frozen=True)
class Entry:
    record: Record
    """It has the name that the model had when it was written."""
    summary: Summary | None = None
    """Release 0.1 stored none."""

    def to_json(self) -> str:
        """The record's JSON with one more key, which release 0.1 passes over."""
        summary = self.summary and self.summary.to_dict()
        return json.dumps(self.record.to_dict() | {"summary": summary}, allow_nan=False)

    @classmethod
    def from_json(cls, text: str, name: str) -> Self:
        record, summary = Record.from_json(text, name), json.loads(text).get("summary")
        return cls(record, summary and Summary.from_json(json.dumps(summary), name))
