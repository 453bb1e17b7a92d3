"""Gathering all that was decided under one alias, for the audit document."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from opmetrics.policy import PolicyLike, as_policy
from opmetrics.registry.history import History, read_history
from opmetrics.registry.live import Live
from opmetrics.registry.live_reader import State
from opmetrics.registry.pages import linked
from opmetrics.registry.records import Record
from opmetrics.registry.tags import ACTION_TAG
from opmetrics.report.audit import AuditItem, audit_html
from opmetrics.report.summary import outcome, status
from opmetrics.results.phrases import decision_phrase
from opmetrics.results.result import Result, Run


def audit_page(policy: PolicyLike) -> str:
    """One self-contained page with every change, refusal and rejection. It changes nothing."""
    live = Live.of(as_policy(policy))
    past = read_history(live, state := live.state())
    items = [*(_change(live, past, record) for record in past.entries), *_refusals(live, state)]
    now = f"Nothing is live under {live}."
    if past.moved_by_hand:
        now = f"{live} was moved by hand, and that change is not on record."
    elif state.record is not None:
        now = f"v{state.version} is live, with {decision_phrase(state.record.decision)}."
    return audit_html(f"{live.model}@{live.alias}", now, items, past.missing)


def _change(live: Live, past: History, record: Record) -> AuditItem:
    run, notes = live.reader.run(record.id), []
    if record.override is not None:
        notes.append(f"Override: {record.override}")
    if record.number in past.purged:
        notes.append("Gap: its run was purged, so its report and its gate's settings are missing.")
    has_report = run is not None and record.action not in ("adopted", "rolled_back")
    where = run and Run(id=record.id, experiment_id=run.info.experiment_id)
    return AuditItem(
        at=record.at,
        number=record.number,
        title=f"v{record.version} {record.action.replace('_', ' ')}",
        outcome=f"v{record.version} went live with {decision_phrase(record.decision)}.",
        by=record.by,
        account=record.account,
        reason=record.reason,
        notes=notes,
        approval=record.approval,
        # A rollback keeps the inputs of its day, whose tables did not judge it.
        settings=_logged_policy(live, record.id) | record.inputs.settings,
        tables={} if record.restores else {t.source: t.sha256 for t in record.inputs.data.values()},
        findings=record.findings,
        run=record.id,
        url=linked(where, live.connection.ui).url if where and has_report else None,
    )


def _refusals(live: Live, state: State) -> Iterator[AuditItem]:
    """Each verdict that changed nothing. A proposal that was approved is in its entry instead."""
    names = {live.model, *(summary.names if (summary := live.summary(state)) else ())}
    query = f"tags.`{ACTION_TAG}` = 'none' and attributes.status = 'FINISHED'"
    for run in live.reader.search(names, query):
        run_id = run.info.run_id
        if (text := live.reader.text(run_id, "result.json")) is None:
            continue
        result = Result.from_json(text, f"result.json of run {run_id}")
        if result.alias != live.alias or result.dry_run or result.went_live or not result.verdict:
            continue
        waits = any(
            p.id == run_id and p.is_open and p.parent == state.head for p in state.proposals
        )
        has_lapsed = result.action == "proposed" and not waits
        lapsed = "proposed, and never answered", "It was superseded or withdrawn, or went stale."
        title, said = lapsed if has_lapsed else (status(result), outcome(result) or "")
        yield AuditItem(
            at=datetime.fromtimestamp(run.info.start_time / 1000, UTC),
            title=f"v{result.challenger.version} {title}",
            outcome=said,
            by=result.by or "someone who is not on record",
            reason=result.reason,
            rejection=result.rejection,
            settings=_logged_policy(live, run_id),
            tables={table.source: table.sha256 for table in result.data.tables.values()},
            findings=result.findings,
            run=run_id,
            url=linked(result.run, live.connection.ui).url if result.run else None,
        )


def _logged_policy(live: Live, run_id: str) -> dict[str, Any]:
    return dict(json.loads(live.reader.text(run_id, "policy.json") or "{}"))
