"""What is live under one alias: reading it, and changing it atomically.

A change writes its record, points a tag of the model version at it (which commits a new
threshold), and moves the alias (which commits a new version). Last, a tag of the registered
model notes the record as the head. An alias that disagrees with the head was moved by hand.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from mlflow import MlflowClient

from opmetrics.errors import InputError, ServiceError
from opmetrics.policy import Policy
from opmetrics.registry import runs
from opmetrics.registry.claims import Claim, Claims
from opmetrics.registry.connection import Connection, RaceLostError
from opmetrics.registry.records import Record

T = TypeVar("T")

RECORD_TAG = "opmetrics.record."
"""With the alias appended, the tag of a model version that holds the id of its record."""
HEAD_TAG = "opmetrics.head."
"""With the alias appended, the registered model's tag for the last record whose writer finished."""

_MAX_RESTARTS = 25


@dataclass(frozen=True)
class State:
    version: int | None = None
    """Where the alias points."""
    record: Record | None = None
    """The record that this version's tag points to."""
    head: str | None = None
    """The id of the last record whose writer finished."""

    @property
    def moved_by_hand(self) -> bool:
        """Whether the alias is no longer where the last recorded change left it."""
        if self.record is None:
            return self.version is not None or self.head is not None
        return self.head not in (self.record.id, self.record.parent)


class Live:
    """One alias of one registered model."""

    def __init__(self, model: str, alias: str) -> None:
        self.model, self.alias = model, alias
        self.connection = Connection()
        self._records: dict[str, Record] = {}

    @classmethod
    def of(cls, policy: Policy) -> "Live":
        if policy.model is None:
            raise InputError(
                f"{policy.name}: model is missing. Name the model in MLflow's registry, such as "
                "model: inspection"
            )
        return cls(policy.model, policy.alias)

    def __str__(self) -> str:
        return f"{self.model}@{self.alias}"

    def state(self) -> State:
        """What is live now. It takes several reads, so a state that looks wrong is read again."""
        state = self._read()
        while state.moved_by_hand and state != (state := self._read()):
            time.sleep(0.1)
        return state

    def settle(self) -> tuple[State, bool]:
        """Wait for a change in progress to end, and finish it if its writer died.

        Returns the state, and whether this call finished such a change.
        """
        revived = False
        while True:
            state = self.state()
            if state.record is None or state.moved_by_hand:
                return state, revived
            claims = self._claims(state.record.parent)
            if state.head == state.record.id and not claims.any_held():
                return state, revived
            claim = claims.take()
            now = self.state()
            if now.record == state.record and (claims.found_dead or now.head != state.record.id):
                if state.record.action == "rolled_back":  # its user is likely to run it again
                    runs.note_unreported(self.connection, state.record)
                self._finish(state.record, claim)
                revived = True
            else:
                claim.release()

    def require_recorded(self, state: State) -> None:
        """Raise `InputError` if the alias was set or removed by hand."""
        if not state.moved_by_hand:
            return
        if state.version is None:
            found = f"{self} was removed by hand"
            fix = "Pass --first to start again, or record what is live with"
        else:
            how = "has no decision on record" if state.record is None else "was set by hand"
            found, fix = f"{self} points to v{state.version}, which {how}", "Record it with"
        raise InputError(f"{found}. {fix} `opmetrics adopt POLICY --threshold T`.")

    def commit(self, record: Record, expected: State) -> None:
        """Make `record` live, or raise `RaceLostError` if the state is no longer `expected`."""
        call = self.connection.call
        call(lambda client: client.log_text(record.id, record.to_json(), "record.json"))
        claim = self._claims(record.parent).take()
        if self.state() != expected:
            claim.release()
            runs.abandon(self.connection, record)
            raise RaceLostError
        # From here a failure keeps the claim, since a write that timed out may yet arrive.
        version, tag = str(record.version), RECORD_TAG + self.alias
        self._write(claim, lambda c: c.set_model_version_tag(self.model, version, tag, record.id))
        if record.version != expected.version:
            self._write(
                claim, lambda c: c.set_registered_model_alias(self.model, self.alias, version)
            )
        self._finish(record, claim)

    def record(self, record_id: str) -> Record:
        if record_id not in self._records:
            try:
                text = self.connection.read_text(record_id, "record.json")
            except ServiceError as error:
                raise ServiceError(
                    f"Cannot read the record {record_id} of {self}. {error}"
                ) from None
            self._records[record_id] = Record.from_json(text, f"record {record_id} of {self}")
        return self._records[record_id]

    def record_of(self, version: int, record_id: str) -> Record:
        """The record that a version's tag names, which must be that version's own."""
        record = self.record(record_id)
        if (record.model, record.version) != (self.model, version):
            raise InputError(
                f"{self.model} v{version} has a tag {RECORD_TAG}{self.alias} that belongs to "
                f"{record.model} v{record.version}. Delete the tag, and run `opmetrics adopt`."
            )
        return record

    def history(self, state: State) -> Iterator[Record]:
        """Every committed record, newest first."""
        at = state.record.id if state.record and not state.moved_by_hand else state.head
        while at is not None:
            yield (record := self.record(at))
            at = record.parent

    def _read(self) -> State:
        model = self.connection.find(lambda client: client.get_registered_model(self.model))
        if model is None:
            return State()
        head = model.tags.get(HEAD_TAG + self.alias)
        if self.alias not in model.aliases:
            return State(head=head)
        version = int(model.aliases[self.alias])
        tags = self.connection.call(lambda c: c.get_model_version(self.model, str(version))).tags
        record_id = tags.get(RECORD_TAG + self.alias)
        # A version that was copied from another model brings that model's tags along.
        record = None if record_id is None else self.record(record_id)
        own = record is not None and (record.model, record.version) == (self.model, version)
        return State(version, record if own else None, head)

    def _claims(self, record_id: str | None) -> Claims:
        return Claims(self.connection, self.model, self.alias, record_id)

    def _write(self, claim: Claim, request: Callable[[MlflowClient], Any]) -> None:
        def in_time(client: MlflowClient) -> None:
            claim.require_time()
            request(client)

        self.connection.call(in_time)

    def _finish(self, record: Record, claim: Claim) -> None:
        head = HEAD_TAG + self.alias
        self._write(claim, lambda c: c.set_registered_model_tag(self.model, head, record.id))
        runs.conclude(self.connection, record)
        claim.release()


def until_committed(attempt: Callable[[], T]) -> T:
    """Run `attempt`, and run it again each time that another writer commits first."""
    for _ in range(_MAX_RESTARTS):
        try:
            return attempt()
        except RaceLostError:
            continue
    raise ServiceError(f"MLflow: other writers came first {_MAX_RESTARTS} times. Run it again.")
