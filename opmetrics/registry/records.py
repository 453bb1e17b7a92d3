"""The immutable record of one change to what is live. History is the chain of their parents."""

import getpass
import hashlib
import json
import os
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import Field

from opmetrics.errors import redact
from opmetrics.evaluation.decision import Decision
from opmetrics.evaluation.result import Result
from opmetrics.evaluation.stored import Data, Stored
from opmetrics.policy import Policy

Change = Literal["promoted", "overridden", "rethresholded", "adopted", "rolled_back"]

_DECIDING_KEYS = (
    "costs",
    "base_rate",
    "volume",
    "threshold",
    "calibration",
    "calibrated_at",
    "score_type",
    "kind",
)


def current_user() -> str:
    """Who to record: `OPMETRICS_USER`, the MLflow login, or the account that runs this."""
    try:
        account = getpass.getuser()
    except (KeyError, OSError):  # a container may run under an id that has no name
        account = "unknown"
    return os.getenv("OPMETRICS_USER") or os.getenv("MLFLOW_TRACKING_USERNAME") or account


class MeasuredRate(Data):
    """A base rate that the watch measured and applied."""

    base_rate: float
    in_place_of: float | None
    """The policy's own value at the time. The measured rate lapses when that changes."""


class DataUsed(Data):
    source: str
    sha256: str


class Inputs(Data):
    """What was in force when a change was made."""

    settings: dict[str, Any]
    """The keys of the policy that a decision is derived from, as they were resolved."""
    measured: MeasuredRate | None = None
    batch: str | None = None
    data: dict[str, DataUsed] = {}

    @classmethod
    def of(
        cls, policy: Policy, measured: MeasuredRate | None, result: Result | None = None
    ) -> "Inputs":
        stated = policy.to_dict()
        tables = {} if result is None else result.data.tables
        return cls(
            settings={key: stated[key] for key in _DECIDING_KEYS if key in stated},
            measured=measured,
            batch=None if result is None else result.data.batch,
            data={k: DataUsed(source=t.source, sha256=t.sha256) for k, t in tables.items()},
        )


class Record(Stored):
    id: str
    """The MLflow run that holds it."""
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
    by: str = Field(default_factory=current_user)
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))


def public_policy(policy: Policy) -> dict[str, Any]:
    """The policy with its defaults filled in, and no secret."""

    def hide(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: hide(inner) for key, inner in value.items()}
        return redact(value) if isinstance(value, str) else value

    filled = policy.model_dump(mode="json")
    # Naming the id or split column makes it required, so their defaults stay unsaid.
    for key in {"id", "split"} - policy.columns.model_fields_set:
        del filled["columns"][key]
    return {key: hide(value) for key, value in filled.items()}


def digest(*parts: Any) -> str:
    """A hash of plain JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
