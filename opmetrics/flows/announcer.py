"""Telling Prefect what an operation found and did, as events and artifacts."""

import re
from typing import Any

from prefect.artifacts import Artifact, create_markdown_artifact
from prefect.events import emit_event

from opmetrics.clients.prefect_server import server_name
from opmetrics.monitoring.actuals import Actuals
from opmetrics.operations.announcements import News, Notice, RateNews, Skipped
from opmetrics.registry.overruns import AnnouncedOverruns
from opmetrics.registry.records import Record, digest
from opmetrics.report import actuals as actuals_text
from opmetrics.report.actuals import actuals_markdown
from opmetrics.report.markdown import escape, to_markdown
from opmetrics.report.summary import headline
from opmetrics.results.result import Result

_EVENTS = {
    "promoted": "promoted",
    "overridden": "promoted",
    "rethresholded": "rethresholded",
    "block": "blocked",
    "inconclusive": "inconclusive",
}
_RATE_EVENTS = {"moved": "base-rate-moved", "drift": "score-drift"}
_OVERRUN_KEYS = ("start", "end", "entry", "version", "paid", "promised", "message")


class Announcer:
    """Listens to the operation of one flow run."""

    why_skipped = "Nothing new to judge."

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
    _publish(to_markdown(result), headline(result), f"{result.model} {result.alias}")
    outcome = result.verdict if result.action == "none" else result.action
    if outcome not in _EVENTS or result.run is None or result.dry_run:
        return
    details = {
        "action": result.action,
        "verdict": result.verdict,
        "basis": result.basis,
        "reason": result.reason,
        "findings": [finding.code for finding in result.findings],
        "version": result.challenger.version,
        "threshold": result.challenger.threshold,
        "run_id": result.run.id,
        "url": result.run.url,
    }
    is_proposal = outcome == "inconclusive" and result.is_rethreshold
    _emit("proposed" if is_proposal else _EVENTS[outcome], result.model, result.alias, details)


def _announce_record(record: Record) -> None:
    if record.action in _EVENTS:
        details = {"action": record.action, "reason": record.reason, "version": record.version}
        details |= {"threshold": record.decision.threshold, "run_id": record.id}
        _emit(_EVENTS[record.action], record.model, record.alias, details)


def _announce_rate(news: RateNews) -> None:
    reading, model, alias = news.reading, news.policy.model, news.policy.alias
    suggested = "" if news.suggested is None else f"\n\n{to_markdown(news.suggested)}"
    markdown = escape(reading.message) + suggested
    _publish(markdown, f"Base rate: {reading.finding}", f"{model} {alias} watch")
    if reading.finding in _RATE_EVENTS and not news.dry_run:
        _emit(_RATE_EVENTS[reading.finding], model, alias, reading.to_dict())


def _announce_actuals(found: Actuals) -> None:
    """Publish the actuals, and emit an event for each overrun that has none yet.

    MLflow notes each one, since Prefect may delete old artifacts. Earlier releases left only the
    artifact.
    """
    title = actuals_text.headline(found)
    _publish(actuals_markdown(found), title, f"{found.model} {found.alias} actuals")
    if not found.overruns:
        return
    assert found.run is not None
    ids = {entry.number: entry.id for entry in found.entries}
    announced = AnnouncedOverruns(found.model, found.alias, server_name())
    for period in found.overruns:
        if (subject := f"overrun {ids[period.entry]} {period.name}") in announced:
            continue
        if Artifact.get(_artifact_key(subject)) is None:
            details = {key: period.to_dict()[key] for key in _OVERRUN_KEYS}
            details |= {"period": period.name, "run_id": found.run.id, "url": found.run.url}
            _emit("cost-overrun", found.model, found.alias, details)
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
