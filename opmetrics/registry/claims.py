"""A lock on writing the next record, held in MLflow itself.

MLflow has no compare-and-swap, but its database lets only one writer create an experiment of a
given name. A claim is such an experiment, named after the record that is to be followed and
numbered by attempt. Deleting it releases the claim, hides it, and keeps its name taken.

A writer that has waited on one claim for its whole lease assumes that the holder died. A holder
starts no write after half the lease. Each times this on its own clock, so clocks need not agree.
"""

import itertools
import os
import time
import uuid
from dataclasses import dataclass

from mlflow.entities import Experiment

from opmetrics.errors import InputError
from opmetrics.registry.connection import REQUEST_SECONDS, Connection, RaceLostError, RefusedError

LEASE_SECONDS = 3 * REQUEST_SECONDS

_POLL_SECONDS = 0.25


@dataclass(frozen=True)
class Claim:
    connection: Connection
    experiment_id: str
    deadline: float

    def require_time(self) -> None:
        """Raise `RaceLostError` if a write started now might outlast the lease."""
        if time.monotonic() > self.deadline:
            raise RaceLostError

    def release(self) -> None:
        _delete(self.connection, self.experiment_id)


class Claims:
    """The claims on one record."""

    def __init__(self, connection: Connection, model: str, alias: str, record: str | None) -> None:
        self._connection = connection
        self._prefix = f"opmetrics-claim/{model}@{alias}/{record or 'first'}"
        self.found_dead = False
        """Whether another holder's lease ran out while `take` waited."""

    def any_held(self) -> bool:
        claims = itertools.takewhile(bool, map(self._get, itertools.count(1)))
        return any(claim and claim.lifecycle_stage == "active" for claim in claims)

    def take(self) -> Claim:
        """Wait for the record to be free, and claim it."""
        lease, token, attempt = _lease(), uuid.uuid4().hex, 0
        while True:
            attempt += 1
            started = time.monotonic()
            claim = self._get(attempt) or self._create(
                attempt, {"token": token, "lease": str(lease)}
            )
            if claim.tags.get("token") == token:
                return Claim(self._connection, claim.experiment_id, started + lease / 2)
            self._outwait(claim, attempt)

    def _get(self, attempt: int) -> Experiment | None:
        return self._connection.call(
            lambda c: c.get_experiment_by_name(f"{self._prefix}/{attempt}")
        )

    def _create(self, attempt: int, tags: dict[str, str]) -> Experiment:
        """Try to create the claim, and return the winner's. Its token tells who won."""
        return create_once(self._connection, f"{self._prefix}/{attempt}", tags)

    def _outwait(self, claim: Experiment, attempt: int) -> None:
        expiry = time.monotonic() + float(claim.tags.get("lease", LEASE_SECONDS))
        current: Experiment | None = claim
        while current is not None and current.lifecycle_stage == "active":
            if time.monotonic() > expiry:
                self.found_dead = True
                _delete(self._connection, claim.experiment_id)
                return
            time.sleep(_POLL_SECONDS)
            current = self._get(attempt)


def create_once(connection: Connection, name: str, tags: dict[str, str]) -> Experiment:
    """Create an experiment unless another writer is first, and return whichever exists."""
    try:
        connection.call(lambda client: client.create_experiment(name, tags=tags))
    except RefusedError:
        if connection.call(lambda client: client.get_experiment_by_name(name)) is None:
            raise
    created = connection.call(lambda client: client.get_experiment_by_name(name))
    assert created is not None
    return created


def _delete(connection: Connection, experiment_id: str) -> None:
    connection.find(lambda client: client.delete_experiment(experiment_id))


def _lease() -> float:
    setting = os.getenv("OPMETRICS_CLAIM_SECONDS", str(LEASE_SECONDS))
    if not setting.isdigit() or not int(setting):
        raise InputError(f'OPMETRICS_CLAIM_SECONDS is "{setting}". Give whole seconds, such as 30.')
    return float(setting)
