"""The `init` command."""

from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated

import typer

from opmetrics.cli.output import say
from opmetrics.errors import InputError
from opmetrics.uris import public_uri

Column = Annotated[str | None, typer.Option(metavar="COLUMN", help="Default: found by its name.")]


class KindOption(StrEnum):
    CLASSIFICATION = auto()
    EVENTS = auto()
    REGRESSION = auto()
    ACTIONS = auto()


def _cost(of: str) -> object:
    return typer.Option(metavar="COST", help=f"What {of} costs. Asked for if needed.")


def init(
    table: Annotated[str, typer.Argument(metavar="TABLE", help="A model's predictions.")],
    false_positive: Annotated[str | None, _cost("a false alarm")] = None,
    false_negative: Annotated[str | None, _cost("a miss")] = None,
    kind: Annotated[
        KindOption | None,
        typer.Option(case_sensitive=False, help="Default: what the other options imply."),
    ] = None,
    events: Annotated[
        str | None, typer.Option(metavar="TABLE", help="The events, one to a row.")
    ] = None,
    before: Annotated[
        str | None, typer.Option(metavar="TIME", help="How long before an event an alarm counts.")
    ] = None,
    under: Annotated[str | None, _cost("a regression's prediction that is too low")] = None,
    over: Annotated[str | None, _cost("one that is too high")] = None,
    tolerance: Annotated[
        str | None, typer.Option(metavar="WIDTH", help="How far one may be off, such as 5 or 10%.")
    ] = None,
    costs: Annotated[
        str | None,
        typer.Option(metavar="YAML", help="For actions, as in 'pass: {ok: 0, bad: 90}, scrap: 9'."),
    ] = None,
    label: Column = None,
    score: Column = None,
    entity: Column = None,
    time: Column = None,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="A threshold for each of its values.")
    ] = None,
    top: Annotated[
        str | None, typer.Option(metavar="SIZE", help="A ranked queue, such as '60 per day'.")
    ] = None,
    positive_label: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="The label to alarm on, or several with commas."),
    ] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The policy to write.")
    ] = Path("policy.yaml"),
) -> None:
    """Draft a commented policy from a table."""
    import shlex

    from opmetrics.cli.init.drafts import draft_keys
    from opmetrics.cli.init.policy_text import draft_text
    from opmetrics.operations.evaluate import doubts_about_table
    from opmetrics.policy import Policy
    from opmetrics.policy.base import listed

    if output.exists():
        raise InputError(f"{output}: exists already. Remove it, or name another with --output.")
    given = {
        "false_positive": false_positive,
        "false_negative": false_negative,
        "events": events,
        "before": before,
        "under": under,
        "over": over,
        "tolerance": tolerance,
        "costs": costs,
        "label": label,
        "score": score,
        "entity": entity,
        "time": time,
        "by": by,
        "top": top,
        "positive_label": positive_label,
    }
    keys = draft_keys(table, kind and kind.value, given, output.parent)
    try:
        output.write_text(draft_text(keys), encoding="utf-8")
    except OSError as error:
        raise InputError(f"{output}: cannot write the policy ({error.strerror}).") from None
    try:
        policy = Policy.load(output)
        doubts = doubts_about_table(policy, table)
    except InputError as error:
        output.unlink()
        say(draft_text(keys))
        note = f"So {output} was not written. If a key is the fix, add it to the draft above."
        raise InputError(*error.problems, note) from None
    named = policy.to_dict()["columns"]
    named |= {f"score of {key}": name for key, name in named.pop("scores", {}).items()}
    found = [f"{key}: {' + '.join(listed(name or 'none'))}" for key, name in named.items()]
    say(f"Wrote {output}. Check its columns ({', '.join(found)}).")
    for doubt in doubts:
        say(f"Warning: {doubt}", "yellow")
    say(f"Next: {shlex.join(['opmetrics', 'evaluate', str(output), public_uri(table)])}")
    say("For a verdict, add --champion and the live model's table.")
