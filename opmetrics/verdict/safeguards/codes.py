"""Each safeguard's code, with when it stops a promotion, its likely cause and its fix."""

from dataclasses import dataclass
from typing import Literal

from opmetrics.policy.sections import Code, Safeguards
from opmetrics.results.result import Finding


@dataclass(frozen=True)
class Safeguard:
    holds: Literal["always", "strict"]
    found_when: str
    """When the safeguard fires, as the manual states it."""
    cause_and_fix: str


# fmt: off
SAFEGUARDS: dict[Code, Safeguard] = {
    "inverted_scores": Safeguard("always",
        "A classifier's AUROC is clearly under 0.45 in either split. With several classes, this is "
        "checked for each pair, and both must also fit another column better than their own. "
        "Events are not checked",
        "The table probably has the other class's probability, or the policy names the wrong "
        "class. Write each class's own score, or correct positive_label or columns.scores."),
    "same_scores": Safeguard("always",
        "The challenger's table has the same scores as a model that it is compared with, apart "
        "from rounding. This is not checked where the gate scored both models itself",
        "One table is probably a copy of the other, or both models were loaded through the alias. "
        "Score each version by its own number."),
    "wrong_table": Safeguard("always",
        "On rows that the history keeps a sample of, a table has another version's scores, a "
        "version's own scores have changed, or the classes are swapped",
        "A table was probably overwritten, copied or swapped, or positive_label was changed. Write "
        "each version's own predictions again, under the same labels."),
    "uninformative": Safeguard("always",
        "The challenger alarms on every test row or on none, or takes one action on all. For "
        "regression, 99% of its predictions pay a set price, or it is in the band no more often "
        "than the other model, and its unpriced errors are far larger",
        "Its cost then says little of the model. Check its predictions, and the policy's costs, "
        "limits and tolerance."),
    "unlabelled_disagreements": Safeguard("always",
        "With `labels`, too few of the rows on which only one model alarms have a label: there are "
        "clearly over 1.5 times as many such rows as the labelled ones stand for",
        "Labels were probably collected only where one model alarmed, so the other's errors are "
        "unseen. Pick the rows with `opmetrics request-labels`, or add a random audit."),
    "unanswered_rows": Safeguard("always",
        "With `labelling.probability`, a row that was picked has no label",
        "Rows that are hard to label may differ from the rest, so the others cannot stand for "
        "them. Label them too."),
    "alarms_on_all_or_none": Safeguard("always",
        "On a scheduled run, a new threshold would alarm on every test row or on none, or take one "
        "action on all, and the live threshold does not",
        "A cost, a limit or the base rate is probably wrong. Check what was changed."),
    "labels_contradict_scores": Safeguard("always",
        "The watch's recent labels give a new base rate, but their scores rule it out or drifted",
        "Unknown outcomes may be labelled as negatives, the table may hold only reviewed rows, or "
        "the scores have drifted. Put all rows in watch.recent, and leave unknown labels empty."),
    "unscored_champion": Safeguard("always",
        "Under an override, the champion cannot score the features. The verdict is then "
        "inconclusive, but the override still ships the model. With no override that is an error",
        "The challenger was therefore compared only with having no model. To compare the two, add "
        "what the champion takes to the features."),
    "costs_reveal_label": Safeguard("strict",
        "A column that the decision reads, of costs or of `threshold.by`, has an AUROC of its own "
        "over 0.9 or under 0.1. Beyond 0.99 or 0.01, where a cost varies in one class only, or "
        "where a segment has positives alone, it is refused as bad input",
        "If that column is only known after the outcome, the decision would read the answer from "
        "it. Use one that is known beforehand. For a cost, you can also set threshold.rule: sweep, "
        "whose decision reads only the score while the column still prices the errors."),
    "class_scores": Safeguard("strict",
        "One model gives at most two values, such as 0 and 1, and another gives graded scores",
        "The table probably has predicted classes in place of scores, which no threshold can "
        "improve. Write the positive class's probability."),
    "top_class_scores": Safeguard("strict",
        "No probability is under 0.5, though at least a fifth of the rows are negative. A detector "
        "of events that clearly beats chance is exempt",
        "The table probably has the probability of whichever class is likelier. Write that of the "
        "positive class."),
    "no_signal": Safeguard("strict",
        "A model's AUROC is clearly under 0.55. Or it cannot be told from chance, while that of "
        "another model or of its other split is far higher. Or only this model gives one and the "
        "same score to over a tenth of each class. For a champion or a baseline that the gate "
        "scored itself, this stops nothing",
        "The scores may have been shuffled, inverted, filled with a constant or joined to the "
        "wrong rows, or so may the labels. Check both; if the model has really decayed, accept "
        "this."),
    "wrong_scale": Safeguard("strict",
        "A class's scores differ between the splits by a Kolmogorov-Smirnov distance clearly over "
        "0.3. Or a champion that ranks well, and is not calibrated, alarms on all rows or on none. "
        "Or rescaling a regression's predictions would cut their error fivefold",
        "The scores may be in other units, such as percent or logarithms, or one split may come "
        "from another model or from its training rows. Write them as production will get them. If "
        "every model shows this, check that split's labels and their probabilities."),
    "too_good": Safeguard("strict",
        "The challenger's AUROC is over 0.999, and the other model's is under 0.98 or falls a "
        "hundred times as far short of 1",
        "The label may have leaked into the features or the score, or the model was trained on "
        "these rows. Check how it was trained and scored."),
    "unverified_scoring": Safeguard("strict",
        "A model that the gate scores gives a row another score alone than among other rows. For "
        "the version that is live, this stops nothing",
        "The model is probably random, or reads a row's neighbours, so the gate cannot check that "
        "each row got its own score. Fix its seed, put a network in eval mode, or compute such "
        "features before the model."),
    "repeated_rows": Safeguard("strict",
        "Whole rows repeat, labels included, far beyond what tied scores explain: over 1% of the "
        "rows, or a quarter of them if they have ids",
        "A join or oversampling may have copied rows, and the bound counts each copy as new "
        "evidence. Remove the copies, or name what they share in columns.entity."),
    "selective_labels": Safeguard("strict",
        "With `labels` and no stated probability, the rows of high or of low score clearly "
        "have a label more or less often than the rest",
        "The labelled rows are then a biased sample, and so are the costs. Label a random sample "
        "of all rows, or state each row's chance in labelling.probability."),
    "wrong_probabilities": Safeguard("strict",
        "Every row has a label, though some had a chance under 1. Even without `strict`, it "
        "stops a promotion if the sum of 1/probability clearly differs from the number of rows by "
        "over a quarter",
        "Rows that nobody reviewed may be labelled as negatives, or labelling.probability may be "
        "wrong. Keep every row in the predictions, and leave unknown labels empty."),
    "balanced_weights": Safeguard("strict",
        "With no `base_rate`, the weights make two classes of very different size weigh the same",
        "These may be the weights that balanced the classes for training, which would set the "
        "threshold for a base rate of 50%. Remove columns.weight, or state base_rate."),
    "incomplete_events": Safeguard("strict",
        "`events.table` has only dates beside finer rows, or ends while over a quarter of the rows "
        "are still to come",
        "Right alarms would then count as false ones. Give each event its time of day, and score "
        "only the period that the table of events covers."),
    "large_change": Safeguard("strict",
        "On a scheduled run, in the watch or in a gate with `costs_variable`, the ratio of the "
        "costs, the odds of the base rate or their product has moved over tenfold since a person "
        "last confirmed it, or that cannot be checked. Or a new threshold clearly costs twice as "
        "much as the live one. Or an upgrade of opmetrics has changed how the model is scored, "
        "which stops a change even without `strict`",
        "A cost, a limit, the volume or the base rate may be wrong. Check them. A re-threshold "
        "that a person runs confirms them."),
    "new_rows_differ": Safeguard("strict",
        "A re-threshold reads new rows, on which a class's scores have clearly moved since the "
        "live threshold was derived. Or, with no `base_rate`, the odds of a positive have moved "
        "over threefold. Or the run is scheduled, and the history has no rows to compare with",
        "The new threshold would then follow from the table more than from the policy. Check that "
        "the table was neither filtered nor rescaled."),
}
# fmt: on

MANUAL_PAGE = "docs/reference/safeguards.md"
"""Each code is a heading of this page."""

UNATTENDED_ONLY = {"alarms_on_all_or_none", "labels_contradict_scores", "large_change"}
"""A person who runs the re-threshold by hand confirms these, and needs no override."""


@dataclass(frozen=True)
class Observation:
    """What one safeguard saw, before the policy's `safeguards` settings are applied to it."""

    code: Code
    seen: str
    """A sentence with this data's numbers."""
    holds: bool | None = None
    """Whether it stops a promotion, whatever `safeguards.strict` says. None leaves that open."""


def finding_of(observation: Observation, settings: Safeguards) -> Finding:
    code, safeguard = observation.code, SAFEGUARDS[observation.code]
    accepted, holds = code in settings.accept, observation.holds
    if holds is None:
        holds = safeguard.holds == "always" or settings.strict
    if accepted:
        message = f"{observation.seen} The policy accepts {code}."
    else:
        accept = f"If it is intended, add {code} to safeguards.accept."
        message = f"{observation.seen} {safeguard.cause_and_fix} {accept}"
    return Finding(code=code, holds=holds and not accepted, accepted=accepted, message=message)
