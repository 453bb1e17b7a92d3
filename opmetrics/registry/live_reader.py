"""Reading what is live under one alias. It takes two requests to the registry, and writes nothing.

A version's tag points to its record, and a tag of the registered model names the last record whose
writer finished. An alias that disagrees with that one was moved by hand.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

from mlflow.entities.model_registry import ModelVersion

from opmetrics.clients.mlflow_connection import Connection
from opmetrics.clients.mlflow_search import find_model, find_version
from opmetrics.errors import InputError
from opmetrics.registry import tags
from opmetrics.registry.ancestry import (
    features_of,
    origin_of,
    summarised,
    was_scored_without_record,
)
from opmetrics.registry.record_reader import RecordReader
from opmetrics.registry.records import DerivedIn, Entry, Record, Summary
from opmetrics.registry.tags import HEAD_TAG, RECORD_TAG
from opmetrics.registry.waiting import Pointer, Sort
from opmetrics.serving.method import ScoringMethod

if TYPE_CHECKING:
    from opmetrics.policy import Policy

HOW_TO_ADOPT = "`opmetrics adopt POLICY`, adding `--threshold T` if production applies its own"


@dataclass(frozen=True)
class State:
    version: int | None = None
    """Where the alias points."""
    record: Record | None = None
    """The record that this version's tag points to."""
    head: str | None = None
    """The id of the last record whose writer finished."""
    is_lost: bool = False
    """Whether the version's tag points to a record that no longer exists."""
    is_copied: bool = field(default=True, compare=False)
    """False if the record is in its run alone, as it is of release 0.1 or its copy is damaged."""
    proposals: tuple[Pointer, ...] = ()

    @property
    def moved_by_hand(self) -> bool:
        """Whether the alias is no longer where the last recorded change left it."""
        if self.record is None:
            return self.version is not None or self.head is not None
        return self.head not in (self.record.id, self.record.parent)

    def proposal(self, sort: Sort) -> Pointer | None:
        return next((each for each in self.proposals if each.sort == sort), None)

    @property
    def newest(self) -> str | None:
        """The id of the last committed record."""
        return self.record.id if self.record and not self.moved_by_hand else self.head


class LiveReader:
    """One alias of one registered model."""

    def __init__(self, model: str, alias: str) -> None:
        self.alias, self.connection = alias, Connection()
        self.reader = RecordReader(self.connection, model, alias)

    @classmethod
    def of(cls, policy: "Policy") -> Self:
        if policy.model is None:
            raise InputError(
                f"{policy.name}: model is missing. Name the model in MLflow's registry, such as "
                "model: inspection"
            )
        return cls(policy.model, policy.alias)

    @property
    def model(self) -> str:
        """The model's name. Once it is read, this is the registry's spelling: MySQL takes any."""
        return self.reader.model

    def __str__(self) -> str:
        return f"{self.model}@{self.alias}"

    def respelt(self, policy: "Policy") -> "Policy":
        """The policy, with the registry's spelling of its model."""
        return policy if policy.model == self.model else policy.changed(model=self.model)

    def state(self) -> State:
        """What is live now. It takes several reads, so a state that looks wrong is read again."""
        state = self._read()
        while state.moved_by_hand and state != (state := self._read()):
            time.sleep(0.1)
        return state

    def require_recorded(self, state: State) -> None:
        """Raise `InputError` if the alias was set or removed by hand, or its record is lost."""
        if not state.moved_by_hand:
            return
        fix = "Record what is live with"
        if state.version is None:
            found = f"{self} was removed by hand"
            fix = "Pass --first to start again, or record what is live with"
        elif state.is_lost:
            found = f"{self} points to v{state.version}, whose record is gone with its run's files"
            fix = "Bring those back, or record what is live with"
        else:
            how = "has no decision on record" if state.record is None else "was set by hand"
            found = f"{self} points to v{state.version}, which {how}"
        raise InputError(f"{found}. {fix} {HOW_TO_ADOPT}.")

    def entry(self, record: Record) -> Entry:
        """A record that was read here, as it is stored."""
        return self.reader.find(record.id) or Entry(record)

    def pointed_to(self, version: ModelVersion) -> Entry | None:
        """The entry that a version's tag names, whoever wrote it. None if absent or lost."""
        self.reader.note(version.tags)
        record_id = version.tags.get(RECORD_TAG + self.alias)
        return None if record_id is None else self.reader.find(record_id)

    def record_of(self, version: ModelVersion) -> Record | None:
        """The record that a version's tag names. None if it has none of its own, or it is lost."""
        if (entry := self.pointed_to(version)) is None:
            return None
        self.reader.model = version.name
        head = None if entry.record.model == self.model else self.state().newest
        return self._own(entry.record, int(version.version), head)

    def history(self, state: State, limit: int | None = None) -> Iterator[Record]:
        """The committed records that are not lost, newest first."""
        return (each.record.named(self.model) for each in self.reader.walk(state.newest, limit))

    def summary(self, state: State) -> Summary | None:
        """The summary of the whole history, or None if the history is empty."""
        newest = next(self.reader.walk(state.newest), None)
        return None if newest is None else summarised(self.reader, newest).summary

    def origin(self, record: Record) -> DerivedIn:
        """Where a record's decision was derived. A rollback or an adoption may only copy one."""
        return origin_of(self.reader, self.entry(record))

    def method(self, record: Record) -> ScoringMethod:
        """How a record's version was scored when its decision was derived."""
        origin, decision = self.origin(record), record.decision
        if origin.inputs.method is not None:
            return origin.inputs.method
        features = features_of(self.reader, origin, decision)
        is_first = was_scored_without_record(origin, decision)
        inputs = None if features is None else dict.fromkeys(features, "")
        return ScoringMethod(release="0.1" if is_first else "0.2", inputs=inputs)

    def last_method(self, version: int) -> ScoringMethod | None:
        """The scoring method of a version's last decision, or None if it was never live."""
        found = find_version(self.connection, self.model, version)
        record = None if found is None else self.record_of(found)
        return None if record is None else self.method(record)

    def _read(self) -> State:
        if (model := find_model(self.connection, self.model)) is None:
            return State()
        self.reader.model, head = model.name, model.tags.get(HEAD_TAG + self.alias)
        state = State(head=head)
        if self.alias in model.aliases:
            state = self._at(int(model.aliases[self.alias]), head)
        return replace(state, proposals=Pointer.read(model.tags, self.alias))

    def _at(self, number: int, head: str | None) -> State:
        version = self._version(number)
        if (entry := self.pointed_to(version)) is None:
            return State(number, None, head, is_lost=RECORD_TAG + self.alias in version.tags)
        is_copied = tags.place_of_current(version.tags, self.alias) is not None
        return State(number, self._own(entry.record, number, head), head, is_copied=is_copied)

    def _version(self, number: int) -> ModelVersion:
        return self.connection.registry.call(lambda c: c.get_model_version(self.model, str(number)))

    def _own(self, record: Record, version: int, head: str | None) -> Record | None:
        """The record, or None if its tags were copied here with another model's version.

        The head follows a renamed model and is never copied, so it tells the two apart.
        """
        is_own = record.version == version and (
            record.model == self.model
            or (head is not None and head in (record.id, record.parent))
            or any(each.record.id == record.id for each in self.reader.walk(head))
        )
        return record.named(self.model) if is_own else None
