"""Scoring registered versions on one reading of a feature table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from opmetrics.errors import InputError
from opmetrics.kinds.lookup import layout_of
from opmetrics.loading import Resolvers
from opmetrics.names import fold
from opmetrics.policy import Policy
from opmetrics.policy.sources import varies_by
from opmetrics.registry.scorer import Output, VersionScorer
from opmetrics.tables.io.locating import Locator, templates
from opmetrics.tables.io.raw_table import RawTable
from opmetrics.tables.parsing.cells import Cells
from opmetrics.tables.pulling import PulledTable, pull

_NEVER_FEATURES = ("label", "split", "id", "score")


def score_versions(
    resolvers: Resolvers,
    policy: Policy,
    versions: Mapping[str, int],
    batch: str | None,
    numbers: Iterable[str] = (),
) -> dict[str, PulledTable]:
    """The policy's feature table, once for each model, with that model's scores."""
    if any(varies_by(template, "version") for template in templates(policy).values()):
        raise InputError(
            f"{policy.name}: features must be the same for every model. Remove the version."
        )
    locator = Locator(policy, resolvers)
    sources = locator.predictions(next(iter(versions.values())), batch)
    pulled = pull(
        sources, layout_of(policy), locator, name="the features", numbers=numbers, every_column=True
    )
    return {
        model: _scored(
            pulled, VersionScorer(policy.model or "", version, Output.of(policy)), policy
        )
        for model, version in versions.items()
    }


def _scored(pulled: PulledTable, scorer: VersionScorer, policy: Policy) -> PulledTable:
    first, warnings = pulled.raw_tables[0], pulled.warnings
    if not first.origin.rows:
        raise InputError(f"{first.origin.name}: has no rows. Write the features to it.")
    reserved = [column.name for column in pulled.columns]
    inputs = scorer.input_columns(list(first.frame.columns), reserved, first.origin.name)
    if scorer.inputs is None:
        note = (
            f"{scorer.uri} does not name its inputs, so it was given these columns, in this "
            f"order: {', '.join(inputs)}. Log it with a signature to be sure of them."
        )
        warnings = (*warnings, note)
    for key in _NEVER_FEATURES:
        if (name := getattr(policy.columns, key)) and fold(name) in map(fold, inputs):
            raise InputError(
                f'{scorer.uri} takes "{name}" as a feature, but that is columns.{key}. '
                "Train it without that column, or correct the policy."
            )
    # All files at once, so that a column has one type in all of them.
    frame = pd.DataFrame({name: _feature(pulled.raw_tables, name, scorer) for name in inputs})
    scores, start, raw_tables = scorer.score(frame), 0, []
    for raw_table in pulled.raw_tables:
        its = raw_table.with_column(
            policy.columns.score, scores[start : start + raw_table.origin.rows]
        )
        origin = replace(
            raw_table.origin, name=f"{raw_table.origin.name} scored by v{scorer.version}"
        )
        raw_tables.append(replace(its, origin=origin))
        start += raw_table.origin.rows
    return replace(pulled, raw_tables=raw_tables, warnings=warnings)


def _feature(raw_tables: Sequence[RawTable], name: str, scorer: VersionScorer) -> "pd.Series[Any]":
    """One input, from its header in each file, typed as the model's signature says."""
    columns = [
        raw.frame[scorer.header(name, list(raw.frame), raw.origin.name)] for raw in raw_tables
    ]
    column: pd.Series[Any] = pd.concat(columns, ignore_index=True)
    kind = scorer.types.get(name)
    if raw_tables[0].delimiter is None:
        return column
    origin = replace(raw_tables[0].origin, rows=len(column), lines=None, positions=None)
    whole = replace(raw_tables[0], frame=column.to_frame(name), origin=origin)
    cells = Cells(whole, name)
    typed: pd.Series[Any]
    if kind == "string":
        typed = cells.text().where(lambda text: text != "")
    elif kind == "datetime" and (typed := cells.times()).dtype.kind == "M":
        typed = typed.dt.tz_localize(None)
    else:
        typed = cells.inferred(keep_zeros=kind is None)
    if cells.problems:
        raise InputError(*cells.problems)
    return typed
