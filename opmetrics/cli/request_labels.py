"""The `request-labels` command."""

import csv
from pathlib import Path
from typing import Annotated

import typer

import opmetrics
from opmetrics.cli.output import PolicyFile, say, working
from opmetrics.errors import InputError


def request_labels(
    policy: PolicyFile,
    table: Annotated[str, typer.Argument(metavar="TABLE", help="The challenger's predictions.")],
    budget: Annotated[int, typer.Option(metavar="N", help="About how many rows to pick.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A .csv or .parquet to write.")
    ],
    champion: Annotated[
        str | None, typer.Option(metavar="TABLE", help="The champion's, on the same rows.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed picks the same rows.")] = 0,
) -> None:
    """Pick the unlabelled rows that are worth a label."""
    if output.exists():
        raise InputError(f"{output}: exists already, and may hold labels. Name another file.")
    if output.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"{output}: name a file that ends in .csv or .parquet.")
    with working("Picking rows"):
        from opmetrics.policy import Policy
        from opmetrics.tables.formulas import with_apostrophes

        loaded = Policy.load(policy)
        request = opmetrics.request_labels(loaded, table, champion, budget=budget, seed=seed)
    try:
        if output.suffix.lower() == ".csv":
            # Text is quoted, or a spreadsheet might start a new cell at a semicolon inside it.
            as_text = request.apply(with_apostrophes)
            as_text.to_csv(output, index=False, quoting=csv.QUOTE_NONNUMERIC)
        else:
            request.to_parquet(output, index=False)
    except OSError as error:
        raise InputError(f"{output}: cannot write the request ({error}).") from None
    label = loaded.columns.label
    chance = request.columns[1 if loaded.columns.sole("id") else len(loaded.columns.id or ())]
    known = int(request[label].notna().sum()) if label in request else 0
    kept = f", and the {known:,} that have one already" if known else ""
    say(f"Wrote {output}, with {len(request) - known:,} rows to label{kept}.", wrap=True)
    say(
        f'Give every row a label, in a column "{label}". Then name that file as labels in the '
        f"policy, with labelling: {{probability: {chance}}}.",
        wrap=True,
    )
