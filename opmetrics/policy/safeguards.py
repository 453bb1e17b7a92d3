"""The section of a policy on safeguards, and the codes of their findings."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from opmetrics.policy.section import ANY_CASE, Section, listed

Code = Literal[
    "inverted_scores",
    "same_scores",
    "wrong_table",
    "uninformative",
    "unlabelled_disagreements",
    "unanswered_rows",
    "alarms_on_all_or_none",
    "labels_contradict_scores",
    "costs_reveal_label",
    "class_scores",
    "top_class_scores",
    "no_signal",
    "wrong_scale",
    "too_good",
    "repeated_rows",
    "selective_labels",
    "wrong_probabilities",
    "balanced_weights",
    "incomplete_events",
    "large_change",
    "new_rows_differ",
]


class Safeguards(Section):
    """What to do when a table may not be what it claims to be."""

    strict: bool = False
    """Whether a mere suspicion holds a promotion or a new threshold too."""
    accept: Annotated[
        tuple[Annotated[Code, ANY_CASE], ...],
        BeforeValidator(listed, json_schema_input_type=list[Code] | Code),
    ] = ()
    """The [codes](gate.md#safeguards) that you have looked into. They are still recorded."""
