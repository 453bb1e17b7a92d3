"""What each entry of the history promised: the test result on which its decision went live."""

import json
from datetime import UTC
from itertools import accumulate
from typing import Any

from opmetrics.monitoring.actuals import LiveEntry
from opmetrics.monitoring.promises import Promise
from opmetrics.policy import Policy
from opmetrics.registry.derivation import Derivation
from opmetrics.registry.live import Live, State
from opmetrics.registry.records import Record, public_policy
from opmetrics.results.phrases import threshold_text
from opmetrics.results.result import Metrics, Result


def read_promises(live: Live, state: State, policy: Policy) -> list[Promise]:
    """Every entry, oldest first. One that restored or copied a decision has that one's promise."""
    records = list(live.history(state))[::-1]
    # Writers' clocks may disagree, and no entry can have begun before its parent.
    starts = list(accumulate((record.at.astimezone(UTC) for record in records), max))
    promises = []
    for number, (record, start) in enumerate(zip(records, starts, strict=True), start=1):
        metrics, settings = _promised(live, Derivation.of(live, record).record)
        entry = LiveEntry(
            number=number,
            id=record.id,
            action=record.action,
            version=record.version,
            at=start,
            threshold=threshold_text(record.decision),
            promised_per_row=metrics.get("cost_per_row"),
            promised_metrics=metrics,
        )
        until = starts[number] if number < len(starts) else None
        in_force = public_policy(policy) if until is None else record.inputs.settings
        # With no promise to keep comparable, the prices are those of the entry's own day.
        settings = settings or record.inputs.settings
        promises.append(Promise(entry, record.decision, until, settings, in_force))
    return promises


def _promised(live: Live, record: Record) -> tuple[Metrics, dict[str, Any] | None]:
    """The metrics and the policy of a record's result. An adoption's run holds no result."""
    connection = live.connection
    held = {each.path for each in connection.call(lambda client: client.list_artifacts(record.id))}
    if not {"result.json", "policy.json"} <= held:
        return {}, None
    text = connection.read_text(record.id, "result.json")
    result = Result.from_json(text, f"result.json of run {record.id}")
    logged = json.loads(connection.read_text(record.id, "policy.json"))
    return result.challenger.metrics, logged | record.inputs.settings
