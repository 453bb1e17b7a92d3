"""The immutable record of one change to what is live. The history is the chain of their parents."""

import getpass
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import Field

from opmetrics.decision.decision import Decision
from opmetrics.registry.inputs import Inputs
from opmetrics.results.result import Answer, Basis, Finding, ScoreSample
from opmetrics.stored import Data, Stored

Change = Literal["promoted", "overridden", "rethresholded", "adopted", "rolled_back"]


_simulated_time: ContextVar[datetime | None] = ContextVar("simulated_time", default=None)


@contextmanager
def recorded_at(moment: datetime) -> Iterator[None]:
    """Date the records that are made within the block, for a simulated history as in the demo."""
    token = _simulated_time.set(moment)
    try:
        yield
    finally:
        _simulated_time.reset(token)


def current_user() -> str:
    """Who to record: `OPMETRICS_USER`, the MLflow login, or the account that runs this."""
    try:
        account = getpass.getuser()
    except (KeyError, OSError):  # a container may run under an id that has no name
        account = "unknown"
    return os.getenv("OPMETRICS_USER") or os.getenv("MLFLOW_TRACKING_USERNAME") or account


class Record(Stored):
    id: str
    """The MLflow run that holds it."""
    number: int | None = None
    """Its place in the history, from 1. Release 0.1 stored none, and `history` fills those in."""
    parent: str | None
    action: Change
    model: str
    alias: str
    version: int
    decision: Decision
    reason: str
    inputs: Inputs
    restores: str | None = None
    """For a rollback, the record whose version and decision it brought back."""
    scores: tuple[ScoreSample, ...] = ()
    """A sample of each version's table, by which the safeguards know it again."""
    findings: tuple[Finding, ...] = ()
    """What the safeguards found, none of which stopped this change."""
    basis: Basis | None = None
    """What a promotion rests on. None in release 0.1, where that was always proof."""
    unattended: bool = False
    """Whether its inputs went live with no person there to confirm them."""
    override: str | None = None
    """The text of an override, unless it is the `reason` of an `overridden` entry."""
    approval: Answer | None = None
    by: str = Field(default_factory=current_user)
    """Who asked for the change: the name that was stated, the schedule, or else the account."""
    account: str | None = None
    """The account under which it was made. Before release 0.3 that is `by`."""
    at: datetime = Field(default_factory=lambda: _simulated_time.get() or datetime.now(UTC))

    def named(self, model: str) -> "Record":
        """This record under the name that its model has now."""
        if self.model == self.decision.model == model:
            return self
        decision = self.decision.model_copy(update={"model": model})
        return self.model_copy(update={"model": model, "decision": decision})


def digest(*parts: Any) -> str:
    """A hash of plain JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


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
