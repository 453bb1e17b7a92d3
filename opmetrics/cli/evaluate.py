"""The `evaluate` command."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

import opmetrics
from opmetrics.cli.output import AsJson, Details, PolicyFile, Report, finish, working
from opmetrics.tables.checks.background import second_process
from opmetrics.threads import cores
from opmetrics.uris import public_uri

LARGE_FILE_BYTES = 10_000_000


def evaluate(
    policy: PolicyFile,
    tables: Annotated[
        list[str],
        typer.Argument(metavar="TABLE...", help="A model's predictions, or each candidate's."),
    ],
    champion: Annotated[
        str | None, typer.Option(metavar="TABLE", help="The champion's, on the same rows.")
    ] = None,
    report: Report = None,
    details: Details = False,
    as_json: AsJson = False,
) -> None:
    """Report paired metrics, and a verdict if there is a champion."""
    with working("Evaluating"):
        if len(tables) == 1:
            with second_process() if _is_large_file(tables[0]) else nullcontext():
                result = opmetrics.evaluate(policy, tables[0], champion)
        else:
            result = opmetrics.select(policy, _named(tables), champion)
    finish(result, as_json=as_json, details=details, report=report)


def _is_large_file(table: str) -> bool:
    """Whether a second process for Great Expectations would repay its start."""
    try:
        return Path(table).stat().st_size >= LARGE_FILE_BYTES and cores() > 1
    except (OSError, ValueError):  # a URI, a pattern, or a mistake that the reader will name
        return False


def _named(tables: list[str]) -> dict[str, str]:
    """Each table under its path, less any secret in that."""
    named = {public_uri(table): table for table in tables}
    if len(named) < len(tables):
        raise opmetrics.InputError("A table is given twice. Give each candidate's once.")
    return named
