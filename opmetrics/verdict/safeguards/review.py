"""Runs the safeguards. It is their only entry point for `evaluate`, the gate and `adopt`."""

from collections.abc import Iterable, Iterator, Sequence

from opmetrics.decision.decision import Decision
from opmetrics.kinds.base import Kind
from opmetrics.names import CHALLENGER
from opmetrics.policy import Policy
from opmetrics.results.phrases import versioned
from opmetrics.results.result import Finding, Metrics, Rival
from opmetrics.tables.dataset import Dataset
from opmetrics.verdict.comparison import RivalDecision
from opmetrics.verdict.context import RegistryContext
from opmetrics.verdict.safeguards import changes, identity, labels, leakage, scores
from opmetrics.verdict.safeguards.codes import SAFEGUARDS, Observation, finding_of


def review_tables(
    kind: Kind, data: Dataset, decision: Decision, context: RegistryContext
) -> list[Observation]:
    """What the safeguards see in the tables, given the decision that would go live.

    Raises:
        InputError: That decision would read the label from a column.
    """
    names = _names(data, context)
    forms = {model: scores.form_of(kind, data, model) for model in names}
    known = identity.KnownRows(data, context.batch, context.recorded)
    twins = scores.twins_of_challenger(data)
    # A challenger with a rival's scores is one finding, and not a wrong table as well.
    to_identify = {model: names[model] for model in names if not (twins and model == CHALLENGER)}
    seen = [
        *context.observed,
        *leakage.check_read_columns(kind.policy, data, decision),
        *scores.check_twins(twins, names),
        *identity.check_identity(data, known, context.versions, to_identify),
        *scores.check_skill(kind, data, names),
        *_unverified(data, context, names),
        *scores.check_filled(data, names),
        *scores.check_scales(kind, data, names),
        *scores.check_forms(forms, names, {m: context.was_graded(m) for m in names}),
        *labels.check_answers(data),
        *labels.check_weights(kind, data),
        *leakage.check_repeats(data, by_entity=kind.policy.unit == "entity"),
    ]
    share = labels.LabelledShare.of(data)
    if kind.policy.labelling.probability:
        seen += labels.check_probabilities(data, share)
    elif share is not None:
        seen += labels.check_selection(share, names)
    seen += labels.check_events(kind, data)
    if context.unattended and context.live_version is not None:
        seen += changes.check_inputs(kind, data, context.previous)
    return seen


def review_comparison(
    kind: Kind,
    data: Dataset,
    decision: Decision,
    rivals: Sequence[RivalDecision],
    context: RegistryContext,
) -> Iterator[Observation]:
    """Check that the rows on which the new decision differs from a rival have enough labels."""
    if (share := labels.LabelledShare.of(data)) is not None:
        yield from labels.check_disagreements(kind, share, decision, rivals, _names(data, context))


def review_promotion(
    kind: Kind,
    data: Dataset,
    challenger: Metrics,
    rivals: Sequence[Rival],
    context: RegistryContext,
) -> Iterator[Observation]:
    """Check that the compared costs depend on the models' scores, and hide no large errors."""
    test = data.test_sample(CHALLENGER)
    harms = (kind.hidden_harm(test, challenger, rival.metrics) for rival in rivals)
    if why := kind.ignores_scores(challenger) or next(filter(None, harms), None):
        yield Observation("uninformative", f"The challenger {why}.")
    else:
        yield from scores.check_idle_rivals(kind, data, rivals, _names(data, context))


def findings(observations: Iterable[Observation], policy: Policy) -> tuple[Finding, ...]:
    """Apply the policy's settings to the observations.

    Findings that stop a promotion come first, and among them the most certain.
    """
    order = list(SAFEGUARDS)
    ranked = sorted(dict.fromkeys(observations), key=lambda each: order.index(each.code))
    found = [finding_of(observation, policy.safeguards) for observation in ranked]
    return tuple(sorted(found, key=lambda finding: (not finding.holds, finding.accepted)))


def _unverified(
    data: Dataset, context: RegistryContext, names: dict[str, str]
) -> Iterator[Observation]:
    for model, name in names.items():
        if (scored := data.provenance[model].scored_here) and scored.unverified:
            is_live = context.versions.get(model) == context.live_version
            seen = f"The scoring of {name} could not be verified. {scored.unverified}"
            yield Observation("unverified_scoring", seen, holds=False if is_live else None)


def _names(data: Dataset, context: RegistryContext) -> dict[str, str]:
    """What a sentence calls each model of the dataset."""
    alone = len(data.models) == 1
    return {
        model: versioned("the model" if alone else f"the {model}", context.versions.get(model))
        for model in sorted(data.models, key=lambda model: model != CHALLENGER)
    }
