"""The `init` command."""

import sys
from collections.abc import Mapping
from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated, Any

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

    from opmetrics.operations.evaluate import doubts_about_table
    from opmetrics.policy import Policy
    from opmetrics.policy.draft import draft_text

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
        "positive_label": positive_label,
    }
    keys = _draft(table, kind and kind.value, given, output.parent)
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
    found = [f"{key}: {name or 'none'}" for key, name in named.items()]
    say(f"Wrote {output}. Check its columns ({', '.join(found)}).")
    for doubt in doubts:
        say(f"Warning: {doubt}", "yellow")
    say(f"Next: {shlex.join(['opmetrics', 'evaluate', str(output), public_uri(table)])}")


def _draft(
    table: str, kind: str | None, given: Mapping[str, str | None], folder: Path
) -> dict[str, Any]:
    """The keys of a valid policy, of the kind that was asked for or that fits the flags best."""

    from opmetrics.kinds.drafting import flag
    from opmetrics.kinds.lookup import KINDS
    from opmetrics.policy import Policy
    from opmetrics.policy.draft import stated
    from opmetrics.tables.parsing.column_guessing import ColumnGuesser
    from opmetrics.tables.storage.locator import address_of

    drafts = {name: each.draft for name, each in KINDS.items() if each.draft is not None}
    kind = kind or min(drafts, key=lambda name: len(drafts[name].foreign_flags(given)))
    if foreign := drafts[kind].foreign_flags(given):
        raise InputError(f"{flag(foreign[0])} has no use with kind {kind}. Remove it.")
    has_classes = not KINDS[kind].predicts_numbers

    def read(uri: str) -> ColumnGuesser:
        address = address_of(uri)
        return ColumnGuesser.of(address, has_classes=has_classes)

    keys = drafts[kind](table, given, folder, _ask, read).keys(kind)
    Policy.model_validate(stated(keys))
    return keys


def _ask(question: str) -> str:
    say(question, "bold", stderr=True)
    return sys.stdin.readline().strip()
