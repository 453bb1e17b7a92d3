"""The `evaluate` command."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

import opmetrics
from opmetrics.cli.output import AsJson, Details, PolicyFile, Report, finish, working
from opmetrics.cli.runner import without_garbage_collection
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
    """Report a model's cost and metrics, and a verdict if there is a champion."""
    is_large = len(tables) == 1 and _is_large_file(tables[0])
    with working("Evaluating"), second_process() if is_large else nullcontext():
        with without_garbage_collection():
            of_one, of_many = opmetrics.evaluate, opmetrics.select  # which imports them
        if len(tables) == 1:
            result = of_one(policy, tables[0], champion)
        else:
            result = of_many(policy, _named(tables), champion)
    finish(result, policy, as_json=as_json, details=details, report=report)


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
