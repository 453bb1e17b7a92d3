"""The commands that answer a proposal: `approve` and `reject`."""

from typing import TYPE_CHECKING, Annotated

import typer

from opmetrics.cli.output import AsJson, By, NoPrefect, PolicyFile, say
from opmetrics.cli.runner import run

if TYPE_CHECKING:
    from opmetrics.results.result import Result

Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why. It stays on record.")]
Proposal = Annotated[
    str | None, typer.Option(metavar="ID", help="Needed if several wait, or one was superseded.")
]


def approve(
    policy: PolicyFile,
    reason: Reason,
    by: By = None,
    proposal: Proposal = None,
    as_json: AsJson = False,
    no_prefect: NoPrefect = False,
) -> None:
    """Publish the promotion or threshold that waits for approval."""
    options = {"reason": reason, "by": by, "proposal": proposal}
    _show(run("approve", "Approving", policy, no_prefect, **options), as_json=as_json)


def reject(
    policy: PolicyFile,
    reason: Reason,
    by: By = None,
    proposal: Proposal = None,
    as_json: AsJson = False,
    no_prefect: NoPrefect = False,
) -> None:
    """End the proposal that waits for approval."""
    options = {"reason": reason, "by": by, "proposal": proposal}
    _show(run("reject", "Rejecting", policy, no_prefect, **options), as_json=as_json)


def _show(result: "Result", *, as_json: bool) -> None:
    from opmetrics.report.summary import outcome

    if as_json:
        print(result.to_json())
    else:
        say(outcome(result), wrap=True)
