"""The stages of an evaluation in order, without Prefect or a registry."""

from collections.abc import Iterator
from dataclasses import replace

from opmetrics.errors import InputError
from opmetrics.gate.assessment import assess
from opmetrics.gate.comparison import CostComparison, RivalDecision
from opmetrics.gate.context import RegistryContext
from opmetrics.gate.evidence import check_evidence, thin_evidence
from opmetrics.kinds.base import FittedDecision
from opmetrics.kinds.lookup import kind_of
from opmetrics.loading import Request, Resolvers, Stages, load
from opmetrics.policy import Policy
from opmetrics.policy.sources import varies_by
from opmetrics.results.result import Result
from opmetrics.tables.dataset import CHALLENGER, CHAMPION, Dataset
from opmetrics.tables.io.locating import Locator
from opmetrics.tables.io.reading import Source
from opmetrics.uris import public_uri


def evaluate_tables(
    policy: Policy,
    table: Source,
    champion: Source | None,
    resolvers: Resolvers,
    *,
    validate: bool = True,
) -> Result:
    """What `opmetrics.evaluate` does, given the resolvers."""
    data = _load_tables(policy, table, champion, resolvers, validate=validate)
    unused = _unused_keys(policy, has_champion=champion is not None, validate=validate)
    data = replace(data, warnings=(*data.warnings, *unused))
    fitted = {model: fit_decision(policy, data, model) for model in data.models}
    return assess(kind_of(policy, data), data, fitted, RegistryContext())


def fit_decision(policy: Policy, data: Dataset, model: str) -> FittedDecision:
    """Fit one model's calibrator and threshold on the calibration rows."""
    try:
        fitted = kind_of(policy, data).fit(data.calibration_sample(model))
    except InputError as error:
        source = data.provenance[model].source
        raise InputError(*(f"{source}: {problem}" for problem in error.problems)) from None
    scored_on = {"features": data.provenance[model].features}
    return replace(fitted, decision=fitted.decision.model_copy(update=scored_on))


def doubts_about_table(policy: Policy, table: Source, resolvers: Resolvers) -> list[str]:
    """What the gate would say of a table as the champion's, whoever the challenger is."""
    data = _load_tables(policy, table, None, resolvers, validate=False)
    kind, fitted = kind_of(policy, data), fit_decision(policy, data, CHALLENGER)
    result = assess(kind, data, {CHALLENGER: fitted}, RegistryContext())
    itself = RivalDecision("itself", CHALLENGER, fitted.decision)
    totals = CostComparison(kind, data, fitted.decision, itself).totals
    if (evidence := check_evidence(kind, totals)).outcome != "pass":
        return [f"No challenger could pass on this table. {evidence.message}"]
    found = (finding.message for finding in result.findings)
    return list(
        dict.fromkeys([*found, *result.warnings, *kind.notes, *thin_evidence(kind, totals)])
    )


def _load_tables(
    policy: Policy, table: Source, champion: Source | None, resolvers: Resolvers, *, validate: bool
) -> Dataset:
    locator, training = Locator(policy, resolvers), policy.leakage.training
    given = {CHALLENGER: table} if champion is None else {CHALLENGER: table, CHAMPION: champion}
    request = Request(
        sources={model: {None: locator.source(source)} for model, source in given.items()},
        holds_champion=champion is None,
        training=[locator.locate(training)] if training and not _needs_versions(policy) else [],
    )
    return load(policy, request, Stages.plain(resolvers, expectations=validate))


def _needs_versions(policy: Policy) -> bool:
    """Whether the table of training ids cannot be found without a version or a batch."""
    training = policy.leakage.training
    return training is not None and (varies_by(training, "version") or varies_by(training, "batch"))


def _unused_keys(policy: Policy, *, has_champion: bool, validate: bool) -> Iterator[str]:
    """A warning for each key of the policy that this evaluation cannot act on."""
    skipped = {"leakage.training": _needs_versions(policy), "gate.baseline": policy.gate.baseline}
    for key in filter(skipped.get, skipped):
        yield f"{key} was not checked: only the gate knows versions."
    if policy.columns.champion_score and has_champion:
        yield "The champion is the table given for it, and not columns.champion_score."
    if policy.costs_variable:
        yield f"These are the policy's own costs, not those of {policy.costs_variable}."
    if policy.expectations and not validate:
        yield f"{public_uri(policy.expectations)} was not checked, because validation was skipped."
