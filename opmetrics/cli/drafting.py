"""The `init` command."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from opmetrics.cli.output import say
from opmetrics.errors import InputError, redact

Column = Annotated[str | None, typer.Option(metavar="COLUMN", help="Default: found by its name.")]


def _cost(of: str) -> object:
    return typer.Option(metavar="COST", help=f"What {of} costs. Asked for if needed.")


def init(
    table: Annotated[str, typer.Argument(metavar="TABLE", help="A model's predictions.")],
    false_positive: Annotated[str | None, _cost("a false alarm")] = None,
    false_negative: Annotated[str | None, _cost("a miss")] = None,
    kind: Annotated[
        Literal["classification", "events", "regression"] | None,
        typer.Option(case_sensitive=False, help="Default: what the other options imply."),
    ] = None,
    events: Annotated[
        str | None, typer.Option(metavar="TABLE", help="The events, one to a row.")
    ] = None,
    under: Annotated[str | None, _cost("a regression's prediction that is too low")] = None,
    over: Annotated[str | None, _cost("one that is too high")] = None,
    tolerance: Annotated[
        str | None, typer.Option(metavar="WIDTH", help="How far one may be off, such as 5 or 10%.")
    ] = None,
    label: Column = None,
    score: Column = None,
    entity: Column = None,
    time: Column = None,
    positive_label: Annotated[
        str | None, typer.Option(metavar="LABEL", help="The label that an alarm is for.")
    ] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The policy to write.")
    ] = Path("policy.yaml"),
) -> None:
    """Draft a commented policy from a table."""
    import shlex

    from opmetrics.cli.interview import Interview, doubts
    from opmetrics.policy import Policy
    from opmetrics.policy.draft import draft_text

    if output.exists():
        raise InputError(f"{output}: exists already. Remove it, or name another with --output.")
    given = {
        "false_positive": false_positive,
        "false_negative": false_negative,
        "events": events,
        "under": under,
        "over": over,
        "tolerance": tolerance,
        "label": label,
        "score": score,
        "entity": entity,
        "time": time,
        "positive_label": positive_label,
    }
    keys = Interview(table, kind, given, output.parent).keys()
    try:
        output.write_text(draft_text(keys), encoding="utf-8")
    except OSError as error:
        raise InputError(f"{output}: cannot write the policy ({error.strerror}).") from None
    policy = Policy.load(output)
    found = [f"{key}: {name}" for key, name in policy.to_dict()["columns"].items() if name]
    say(f"Wrote {output}. Check its columns ({', '.join(found)}).")
    for doubt in doubts(policy, table):
        say(f"Warning: {doubt}", "yellow")
    say(f"Next: {shlex.join(['opmetrics', 'evaluate', str(output), redact(table)])}")
