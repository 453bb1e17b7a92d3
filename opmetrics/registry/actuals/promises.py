"""What each entry of the history promised: the test result on which its decision went live."""

import json
from datetime import UTC
from itertools import accumulate
from typing import Any

from opmetrics.monitoring.actuals import LiveEntry
from opmetrics.monitoring.promises import Promise
from opmetrics.policy import Policy
from opmetrics.registry.derivation import Derivation
from opmetrics.registry.history import read_history
from opmetrics.registry.live import Live, State
from opmetrics.registry.records import public_policy
from opmetrics.registry.storage.entry import DerivedIn
from opmetrics.results.phrases import threshold_text
from opmetrics.results.result import Metrics, Result


def read_promises(live: Live, state: State, policy: Policy) -> list[Promise]:
    """Every entry, oldest first. One that restored or copied a decision has that one's promise."""
    records = read_history(live, state).entries
    # Writers' clocks may disagree, and no entry can have begun before its parent.
    starts = list(accumulate((record.at.astimezone(UTC) for record in records), max))
    promises = []
    for after, (record, start) in enumerate(zip(records, starts, strict=True), start=1):
        assert record.number is not None
        metrics, settings = _promised(live, Derivation.of(live, record).origin)
        entry = LiveEntry(
            number=record.number,
            id=record.id,
            action=record.action,
            version=record.version,
            at=start,
            threshold=threshold_text(record.decision),
            promised_per_row=metrics.get("cost_per_row"),
            promised_metrics=metrics,
        )
        until = starts[after] if after < len(starts) else None
        if until is not None and records[after].parent != record.id:
            until = start  # a lost entry replaced it, and nothing says when, so it prices no row
        in_force = public_policy(policy) if until is None else record.inputs.settings
        # With no promise to keep comparable, the prices are those of the entry's own day.
        settings = settings or record.inputs.settings
        promises.append(Promise(entry, record.decision, until, settings, in_force))
    return promises


def _promised(live: Live, origin: DerivedIn) -> tuple[Metrics, dict[str, Any] | None]:
    """The metrics and the policy of a record's result. An adoption or a purged run has none."""
    text = live.reader.text(origin.run, "result.json")
    if text is None or (policy := live.reader.text(origin.run, "policy.json")) is None:
        return {}, None
    result = Result.from_json(text, f"result.json of run {origin.run}")
    return result.challenger.metrics, json.loads(policy) | origin.inputs.settings
