"""Telling Prefect what an operation found and did, as events and artifacts."""

import re
from contextlib import suppress
from typing import Any

from prefect.artifacts import Artifact, create_markdown_artifact
from prefect.events import emit_event
from prefect.runtime import flow_run

from opmetrics.clients.prefect_server import server_name
from opmetrics.errors import InputError
from opmetrics.monitoring.actuals import Actuals
from opmetrics.operations.announcements import News, Notice, RateNews, Skipped
from opmetrics.policy import PolicyLike, as_policy
from opmetrics.registry import pages
from opmetrics.registry.overruns import AnnouncedOverruns
from opmetrics.registry.records import Record, digest
from opmetrics.report import actuals as actuals_text
from opmetrics.report import summary
from opmetrics.report.actuals import actuals_markdown
from opmetrics.report.markdown import escape, to_markdown
from opmetrics.results.phrases import decision_phrase
from opmetrics.results.result import Result

_EVENTS = {
    "promoted": "promoted",
    "overridden": "promoted",
    "rethresholded": "rethresholded",
    "proposed": "proposed",
    "rejected": "rejected",
    "rolled_back": "rolled-back",
    "block": "blocked",
    "inconclusive": "inconclusive",
}
_RATE_EVENTS = {"moved": "base-rate-moved", "drift": "score-drift"}
_OVERRUN_KEYS = ("start", "end", "entry", "version", "paid", "promised", "message")


class Announcer:
    """Listens to the operation of one flow run."""

    why_skipped: str | None = None

    def __call__(self, news: News) -> None:
        match news:
            case Result():
                _announce_result(news)
            case Record():
                _announce_record(news)
            case RateNews():
                _announce_rate(news)
            case Actuals():
                _announce_actuals(news)
            case Notice(policy, message):
                _publish(escape(message), "Warning", f"{policy.model} {policy.alias} warning")
            case Skipped():
                self.why_skipped = news.why


def _announce_result(result: Result) -> None:
    """Publish a result's artifact and, if it was logged for real, emit its event."""
    _publish(to_markdown(result), summary.headline(result), f"{result.model} {result.alias}")
    outcome = result.verdict if result.action == "none" else result.action
    if outcome not in _EVENTS or result.run is None or result.dry_run:
        return
    signed = result.rejection or result.approval or result.override
    details = {
        "action": result.action,
        "verdict": result.verdict,
        "basis": result.basis,
        "summary": summary.outcome(result),
        "by": signed.by if signed else result.by,
        "reason": signed.reason if signed else result.reason,
        "proposal": result.proposal,
        "findings": [finding.code for finding in result.findings],
        "version": result.challenger.version,
        "threshold": result.challenger.threshold,
        "run_id": result.run.id,
        "url": result.run.url,
    }
    is_proposal = outcome == "inconclusive" and result.is_rethreshold
    _emit("proposed" if is_proposal else _EVENTS[outcome], result.model, result.alias, details)


def _announce_record(record: Record) -> None:
    live = f"v{record.version} is @{record.alias}, with {decision_phrase(record.decision)}."
    title = f"{record.action.replace('_', ' ').upper()}: {record.model} v{record.version}"
    said = (
        f"# {escape(title)}",
        f"**{escape(live)}**",
        escape(f"{pages.signed(record)} {record.reason}"),
    )
    _publish("\n\n".join(said), title, f"{record.model} {record.alias}")
    if record.action in _EVENTS:
        details = {"action": record.action, "reason": record.reason, "version": record.version}
        details |= {"threshold": record.decision.threshold, "run_id": record.id}
        details |= {"summary": live, "by": record.by}
        _emit(_EVENTS[record.action], record.model, record.alias, details)


def announce_failure(path: PolicyLike, error: Exception) -> None:
    """Emit `opmetrics.failed`, since nobody watches a schedule's runs."""
    model, alias = None, None
    with suppress(InputError):  # the policy itself may be what is wrong
        policy = as_policy(path)
        model, alias = policy.model, policy.alias
    details = {"summary": f"{flow_run.flow_name} failed.", "reason": str(error)}
    _emit("failed", model, alias, details)


def _announce_rate(news: RateNews) -> None:
    reading, model, alias = news.reading, news.policy.model, news.policy.alias
    suggested = "" if news.suggested is None else f"\n\n{to_markdown(news.suggested)}"
    markdown = escape(reading.message) + suggested
    _publish(markdown, f"Base rate: {reading.finding}", f"{model} {alias} watch")
    if reading.finding in _RATE_EVENTS and not news.dry_run:
        _emit(_RATE_EVENTS[reading.finding], model, alias, reading.to_dict())


def _announce_actuals(found: Actuals) -> None:
    """Publish the actuals, and emit an event for each new overrun of cost or of alerts.

    MLflow notes each one, since Prefect may delete old artifacts. Earlier releases left only the
    artifact.
    """
    title = actuals_text.headline(found)
    _publish(actuals_markdown(found), title, f"{found.model} {found.alias} actuals")
    news = [("overrun", "cost-overrun", period) for period in found.overruns]
    news += [("alerts", "over-budget", each) for each in found.periods if each.alerts_allowed]
    if not news:
        return
    assert found.run is not None
    ids = {entry.number: entry.id for entry in found.entries}
    announced = AnnouncedOverruns(found.model, found.alias, server_name())
    for word, event, period in news:
        if (subject := f"{word} {ids[period.entry]} {period.name}") in announced:
            continue
        if Artifact.get(_artifact_key(subject)) is None:
            details = {key: period.to_dict()[key] for key in _OVERRUN_KEYS}
            details |= {"summary": f"{period.name}: {period.message}"}
            details |= {"period": period.name, "run_id": found.run.id, "url": found.run.url}
            _emit(event, found.model, found.alias, details)
            _publish(escape(period.message), f"{title}, {period.name}", subject)
        announced.add(subject)


def _emit(name: str, model: str | None, alias: str | None, details: dict[str, Any]) -> None:
    resource = {
        "prefect.resource.id": f"opmetrics.model.{model}",
        "prefect.resource.name": f"{model}@{alias}",
    }
    emit_event(f"opmetrics.{name}", resource, payload={"model": model, "alias": alias, **details})


def _publish(markdown: str, description: str, subject: str) -> None:
    create_markdown_artifact(markdown, _artifact_key(subject), escape(description))


def _artifact_key(subject: str) -> str:
    """A key in Prefect's alphabet, with a hash if the subject has letters that it lacks.

    >>> _artifact_key("Fraud_EU champion")
    'opmetrics-fraud-eu-champion'
    >>> _artifact_key("検査 champion"), _artifact_key("不正 champion")
    ('opmetrics-champion-65ec2f23', 'opmetrics-champion-d50478b6')
    """
    key = re.sub(r"[^a-z0-9]+", "-", f"opmetrics {subject}".lower()).strip("-")
    return key if subject.isascii() else f"{key}-{digest(subject)[:8]}"
