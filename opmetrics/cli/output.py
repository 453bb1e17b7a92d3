"""What commands print, where, and with which exit status."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from opmetrics.errors import InputError, ServiceError
from opmetrics.uris import redact

if TYPE_CHECKING:
    from opmetrics.results.result import Result

FAILED, BAD_INPUT, BLOCK, INCONCLUSIVE, PROPOSED = 1, 2, 3, 4, 5

PolicyFile = Annotated[Path, typer.Argument(metavar="POLICY", help="The policy's YAML file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON, and nothing else.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Log, but change nothing.")]
NoPrefect = Annotated[
    bool, typer.Option("--no-prefect", help="Run as a plain function, and not as a flow.")
]
By = Annotated[str | None, typer.Option(metavar="NAME", help="Your name, for the record.")]
Details = Annotated[bool, typer.Option("--details", help="Print every metric and table.")]


def _writable(path: Path | None) -> Path | None:
    """Refuse a bad path while the options are read, and so before anything is promoted."""
    if path is None:
        return None
    try:
        existed = path.exists()
        if path.is_file() and path.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"--report {path}: exists, and is not HTML. Name a .html file.")
        path.open("a").close()
        if not existed:
            path.unlink()
    except OSError as error:
        raise InputError(
            f"--report {path}: cannot be written ({error.strerror}). Name a file in a folder that "
            "exists."
        ) from None
    return path


Report = Annotated[
    Path | None,
    typer.Option(metavar="FILE", callback=_writable, help="Write the HTML report here."),
]


def say(text: str, style: str = "", *, stderr: bool = False, wrap: bool = False) -> None:
    from rich.console import Console

    from opmetrics.report.text import WIDTH, plain

    console = Console(stderr=stderr)
    console.print(plain(text, style), soft_wrap=not wrap, width=min(console.width, WIDTH))


def complain(message: str) -> None:
    say(f"Error: {redact(message)}", stderr=True)


@contextmanager
def working(message: str) -> Iterator[None]:
    """Show progress if in a terminal, and keep what libraries print off standard output."""
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    from opmetrics.threads import progress_shown_by

    columns = SpinnerColumn(), message, TimeElapsedColumn(), "{task.description}"
    progress = Progress(*columns, console=(console := Console(stderr=True)), transient=True)
    task = progress.add_task("", total=None)
    with (
        progress if console.is_terminal else nullcontext(),
        progress_shown_by(lambda note: progress.update(task, description=note)),
        redirect_stdout(sys.stderr),
    ):
        yield


def show_result(result: "Result", policy: Path, *, details: bool) -> None:
    from rich.console import Console

    from opmetrics.report.terminal import show

    show(result, Console(), details=details, policy=shlex.quote(str(policy)))


def finish(
    result: "Result", policy: Path, *, as_json: bool, details: bool, report: Path | None
) -> NoReturn:
    """Write a result's report, print the result, and exit with its status."""
    failure = None
    if report is not None:  # first, since printing ends the command if its reader has gone
        from opmetrics.report.html import write_report

        try:
            write_report(result, report)
        except InputError as error:  # the path was good when the work began
            failure = ServiceError(f"{error} The result above stands.")
    if as_json:
        print(result.to_json())
    else:
        show_result(result, policy, details=details)
    if failure is not None:
        raise failure
    if report is not None and not as_json:
        say(f"Report file: {report.absolute()}")
    raise typer.Exit(status_of(result))


def status_of(result: "Result") -> int:
    if result.needs_approval:
        return PROPOSED
    return 0 if not result.is_refused else BLOCK if result.verdict == "block" else INCONCLUSIVE
