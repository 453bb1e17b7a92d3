"""What `init` asks of any kind that alarms."""

from collections.abc import Mapping
from typing import Any

from opmetrics.errors import InputError
from opmetrics.kinds.drafting import Draft
from opmetrics.names import label_key
from opmetrics.policy.draft import Example

_EXAMPLE_LIMITS = {"alert_budget": Example("15 per 8h"), "min_recall": Example("70%")}


def threshold_keys(draft: Draft) -> dict[str, str]:
    """`by` if it was given, and examples of the rest."""
    by = draft.given["by"]
    return {"by": draft.guesser.header(by) if by else Example("site"), **_EXAMPLE_LIMITS}


def meaning_of_classes(draft: Draft, columns: Mapping[str, str]) -> dict[str, Any]:
    """The keys `positive_label`, if it is needed, and `score_type`."""
    guesser, keys = draft.guesser, dict[str, Any]()
    labels = guesser.values(columns["label"]) if "label" in columns else []
    if len(labels) > 2 and guesser.numbers(columns["label"]).nunique() > 10:
        raise InputError(
            f'"{columns["label"]}" holds many numbers, not two classes. Pass --kind '
            "regression, or another --label."
        )
    if draft.given["positive_label"] or not set(map(label_key, labels)) <= {"0", "1"}:
        question = f"Which label is an alarm for ({', '.join(labels[:8])})?"
        answer = draft.answer("positive_label", question)
        listed = [answer] if answer in labels else [each.strip() for each in answer.split(",")]
        keys["positive_label"] = listed if len(labels) > 2 else answer
    is_share = guesser.numbers(columns["score"]).dropna().between(0, 1).all()
    return keys | {"score_type": "probability" if is_share else "score"}
