"""Scoring registered versions on one reading of a feature table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from opmetrics.errors import InputError
from opmetrics.policy import Policy
from opmetrics.policy.sources import varies_by
from opmetrics.registry.scorer import Output, VersionScorer
from opmetrics.tables.cells import Cells
from opmetrics.tables.locating import locate_predictions, templates
from opmetrics.tables.sheet import Sheet, fold
from opmetrics.tables.validation import Pulled, pull

_NEVER_FEATURES = ("label", "split", "id", "score")


def score_versions(
    policy: Policy, versions: Mapping[str, int], batch: str | None, numbers: Iterable[str] = ()
) -> dict[str, Pulled]:
    """The policy's feature table, once for each model, with that model's scores."""
    if any(varies_by(template, "version") for template in templates(policy).values()):
        raise InputError(
            f"{policy.name}: features must be the same for every model. Remove the version."
        )
    sources = locate_predictions(policy, next(iter(versions.values())), batch)
    pulled = pull(sources, policy, name="the features", numbers=numbers, every_column=True)
    return {
        model: _scored(
            pulled, VersionScorer(policy.model or "", version, Output.of(policy)), policy
        )
        for model, version in versions.items()
    }


def _scored(pulled: Pulled, scorer: VersionScorer, policy: Policy) -> Pulled:
    first, warnings = pulled.sheets[0], pulled.warnings
    if not first.origin.rows:
        raise InputError(f"{first.origin.name}: has no rows. Write the features to it.")
    if (inputs := scorer.inputs) is None:
        taken = {fold(column.name) for column in pulled.columns}
        inputs = [h for h in first.frame.columns if fold(h) not in taken and not _is_index(h)]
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
    frame = pd.DataFrame({name: _feature(pulled.sheets, name, scorer) for name in inputs})
    scores, start, sheets = scorer.score(frame), 0, []
    for sheet in pulled.sheets:
        its = sheet.with_column(policy.columns.score, scores[start : start + sheet.origin.rows])
        origin = replace(sheet.origin, name=f"{sheet.origin.name} scored by v{scorer.version}")
        sheets.append(replace(its, origin=origin))
        start += sheet.origin.rows
    return replace(pulled, sheets=sheets, warnings=warnings)


def _is_index(header: str) -> bool:
    return header.startswith(("Unnamed: ", "__index_level_"))


def _feature(sheets: Sequence[Sheet], name: str, scorer: VersionScorer) -> "pd.Series[Any]":
    columns = []
    for sheet in sheets:
        alike = [header for header in sheet.frame.columns if fold(header) == fold(name)]
        if name not in alike and len(alike) != 1:
            raise InputError(
                f'{sheet.origin.name}: no column "{name}", which {scorer.uri} takes. Add it.'
            )
        columns.append(sheet.frame[name if name in alike else alike[0]])
    column, kind = pd.concat(columns, ignore_index=True), scorer.types.get(name)
    if sheets[0].delimiter is None:
        return column
    origin = replace(sheets[0].origin, rows=len(column), lines=None, positions=None)
    whole = replace(sheets[0], frame=column.to_frame(name), origin=origin)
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
