"""How a flow tells Prefect what came of it."""

import re
from typing import cast

from prefect.artifacts import create_markdown_artifact
from prefect.states import Failed

from opmetrics.evaluation.result import Result
from opmetrics.report.markdown import escape, to_markdown
from opmetrics.report.summary import headline


class RefusalError(Exception):
    """Raised to the caller of a flow that refused, so that nothing downstream runs."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return self.result.reason


class BlockedError(RefusalError):
    """The challenger is proven dearer, or breaks a hard requirement."""


class InconclusiveError(RefusalError):
    """The test rows prove too little, so the champion stays."""


def end(result: Result) -> Result:
    """Publish the result as an artifact, and end a refusal as Blocked or Inconclusive."""
    key = re.sub(r"[^a-z0-9]+", "-", f"opmetrics {result.model} {result.alias}".lower()).strip("-")
    create_markdown_artifact(to_markdown(result), key, escape(headline(result)))
    if result.verdict in ("promote", None) or result.action == "overridden":
        return result
    name, error = ("Blocked", BlockedError)
    if result.verdict == "inconclusive":
        name, error = ("Inconclusive", InconclusiveError)  # type: ignore[assignment]
    # Prefect takes a returned state as the flow's own, and raises its data to the caller.
    return cast(Result, Failed(name=name, message=result.reason, data=error(result)))
