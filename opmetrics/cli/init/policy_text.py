"""Writes a drafted policy as YAML, with a comment on each key."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

_COMMENTS = {
    "model": "the registered model in MLflow, which the gate needs",
    "predictions": "where the gate finds each version's table",
    "id": "pairs the two models' rows",
    "label": "what really happened",
    "score": "the model's raw output",
    "scores": "each class, and the column of its score",
    "split": "calibration or test",
    "entity": "the device or person; its rows stay in one split",
    "time": "dates, or numbers such as a cycle count",
    "weight": "multiplies each row's counts and costs",
    "positive_label": "the label that an alarm is for",
    "score_type": "probability, logit or score; higher means likelier positive",
    "false_positive": "a false alarm",
    "false_negative": "a miss",
    "under": "below the band: a set price, or as in 10 per unit",
    "over": "above the band",
    "tolerance": "how far a prediction may be off, or {under, over}",
    "table": "one row for each event",
    "start": "when the event began",
    "end": "when it ended",
    "at": "when the event happened",
    "before": "an alarm counts from this long before the event",
    "time_unit": "what the numeric time counts",
    "persistence": "alarm when k of the last n rows reach the threshold",
    "merge_within": "alarms this close together are one episode",
    "min_lead": "a later alarm is priced as a miss",
    "cost_unit": "shown beside each cost",
    "base_rate": "the share of positives in production, if not the table's",
    "volume": "rows scored in production",
    "by": "a threshold for each value of this column",
    "top": "the best rows of each period alarm, up to so many",
    "timezone": "the clock by which a period begins, if not UTC",
    "rows": "the table has few positives, so judge on all of its rows",
    "alert_budget": "true and false alerts together, at most",
    "min_recall": "the least share of positives to catch",
    "margin": "how much more a challenger may cost, at worst",
    "when_unproven": "ship on the estimate when rows are few; keep is the safer choice",
    "strict": "stop a promotion when a table only looks wrong",
    "slices": "block a challenger that costs more in any group of these",
}


class Example(str):
    """A value that is written as a comment, since only the user can know the real one."""


class OnOneLine(dict[str, str]):
    """A mapping that is written between braces."""


class Null(str):
    """A value that is written as YAML's null."""


NO_COLUMN = Null("null")


def stated(keys: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that are not examples."""
    inner = {k: stated(v) if isinstance(v, Mapping) else v for k, v in keys.items()}
    kept = {k: v for k, v in inner.items() if v != {} and not isinstance(v, Example)}
    return {k: None if isinstance(v, Null) else v for k, v in kept.items()}


def draft_text(keys: Mapping[str, Any]) -> str:
    """YAML that holds `keys`, in their order."""
    blocks = ["\n".join(_lines({key: value}, "")) for key, value in keys.items()]
    text = "\n".join(f"\n{block}\n" if "\n" in block else block for block in blocks)
    intro = "# An opmetrics policy. The lines that are commented out are examples: set your own."
    return re.sub(r"\n{3,}", "\n\n", f"{intro}\n\n{text}").rstrip() + "\n"


def _lines(keys: Mapping[str, Any], indent: str) -> Iterator[str]:
    for key, value in keys.items():
        if isinstance(value, Mapping) and not isinstance(value, OnOneLine):
            inside = indent if stated(value) else f"{indent}# "
            yield f"{inside}{_scalar(key)}:"
            yield from _lines(value, f"{inside}  ")
            continue
        if isinstance(value, Example):
            line = f"{indent}{'' if '#' in indent else '# '}{key}: {value}"
        else:
            line = f"{indent}{_scalar(key)}: {_inline(value)}"
        yield f"{line:<36} # {_COMMENTS[key]}" if key in _COMMENTS else line


def _inline(value: OnOneLine | list[str] | str) -> str:
    def inner(text: str) -> str:
        return json.dumps(text) if set(text) & set("{}") else _scalar(text)

    if isinstance(value, list):
        return f"[{', '.join(map(inner, value))}]"
    if isinstance(value, OnOneLine):
        return f"{{{', '.join(f'{inner(key)}: {inner(each)}' for key, each in value.items())}}}"
    return _scalar(value)


def _scalar(value: str) -> str:
    """A YAML scalar, quoted unless it is one plain word, so that a column's name can add no key."""
    is_plain = re.fullmatch(r"[\w./][\w./{}%-]*", value) and value.lower() != "null"
    quoted = json.dumps(value, ensure_ascii=not value.isprintable())
    return value if is_plain or isinstance(value, Null) else quoted
