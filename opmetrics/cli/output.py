"""What commands print, where, and with which exit status."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from opmetrics.errors import redact

if TYPE_CHECKING:
    from opmetrics.evaluation.result import Result

FAILED, BAD_INPUT, BLOCK, INCONCLUSIVE = 1, 2, 3, 4

PolicyFile = Annotated[Path, typer.Argument(metavar="POLICY", help="The policy's YAML file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON, and nothing else.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Log, but change nothing.")]
Details = Annotated[bool, typer.Option("--details", help="Print every metric and table.")]


def say(text: str, style: str = "", *, stderr: bool = False, wrap: bool = False) -> None:
    from rich.console import Console

    from opmetrics.report.text import WIDTH, plain

    console = Console(stderr=stderr)
    console.print(plain(text, style), soft_wrap=not wrap, width=min(console.width, WIDTH))


def complain(message: str) -> None:
    say(f"Error: {redact(message)}", stderr=True)


@contextmanager
def working(message: str) -> Iterator[None]:
    """Show that work goes on, in a terminal, and keep what libraries print off standard output."""
    from rich.console import Console

    with Console(stderr=True).status(message), redirect_stdout(sys.stderr):
        yield


def show_result(result: "Result", *, details: bool) -> None:
    from rich.console import Console

    from opmetrics.report.terminal import show

    show(result, Console(), details=details)


def finish(result: "Result", *, as_json: bool, details: bool) -> NoReturn:
    """Print a result, and exit with its status."""
    if as_json:
        print(result.to_json())
    else:
        show_result(result, details=details)
    refusals = {"block": BLOCK, "inconclusive": INCONCLUSIVE}
    raise typer.Exit(0 if result.action == "overridden" else refusals.get(result.verdict or "", 0))
