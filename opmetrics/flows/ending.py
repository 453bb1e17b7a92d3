"""How a flow tells Prefect its outcome: an artifact, an event and a final state."""

import re
from pathlib import Path
from typing import Any, cast

from prefect.artifacts import Artifact, create_markdown_artifact
from prefect.events import emit_event
from prefect.results import ResultRecord, ResultRecordMetadata  # type: ignore[attr-defined]
from prefect.states import Completed, Failed

from opmetrics.policy import Policy
from opmetrics.registry.live import Live, State
from opmetrics.report.markdown import escape, to_markdown
from opmetrics.report.summary import headline
from opmetrics.results.result import Result
from opmetrics.tasks.registry import resolve_alias

_EVENTS = {
    "promoted": "promoted",
    "overridden": "promoted",
    "rethresholded": "rethresholded",
    "block": "blocked",
    "inconclusive": "inconclusive",
}


class RefusalError(Exception):
    """Raised to the caller of a flow that refused, so that nothing downstream runs.

    Catch it to handle `BlockedError` and `InconclusiveError` alike. Its text is the result's
    `reason`.

    Attributes:
        result: The `Result`, with the verdict and the metrics behind it.

    Example:
        >>> from opmetrics.flows import gate
        >>> gate("policy.yaml", 7).action
        'promoted'
        >>> try:
        ...     gate("policy.yaml", 6)
        ... except RefusalError as refusal:
        ...     print(type(refusal).__name__, refusal.result.verdict)
        BlockedError block
    """

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return self.result.reason


class BlockedError(RefusalError):
    """The challenger is proven to cost more than the margin allows, or breaks a hard requirement.

    The flow run ends in a failed state named `Blocked`.

    Attributes:
        result: The `Result`, whose verdict is `block`.

    Example:
        >>> issubclass(BlockedError, RefusalError)
        True
    """


class InconclusiveError(RefusalError):
    """The test rows prove too little, so the champion stays.

    The flow run ends in a failed state named `Inconclusive`. More test rows may settle it.

    Attributes:
        result: The `Result`, whose verdict is `inconclusive`.

    Example:
        >>> issubclass(InconclusiveError, RefusalError), issubclass(InconclusiveError, BlockedError)
        (True, False)
    """


_REFUSALS = {
    "block": ("Blocked", BlockedError),
    "inconclusive": ("Inconclusive", InconclusiveError),
}


def begin(path: str | Path, *, dry_run: bool) -> tuple[Policy, Live, State]:
    """Read the policy, and what is live. Unless it is a dry run, finish any interrupted change."""
    live = Live.of(written := Policy.load(path))
    live.require_writable()
    state, revived = (live.state(), False) if dry_run else resolve_alias(live)
    if revived and (record := state.record) is not None and record.action in _EVENTS:
        details = {"action": record.action, "reason": record.reason, "version": record.version}
        details |= {"threshold": record.decision.threshold, "run_id": record.id}
        emit(_EVENTS[record.action], record.model, record.alias, details)
    return live.respelt(written), live, state


def end(result: Result, *, dry_run: bool) -> Result:
    """Announce a result, and end a refusal as Blocked or Inconclusive."""
    announce(result, dry_run=dry_run)
    return refuse(result) if result.action == "none" and result.verdict in _REFUSALS else result


def announce(result: Result, *, dry_run: bool) -> None:
    """Publish a result's artifact and, if it was logged for real, emit its event."""
    publish_markdown(to_markdown(result), headline(result), f"{result.model} {result.alias}")
    outcome = result.verdict if result.action == "none" else result.action
    if outcome not in _EVENTS or result.run is None or dry_run:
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
    emit("proposed" if is_proposal else _EVENTS[outcome], result.model, result.alias, details)


def refuse(result: Result) -> Result:
    """A failed state. Prefect takes it as the flow's own, and raises its data to the caller."""
    name, error = _REFUSALS[result.verdict or ""]
    return cast(Result, Failed(name=name, message=result.reason, data=error(result)))


def skip(why: str | None = None) -> Result | None:
    """End a run that had nothing to do as Skipped, which automations can tell from Completed."""
    nothing: Any = ResultRecord(result=None, metadata=ResultRecordMetadata())
    message = why or "Nothing new to judge."
    return cast(None, Completed(name="Skipped", message=message, data=nothing))


def emit(name: str, model: str | None, alias: str | None, details: dict[str, Any]) -> None:
    resource = {
        "prefect.resource.id": f"opmetrics.model.{model}",
        "prefect.resource.name": f"{model}@{alias}",
    }
    emit_event(f"opmetrics.{name}", resource, payload={"model": model, "alias": alias, **details})


def publish_markdown(markdown: str, description: str, subject: str) -> None:
    create_markdown_artifact(markdown, _artifact_key(subject), escape(description))


def is_published(subject: str) -> bool:
    """Whether this Prefect server has an artifact on a subject."""
    return Artifact.get(_artifact_key(subject)) is not None


def _artifact_key(subject: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", f"opmetrics {subject}".lower()).strip("-")
