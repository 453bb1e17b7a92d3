"""The commands on what went live: `history`, `adopt` and `rollback`."""

import textwrap
from contextlib import ExitStack
from itertools import groupby
from typing import TYPE_CHECKING, Annotated

import typer

import opmetrics
from opmetrics.cli.output import AsJson, By, NoPrefect, PolicyFile, Report, say, working
from opmetrics.cli.runner import run
from opmetrics.errors import ServiceError

if TYPE_CHECKING:
    from opmetrics.registry.records import Record

_BASES: dict[str | None, str] = {
    "proof": " by the statistical test",
    "estimate": " on the estimate",
}


def history(policy: PolicyFile, report: Report = None, as_json: AsJson = False) -> None:
    """List what went live, when and why. The report is a document for an audit."""
    with working("Reading the history"):
        past = opmetrics.history(policy)
        if report is not None:
            from opmetrics.registry.audit import audit_page
            from opmetrics.report.html import write_page

            write_page(audit_page(policy), report)
            say(f"Report file: {report.absolute()}", stderr=True)
    if as_json:
        print(past.to_json())
        return
    name = f"{past.model}@{past.alias}"
    is_empty = not (past.entries or past.missing)
    say(f"Nothing is on record for {name}." if is_empty else f"{name}, newest first", "bold")
    if past.moved_by_hand:
        now = "was removed" if past.live_version is None else f"points to v{past.live_version}"
        say(
            f"The alias {now}, which was done by hand. Record it with `opmetrics adopt`.", wrap=True
        )
    for proposal, version in past.waiting.items():
        say(f"Proposal {proposal}, for v{version}, waits for approval.", "yellow")
    entries = {record.number: record for record in past.entries}
    newest_first = range(len(entries) + len(past.missing), 0, -1)
    for is_kept, group in groupby(newest_first, entries.__contains__):
        numbers = list(group)
        if is_kept:
            for number in numbers:
                _show_entry(entries[number], is_purged=number in past.purged)
        else:
            label = f"{numbers[-1]} to {numbers[0]}" if len(numbers) > 1 else numbers[0]
            say(f"\n{label:>3}  missing: a gap, where runs or their files were deleted", "bold")


def _show_entry(record: "Record", *, is_purged: bool) -> None:
    action = record.action.replace("_", " ") + _BASES.get(record.basis, "")
    say(f"\n{record.number:>3}  {action}: {_pair(record)}", "bold")
    notes = [record.reason, *([f"Override: {record.override}"] if record.override else [])]
    notes += [f"Finding ({finding.code}): {finding.message}" for finding in record.findings]
    by = record.by
    if record.approval is not None:
        by = record.approval.by
        notes.append(f"Proposed by {record.by}, as {record.approval.proposal}.")
        notes.append(f"Approved by {by}: {record.approval.reason}")
    if is_purged:
        notes.append("Its run was purged, so any report is missing. It can still be restored.")
    for note in notes:
        say(textwrap.indent(textwrap.fill(note, 75), " " * 5))
    account = f" (account {record.account})" * (record.account not in (None, by))
    say(f"     {record.at:%Y-%m-%d %H:%M} UTC, {by}{account}, run {record.id}", "dim")


def adopt(
    policy: PolicyFile,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="T", help="The raw-score threshold that production uses."),
    ] = None,
    version: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="The live version, if it has no alias. Default: the one in the Production stage.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Record a champion that is already live, as it is."""
    with working("Adopting"):
        from opmetrics.policy import Policy

        loaded = Policy.load(policy)
        with ExitStack() as stack:
            if loaded.costs_variable is not None:
                from opmetrics.clients.prefect_server import prefect_server

                stack.enter_context(prefect_server())
            record = opmetrics.adopt(loaded, threshold, version)
    _show_record(record, as_json=as_json)


def rollback(
    policy: PolicyFile,
    to: Annotated[
        str | None, typer.Option(metavar="ENTRY", help="An entry's number or run id, from history.")
    ] = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="For the history.")] = None,
    by: By = None,
    as_json: AsJson = False,
    no_prefect: NoPrefect = False,
) -> None:
    """Undo the last change: the version and its decision together."""
    is_plain = no_prefect or not _prefect_answers()
    record = run("rollback", "Rolling back", policy, is_plain, to=to, reason=reason, by=by)
    _show_record(record, as_json=as_json)


def _prefect_answers() -> bool:
    """Whether there is a server to tell. A rollback is urgent, so it never waits for one."""
    from opmetrics.clients.prefect_server import has_own_server, prefect_server

    if not has_own_server():
        return False
    try:
        with prefect_server():
            return True
    except ServiceError as error:
        say(f"Warning: Prefect will not show this rollback. {error}", "yellow", stderr=True)
        return False


def _show_record(record: "Record", *, as_json: bool) -> None:
    if as_json:
        print(record.to_json())
    else:
        say(f"{record.model}@{record.alias} is {_pair(record)}. {record.reason}", wrap=True)


def _pair(record: "Record") -> str:
    from opmetrics.results.phrases import threshold_text

    return f"v{record.version} with threshold {threshold_text(record.decision)}"
