"""The stages in order, without Prefect or a registry."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from opmetrics.errors import InputError, for_each
from opmetrics.evaluation.assessment import Standing, assess
from opmetrics.evaluation.kind import Derived
from opmetrics.evaluation.kinds import kind_of
from opmetrics.evaluation.result import Result
from opmetrics.policy import Policy
from opmetrics.policy.sources import varies_by
from opmetrics.scale.chunks import Sources, files_to_stream
from opmetrics.scale.streaming import stream
from opmetrics.tables import validation
from opmetrics.tables.dataset import CHALLENGER, CHAMPION, Dataset, pair
from opmetrics.tables.locating import locate
from opmetrics.tables.reading import Source
from opmetrics.tables.table import Table

PolicyLike = Policy | Mapping[str, Any] | str | os.PathLike[str]


def evaluate(
    policy: PolicyLike, table: Source, champion: Source | None = None, *, validate: bool = True
) -> Result:
    """Report a model's paired metrics and, given a champion, the verdict. Changes nothing.

    Tables are DataFrames, paths or URIs. `validate=False` skips Great Expectations, and no other
    check. Bad input raises `InputError`; a refusal by the gate is a result.
    """
    policy = as_policy(policy)
    sources = {CHALLENGER: table} if champion is None else {CHALLENGER: table, CHAMPION: champion}
    training = policy.leakage.training
    is_fixed = training and not (varies_by(training, "version") or varies_by(training, "batch"))
    checkable = [locate(training, policy)] if training and is_fixed else []
    whole: Sources = {model: {None: source} for model, source in sources.items()}
    data = load(whole, policy, training=checkable, expectations=validate)
    skipped = {
        "leakage.training": training and not checkable,
        "gate.baseline": policy.gate.baseline,
    }
    notes = [
        f"{key} was not checked: only the gate knows versions." for key, s in skipped.items() if s
    ]
    if policy.columns.champion_score and champion is not None:
        notes.append("The champion is the table given for it, and not columns.champion_score.")
    if policy.costs_variable:
        notes.append(f"These are the policy's own costs, not those of {policy.costs_variable}.")
    if policy.expectations and not validate:
        notes.append(f"{policy.expectations} was not checked, because validation was skipped.")
    data = replace(data, warnings=(*data.warnings, *notes))
    derived = {model: derive(data, model, policy) for model in data.models}
    return assess(kind_of(policy, data), data, derived, Standing())


def load(
    sources: Sources,
    policy: Policy,
    *,
    training: Sequence[Source] = (),
    events: Source | None = None,
    expectations: bool = True,
) -> Dataset:
    """Pull, validate and pair each model's tables: in memory if they fit, and else streamed."""
    alone = len(sources) == 1
    if files := files_to_stream(sources, policy):
        return stream(
            files,
            policy,
            champion=alone,
            training=training,
            events=events,
            expectations=expectations,
        )

    def table_of(model: str) -> Table:
        name = "the table" if alone else f"the {model}'s table"
        pulled = validation.pull(sources[model], policy, name=name, champion=alone)
        return validation.validate(pulled, policy, expectations=expectations)

    return pair(for_each(sources, table_of), policy, training, events)


def derive(data: Dataset, model: str, policy: Policy) -> Derived:
    """Fit one model's calibrator and threshold on the calibration rows."""
    try:
        return kind_of(policy, data).derive(data.fitting(model))
    except InputError as error:
        source = data.provenance[model].source
        raise InputError(*(f"{source}: {problem}" for problem in error.problems)) from None


def as_policy(policy: PolicyLike) -> Policy:
    if isinstance(policy, Policy):
        return policy
    return Policy.model_validate(policy) if isinstance(policy, Mapping) else Policy.load(policy)
