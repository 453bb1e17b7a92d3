"""Changing what is live under one alias, atomically.

A change writes its record, copies it into tags of the model version, points another tag at it
(which commits a new threshold), and moves the alias (which commits a new version). Last, a tag of
the registered model notes the record as the head.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from mlflow import MlflowClient

from opmetrics.clients.mlflow_connection import DeniedError, RaceLostError, needing
from opmetrics.clients.mlflow_search import require_aliases
from opmetrics.errors import InputError, ServiceError
from opmetrics.registry import runs, tags
from opmetrics.registry.alias_spelling import require_distinct_alias
from opmetrics.registry.ancestry import summarised
from opmetrics.registry.claims import Claim
from opmetrics.registry.completion import conclude
from opmetrics.registry.live_reader import LiveReader, State
from opmetrics.registry.records import Entry, Record
from opmetrics.registry.tags import HEAD_TAG, RECORD_TAG, Copy
from opmetrics.registry.waiting import Pointer

T = TypeVar("T")


_MAX_RESTARTS = 25
_NOT_IN_URIS = "?\t\r\n"


class Live(LiveReader):
    """One alias of one registered model, which can also be changed."""

    _has_aliases = False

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
        if not self._has_aliases:
            require_aliases(self.connection, self.model)
            self._has_aliases = True

    def state(self) -> State:
        """What is live now. An alias that is new must not be another spelling of an old one."""
        state = super().state()
        if state.version is None and state.head is None:
            require_distinct_alias(self.connection, self.model, self.alias)
        return state

    def commit(self, record: Record, expected: State, closing: Pointer | None = None) -> Record:
        """Make `record` live, or raise `RaceLostError` if the state is no longer `expected`.

        `closing` is the proposal that it answers. Returns the record with its number.
        """
        entry = summarised(self.reader, Entry(record.named(self.model)))
        record, text = entry.record, entry.to_json()
        runs.log_texts(self.connection, record.id, {"record.json": text})
        copy = Copy.of(record.id, text)
        claim = self._claim(record.parent)
        claim.take()
        if self.state() != expected:
            claim.release()
            runs.abandon(self.connection, record.id, record.version)
            raise RaceLostError
        # From here a failure keeps the claim, since a write that timed out may yet arrive.
        self.reader.keep(entry)
        self._copy(claim, record.version, copy)
        self._tag_version(claim, record.version, RECORD_TAG + self.alias, record.id)
        if record.version != expected.version:
            alias, version = self.alias, str(record.version)
            self._write(claim, lambda c: c.set_registered_model_alias(self.model, alias, version))
        if closing is not None:
            self._point(claim, closing)
        self._finish(record, claim)
        return record

    @contextmanager
    def unchanged_from(self, expected: State) -> Iterator[Callable[[Pointer], None]]:
        """Keep other writers out, and give a function that points to a proposal.

        Raises:
            RaceLostError: The state is no longer `expected`.
        """
        claim = self._claim(expected.head)
        claim.take()
        if self.state() != expected:
            claim.release()
            raise RaceLostError
        yield partial(self._point, claim)
        claim.release()  # a failure keeps the claim, as in `commit`

    def _point(self, claim: Claim, pointer: Pointer) -> None:
        key, value = pointer.tag(self.alias)
        self._write(claim, lambda c: c.set_registered_model_tag(self.model, key, value))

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

        with needing(f'EDIT on the registered model "{self.model}"'):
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
