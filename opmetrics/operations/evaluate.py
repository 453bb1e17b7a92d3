"""Evaluating tables with no registry, and the steps of judging that the gate shares."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace

import pyarrow as pa

from opmetrics.kinds.core import FittedDecision
from opmetrics.kinds.lookup import kind_of
from opmetrics.names import CHALLENGER, CHAMPION
from opmetrics.operations.loading import Request, load
from opmetrics.operations.steps import reading_step, step
from opmetrics.policy import Policy, PolicyLike, as_policy
from opmetrics.policy.sources import varies_by
from opmetrics.results.result import Result
from opmetrics.tables.checks.background import validating_meanwhile
from opmetrics.tables.dataset import Dataset
from opmetrics.tables.reader import Source
from opmetrics.tables.storage.locator import Locator
from opmetrics.uris import public_uri
from opmetrics.verdict.assessment import assess, fit_decision
from opmetrics.verdict.comparison import CostComparison, RivalDecision
from opmetrics.verdict.context import RegistryContext
from opmetrics.verdict.evidence import check_evidence, thin_evidence


def evaluate(
    policy: PolicyLike, table: Source, champion: Source | None = None, *, validate: bool = True
) -> Result:
    """Report a model's cost and metrics and, given a champion, the verdict. It changes nothing.

    Each model gets a calibrator and a threshold from the calibration rows, and is priced on the
    test rows. The verdict is `promote` if, with `gate.confidence`, the challenger's errors cost at
    most `1 + gate.margin` times the champion's. docs/explanation/verdict.md explains it.

    Args:
        policy: A `Policy`, a mapping with its keys, or the path of its YAML file.
        table: The challenger's predictions, as a path, a URI, or a frame of pandas, Polars or
            any library with Arrow's stream interface.
        champion: The champion's predictions on the same rows. Without it, and without
            `columns.champion_score`, the result describes one model and has no verdict.
        validate: False skips Great Expectations, and no other check.

    Returns:
        The result. A refusal by the gate is a result too, and not an exception.

    Raises:
        InputError: The policy or a table is wrong. The message names the place and the fix.
        ServiceError: A store failed. The same input may succeed later.

    Example:
        >>> import pandas as pd
        >>> table = pd.DataFrame({"label": [1, 1, 0, 0, 0], "score": [0.9, 0.05, 0.3, 0.02, 0.01]})
        >>> policy = {"costs": {"false_positive": 50, "false_negative": 450}, "calibration": "none"}
        >>> model = evaluate(policy, table, validate=False).challenger
        >>> model.threshold, model.metrics["cost_total"]
        (0.1, 500.0)
    """
    policy = as_policy(policy)
    with validating_meanwhile() as validated:
        data = load_tables(policy, table, champion, validate=validate)
        pa.default_memory_pool().release_unused()  # Arrow would keep the memory of the tables
        unused = _unused_keys(policy, has_champion=champion is not None, validate=validate)
        data = replace(data, warnings=(*data.warnings, *unused))
        fitted = data.on_each_model(lambda model: derive_decision(policy, data, model))
        result = assess(kind_of(policy, data), data, fitted, RegistryContext())
    tables = dict(result.data.tables)
    for role, summary in tables.items():
        if late := validated.get(summary.source):
            tables[role] = summary.model_copy(update={"validation": (*map(asdict, late),)})
    return result.model_copy(update={"data": result.data.model_copy(update={"tables": tables})})


def doubts_about_table(policy: Policy, table: Source) -> list[str]:
    """What the gate would say of a table as the champion's, whoever the challenger is."""
    data = load_tables(policy, table, None, validate=False)
    kind, fitted = kind_of(policy, data), derive_decision(policy, data, CHALLENGER)
    result = assess(kind, data, {CHALLENGER: fitted}, RegistryContext())
    itself = RivalDecision("itself", CHALLENGER, fitted.decision)
    totals = CostComparison(kind, data, fitted.decision, itself).totals
    if (evidence := check_evidence(kind, totals)).outcome != "pass":
        return [f"No challenger could pass on this table. {evidence.message}"]
    found = (finding.message for finding in result.findings)
    return list(
        dict.fromkeys([*found, *result.warnings, *kind.notes, *thin_evidence(kind, totals)])
    )


def load_tables(
    policy: Policy, table: Source, champion: Source | None, *, validate: bool, alone: bool = False
) -> Dataset:
    """The rows of one or two tables. With `alone`, `columns.champion_score` is not read."""
    locator, training = Locator(policy), policy.leakage.training
    given = {CHALLENGER: table} if champion is None else {CHALLENGER: table, CHAMPION: champion}
    request = Request(
        sources={model: {None: locator.source(source)} for model, source in given.items()},
        holds_champion=champion is None and not alone,
        training=[locator.locate(training)] if training and not _needs_versions(policy) else [],
        validate=validate,
    )
    return load(policy, request)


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
        yield (
            "These are the policy's own costs. For those in the Prefect Variable "
            f"{policy.costs_variable}, run `opmetrics gate` with `--dry-run`."
        )
    if policy.expectations and not validate:
        yield f"{public_uri(policy.expectations)} was not checked, because validation was skipped."


@reading_step
def evaluate_predictions(policy: Policy, table: Source, champion: Source | None = None) -> Result:
    """Run `opmetrics.evaluate` as one task. It changes nothing.

    Args:
        policy: The policy, as a `Policy`.
        table: The challenger's predictions, as a DataFrame, a path or a URI.
        champion: The champion's predictions on the same rows. Without it, and without
            `columns.champion_score`, the result describes one model and has no verdict.

    Returns:
        The result. A refusal is returned, and not raised.

    Raises:
        InputError: A table is wrong.
        ServiceError: A store failed. In a flow, the task is first retried three times.

    Example:
        >>> policy = Policy.load("policy.yaml")
        >>> evaluate_predictions(policy, "preds/v7.csv", champion="preds/v6.csv").verdict
        'promote'
    """
    return evaluate(policy, table, champion)


@step
def derive_decision(policy: Policy, data: Dataset, model: str) -> FittedDecision:
    """Fit one model's calibrator and threshold on the calibration rows.

    Args:
        policy: The policy.
        data: What `pair_predictions` returned.
        model: `"challenger"` or `"champion"`.

    Returns:
        The fitted decision, to pass to `judge_models`.

    Raises:
        InputError: The calibration rows lack a class, or are too few to check the alert budget.

    Example:
        >>> from opmetrics.operations.loading import *
        >>> policy = Policy.load("policy.yaml")
        >>> table = validate_predictions(policy, pull_predictions(policy, "preds/v7.csv"))
        >>> data = pair_predictions(policy, {"challenger": table})
        >>> fitted = derive_decision(policy, data, "challenger")
    """
    return fit_decision(kind_of(policy, data), data, model)


@reading_step
def judge_models(
    policy: Policy,
    data: Dataset,
    decisions: Mapping[str, FittedDecision],
    standing: RegistryContext | None = None,
) -> Result:
    """Measure each model's decision on the test rows and, given a champion's, give the verdict.

    Args:
        policy: The policy.
        data: What `pair_predictions` returned.
        decisions: What `derive_decision` returned for each model, under that model's role.
        standing: The versions and the live decision, which the gate flow passes. Leave it out.

    Returns:
        The result. A refusal is returned, and not raised.

    Raises:
        InputError: The test rows cannot be judged under this policy.
        ServiceError: Scratch storage or Dask failed, for a table that is read out of core.

    Example:
        >>> from opmetrics.operations.loading import *
        >>> policy = Policy.load("policy.yaml")
        >>> tables = {
        ...     role: validate_predictions(policy, pull_predictions(policy, path))
        ...     for role, path in [("challenger", "preds/v7.csv"), ("champion", "preds/v6.csv")]
        ... }
        >>> data = pair_predictions(policy, tables)
        >>> decisions = {role: derive_decision(policy, data, role) for role in tables}
        >>> judge_models(policy, data, decisions).verdict
        'promote'
    """
    return assess(kind_of(policy, data), data, decisions, standing or RegistryContext())
