"""A result as MLflow's flat metrics and parameters."""

import hashlib
import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from opmetrics.metrics.calibrators import LOWEST
from opmetrics.results.result import ModelResult, Result

_MAX_PARAMETER = 6_000
_FIRST_SCREEN = 7
_LEADING = (
    *("cost_per_week", "cost_per_row"),
    *("within_tolerance", "under_tolerance", "over_tolerance", "mae", "rmse"),
    *("false_episodes", "events_in_time", "median_lead"),
    *("wrong_actions", "macro_recall", "best_action_share", "likeliest_accuracy"),
    *("false_alarms_per_event", "recall", "precision", "f1", "auroc", "average_precision"),
)
"""MLflow's compare page sorts by name, so the first of these are logged again under a number."""


def legal(name: str) -> str:
    """A part of a metric key that MLflow accepts, and that no other name maps to.

    >>> legal("night"), legal("a@b"), legal("a=b")
    ('night', 'a_b.7508d8b5', 'a_b.42144f39')
    """
    safe = re.sub(r"[^a-z0-9_-]", "_", name.lower())[:60]
    return name if safe == name else f"{safe}.{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def legal_key(key: str) -> str:
    """A metric's key, of which the part after a slash is the user's name for a class or action."""
    family, slash, member = key.partition("/")
    return family + slash + legal(member) if member else key


def model_metrics(result: Result, model: ModelResult) -> dict[str, float]:
    """The same keys for either model of a result, with NaN where a value is undefined."""
    values = {legal_key(key): value for key, value in model.metrics.items()}
    values["threshold"] = None if model.threshold == LOWEST else model.threshold
    leading = [key for key in _LEADING if key in model.metrics][:_FIRST_SCREEN]
    values |= {f"{place}_{key}": values[key] for place, key in enumerate(leading, start=1)}
    for piece in result.rivals[0].slices if result.rivals else ():
        loss = piece.challenger_loss if model is result.challenger else piece.rival_loss
        values[f"slice/{legal(piece.column)}/{legal(piece.value)}/loss_per_row"] = loss
    return {key: math.nan if value is None else float(value) for key, value in values.items()}


def parameters(content: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Nested keys joined by dots, without those that have no value."""
    for name, value in content.items():
        key = legal(name)
        if isinstance(value, Mapping):
            yield from parameters(value, f"{prefix}{key}.")
        elif value not in (None, []):
            text = value if isinstance(value, str) else json.dumps(value)
            yield prefix + key, text[:_MAX_PARAMETER]
