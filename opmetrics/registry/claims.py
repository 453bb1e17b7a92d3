"""A lock on writing the next record, held in MLflow itself.

MLflow has no compare-and-swap, but its database lets only one writer create an experiment of a
given name. A claim is such an experiment, named after the record that is to be followed and
numbered by attempt. Deleting it releases the claim, hides it, and keeps its name taken. A claim
also ends when the next number is created, since on some servers only its holder may delete it.

A writer that has waited on one claim for its whole lease assumes that the holder died. A holder
starts no write after half the lease. Each times this on its own clock, so clocks need not agree.
"""

import os
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass

from opmetrics.clients.mlflow_connection import (
    REQUEST_SECONDS,
    Connection,
    DeniedError,
    RaceLostError,
    RefusedError,
    once_visible,
)
from opmetrics.errors import InputError

LEASE_SECONDS = 3 * REQUEST_SECONDS

_POLL_SECONDS = 0.25
_MOST_HIDDEN = 50
"""So many unreadable claims on one record mean that the server denies this user everything."""


@dataclass(frozen=True)
class _Attempt:
    """One numbered claim, as far as this user may read it. An unreadable one has no id."""

    lease: float
    experiment_id: str | None = None
    token: str | None = None
    is_released: bool = False


class Claim:
    """One writer's claim on one record, before and after it is taken."""

    def __init__(self, connection: Connection, model: str, alias: str, record: str | None) -> None:
        self._connection = connection
        self._prefix = f"opmetrics-claim/{model}@{alias}/{record or 'first'}"
        self._lease, self._token = _lease(), uuid.uuid4().hex
        self._hidden: set[int] = set()
        self._number, self._started = 0, 0.0
        self._held: _Attempt | None = None
        self.found_dead = False
        """Whether another holder's lease ran out while `take` waited."""

    def is_held(self) -> bool:
        """Whether some writer can be seen to hold the record."""
        number, last = 1, None
        while (attempt := self._get(number)) is not None:
            number, last = number + 1, attempt
        return last is not None and last.experiment_id is not None and not last.is_released

    def take(self) -> None:
        """Wait for the record to be free, and claim it."""
        while (other := self._try_next()) is not None:
            self._outwait(other)

    def require_time(self) -> None:
        """Raise `RaceLostError` if a write started now might outlast the lease."""
        if time.monotonic() > self._started + self._lease / 2:
            raise RaceLostError

    def renew(self) -> None:
        """Start a new lease if much of this one has passed, by taking the next number."""
        if time.monotonic() < self._started + self._lease / 4:
            return
        old = self._held
        if self._try_next() is not None:
            raise RaceLostError
        self._delete(old)

    def release(self) -> None:
        self._delete(self._held)

    def _try_next(self) -> _Attempt | None:
        """Take the next number, or return the claim of whoever has it. The token tells who won."""
        self._number, started = self._number + 1, time.monotonic()
        attempt = self._get(self._number) or self._create(self._number)
        if attempt.token != self._token:
            return attempt
        self._held, self._started = attempt, started
        return None

    def _outwait(self, other: _Attempt) -> None:
        expiry, current = time.monotonic() + other.lease, other
        while not current.is_released and self._get(self._number + 1) is None:
            if time.monotonic() > expiry:
                self.found_dead = True
                self._delete(other)
                return
            time.sleep(_POLL_SECONDS)
            if (again := self._get(self._number)) is None:  # it was released, and then purged
                return
            current = again

    def _get(self, number: int) -> _Attempt | None:
        name = f"{self._prefix}/{number}"
        try:
            found = self._connection.call(lambda client: client.get_experiment_by_name(name))
        except DeniedError:
            self._hidden.add(number)
            if len(self._hidden) > _MOST_HIDDEN:
                raise
            return _Attempt(self._lease)
        if found is None:
            return None
        lease = float(found.tags.get("lease", LEASE_SECONDS))
        is_released = found.lifecycle_stage != "active"
        return _Attempt(lease, found.experiment_id, found.tags.get("token"), is_released)

    def _create(self, number: int) -> _Attempt:
        name, tags = f"{self._prefix}/{number}", {"token": self._token, "lease": str(self._lease)}
        try:
            created = self._connection.call(lambda c: c.create_experiment(name, tags=tags))
        except RefusedError:  # the name is taken, perhaps by this request before its reply was lost
            if (winner := once_visible(lambda: self._get(number))) is None:
                raise
            return winner
        return _Attempt(self._lease, created, self._token)

    def _delete(self, attempt: _Attempt | None) -> None:
        if attempt is not None and (experiment_id := attempt.experiment_id) is not None:
            with suppress(DeniedError):
                self._connection.find(lambda client: client.delete_experiment(experiment_id))


def _lease() -> float:
    setting = os.getenv("OPMETRICS_CLAIM_SECONDS", str(LEASE_SECONDS))
    if not setting.isdigit() or not int(setting):
        raise InputError(f'OPMETRICS_CLAIM_SECONDS is "{setting}". Give whole seconds, such as 30.')
    return float(setting)
