"""What is live under one alias: reading it, and changing it atomically.

A change writes its record, copies it into tags of the model version, points another tag at it
(which commits a new threshold), and moves the alias (which commits a new version). Last, a tag of
the registered model notes the record as the head. An alias that disagrees with the head was moved
by hand. So two requests to the registry tell what is live.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

from opmetrics.clients.mlflow_connection import Connection, DeniedError, RaceLostError
from opmetrics.clients.mlflow_search import find_model
from opmetrics.errors import InputError, ServiceError
from opmetrics.policy import Policy
from opmetrics.registry import runs, tags
from opmetrics.registry.ancestry import summarised
from opmetrics.registry.claims import Claim
from opmetrics.registry.completion import conclude
from opmetrics.registry.record_reader import RecordReader
from opmetrics.registry.records import Entry, Record, Summary
from opmetrics.registry.tags import HEAD_TAG, RECORD_TAG, Copy

T = TypeVar("T")

HOW_TO_ADOPT = "`opmetrics adopt POLICY`, adding `--threshold T` if production applies its own"

_MAX_RESTARTS = 25
_NOT_IN_URIS = "?\t\r\n"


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

    @property
    def moved_by_hand(self) -> bool:
        """Whether the alias is no longer where the last recorded change left it."""
        if self.record is None:
            return self.version is not None or self.head is not None
        return self.head not in (self.record.id, self.record.parent)

    @property
    def newest(self) -> str | None:
        """The id of the last committed record."""
        return self.record.id if self.record and not self.moved_by_hand else self.head


class Live:
    """One alias of one registered model."""

    def __init__(self, model: str, alias: str) -> None:
        self.alias, self.connection = alias, Connection()
        self.reader = RecordReader(self.connection, model, alias)

    @classmethod
    def of(cls, policy: Policy) -> "Live":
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

    def respelt(self, policy: Policy) -> Policy:
        """The policy, with the registry's spelling of its model."""
        return policy if policy.model == self.model else policy.changed(model=self.model)

    def state(self) -> State:
        """What is live now. It takes several reads, so a state that looks wrong is read again."""
        state = self._read()
        while state.moved_by_hand and state != (state := self._read()):
            time.sleep(0.1)
        return state

    def settle(self) -> tuple[State, bool]:
        """Wait for a change in progress to end, and finish it if its writer died.

        A live record of release 0.1 is then copied into the registry. Returns the state, and
        whether this call finished such a change.
        """
        self.require_writable()
        revived, may_copy = False, True
        while True:
            state = self.state()
            if state.record is None or state.moved_by_hand:
                return state, revived
            claim = self._claim(state.record.parent)
            if state.head != state.record.id or claim.is_held():
                revived |= self._revive(state.record, claim)
            elif may_copy and not state.is_copied:
                may_copy = False
                self._copy_live(state.record, state)
            else:
                return state, revived

    def require_writable(self) -> None:
        """Raise `InputError` if nothing could be made live here, or be served once it was."""
        self.connection.require_writable()
        if found := [each for each in _NOT_IN_URIS if each in self.model]:
            raise InputError(
                f"The model's name {self.model!r} holds {found[0]!r}, so MLflow cannot load it by "
                "a models:/ URI. Rename it in MLflow and in the policy."
            )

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

    def commit(self, record: Record, expected: State) -> Record:
        """Make `record` live, or raise `RaceLostError` if the state is no longer `expected`.

        Returns the record with its number.
        """
        entry = summarised(self.reader, Entry(record.named(self.model)))
        record, text = entry.record, entry.to_json()
        runs.log_texts(self.connection, record.id, {"record.json": text})
        copy = Copy.of(record.id, text)
        claim = self._claim(record.parent)
        claim.take()
        if self.state() != expected:
            claim.release()
            runs.abandon(self.connection, record)
            raise RaceLostError
        # From here a failure keeps the claim, since a write that timed out may yet arrive.
        self.reader.keep(entry)
        self._copy(claim, record.version, copy)
        self._tag_version(claim, record.version, RECORD_TAG + self.alias, record.id)
        if record.version != expected.version:
            alias, version = self.alias, str(record.version)
            self._write(claim, lambda c: c.set_registered_model_alias(self.model, alias, version))
        self._finish(record, claim)
        return record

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
        """That of the whole history, or None if there is none."""
        newest = next(self.reader.walk(state.newest), None)
        return None if newest is None else summarised(self.reader, newest).summary

    def _read(self) -> State:
        if (model := find_model(self.connection, self.model)) is None:
            return State()
        self.reader.model, head = model.name, model.tags.get(HEAD_TAG + self.alias)
        if self.alias not in model.aliases:
            return State(head=head)
        number = int(model.aliases[self.alias])
        version = self._version(number)
        if (entry := self.pointed_to(version)) is None:
            return State(number, None, head, is_lost=RECORD_TAG + self.alias in version.tags)
        is_copied = tags.place_of_current(version.tags, self.alias) is not None
        return State(number, self._own(entry.record, number, head), head, is_copied=is_copied)

    def _version(self, number: int) -> ModelVersion:
        return self.connection.registry.call(lambda c: c.get_model_version(self.model, str(number)))

    def _own(self, record: Record, version: int, head: str | None) -> Record | None:
        """The record, unless it came along with a version that was copied.

        The head follows a renamed model and is never copied, so it tells the two apart.
        """
        is_own = record.version == version and (
            record.model == self.model
            or (head is not None and head in (record.id, record.parent))
            or any(each.record.id == record.id for each in self.reader.walk(head))
        )
        return record.named(self.model) if is_own else None

    def _claim(self, record_id: str | None) -> Claim:
        return Claim(self.connection, self.model, self.alias, record_id)

    def _revive(self, record: Record, claim: Claim) -> bool:
        claim.take()
        now = self.state()
        if now.record != record or (now.head == record.id and not claim.found_dead):
            claim.release()
            return False
        if record.action == "rolled_back":  # its user is likely to run it again
            runs.note_unreported(self.connection, record)
        self._finish(record, claim)
        return True

    def _copy_live(self, record: Record, state: State) -> None:
        entry = summarised(self.reader, self.entry(record))
        copy, claim = Copy.of(record.id, entry.to_json()), self._claim(record.id)
        with suppress(DeniedError):  # a user who may only read can still run a watch
            claim.take()
            if self.state() == state:
                self._copy(claim, record.version, copy)
        claim.release()
        self.reader.keep(entry)

    def _copy(self, claim: Claim, version: int, copy: Copy) -> None:
        place = tags.free_place(self._version(version).tags, self.alias)
        for key, piece in copy.tags(place).items():
            self._tag_version(claim, version, key, piece)
            claim.renew()

    def _tag_version(self, claim: Claim, version: int, key: str, value: str) -> None:
        self._write(claim, lambda c: c.set_model_version_tag(self.model, str(version), key, value))

    def _write(self, claim: Claim, request: Callable[[MlflowClient], Any]) -> None:
        def in_time(client: MlflowClient) -> None:
            claim.require_time()
            request(client)

        self.connection.registry.call(in_time)

    def _finish(self, record: Record, claim: Claim) -> None:
        head = HEAD_TAG + self.alias
        self._write(claim, lambda c: c.set_registered_model_tag(self.model, head, record.id))
        entry, run_tags = self.entry(record), {}
        if entry.summary is not None:
            if (copy := Copy.of(record.id, entry.to_json())).fits(tags.MOST_IN_RUN):
                run_tags = copy.tags(tags.RUN_PLACE)
            run_tags[tags.ROOT_TAG] = entry.summary.root
        conclude(self.reader, record, run_tags)
        claim.release()


def until_committed(attempt: Callable[[], T]) -> T:
    """Run `attempt`, and run it again each time that another writer commits first."""
    for _ in range(_MAX_RESTARTS):
        try:
            return attempt()
        except RaceLostError:
            continue
    raise ServiceError(f"MLflow: other writers came first {_MAX_RESTARTS} times. Run it again.")
