"""A decision for the time that it was live, and the prices at which it made its promise."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from opmetrics.decision.decision import Decision
from opmetrics.monitoring.actuals import LiveEntry
from opmetrics.policy import Policy

_PRICES = ("costs", "tolerance", "cascade")
_DECIDING = ("events", "threshold", "capacity", "calibration", "score_type")


@dataclass(frozen=True)
class Promise:
    """One entry of the history, as it is needed to price rows."""

    entry: LiveEntry
    decision: Decision
    until: datetime | None
    """When the next entry replaced it. None while it is live."""
    settings: Mapping[str, Any]
    """The policy's keys when the decision was derived. After a rollback they are older than it."""
    in_force: Mapping[str, Any]
    """The policy's keys while it was live."""

    @property
    def has_other_prices(self) -> bool:
        """Whether the prices in force while it was live differ from those of its promise."""
        shared = self.settings.keys() & self.in_force.keys() & set(_PRICES)
        return any(self.settings[key] != self.in_force[key] for key in shared)

    def pricing(self, policy: Policy) -> Policy:
        """Today's tables and columns at this promise's prices, with rows counted as they came."""
        today, then = policy.to_dict(), self.settings
        keys = {key: then[key] for key in (*_PRICES, *_DECIDING) if key in then}
        events = policy.events.model_dump(mode="json")
        keys["events"] = then["events"] | {key: events[key] for key in ("table", "columns")}
        second = then["cascade"] and (
            policy.columns.second_score or then["columns"]["second_score"]
        )
        keys["columns"] = today.get("columns", {}) | {"second_score": second}
        keys |= dict.fromkeys(("base_rate", "calibrated_at"))
        return policy.changed_by(f"{policy.name}, at the prices of entry {self.entry.number}", keys)
