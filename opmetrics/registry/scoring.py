"""Loading registered versions, and scoring them on one reading of a feature table."""

import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import mlflow
import numpy as np
import pandas as pd

from opmetrics.clients.mlflow_connection import Connection
from opmetrics.clients.mlflow_search import find_version
from opmetrics.errors import InputError
from opmetrics.kinds.lookup import KINDS, layout_of
from opmetrics.names import fold
from opmetrics.policy import Policy
from opmetrics.policy.sources import varies_by
from opmetrics.registry.history import Derivation
from opmetrics.registry.live import Live
from opmetrics.registry.versions import STAND_IN_TAG
from opmetrics.serving.inputs import ModelInputs
from opmetrics.serving.outputs import Output
from opmetrics.serving.scorer import Scorer
from opmetrics.tables.parsing.cells import Cells
from opmetrics.tables.predictions import PulledTable, pull
from opmetrics.tables.raw_table import RawTable
from opmetrics.tables.storage.locator import Locator, templates


class VersionScorer(Scorer):
    """A version, loaded by its own number: an alias could move while two models are loaded.

    `derivation` gives that of the version's decision, if it has one. It is called only for a model
    that could be scored in more than one way.
    """

    def __init__(
        self, model: str, version: int, output: Output, derivation: Callable[[], Derivation | None]
    ) -> None:
        self.name, self.version, self.uri = model, version, f"models:/{model}/{version}"
        self._folder = tempfile.TemporaryDirectory(prefix="opmetrics-")
        super().__init__(self._load(), self.uri, output)
        if self.needs_record and (derived := derivation()) is not None:
            if not self.inputs.is_named:
                self.inputs = replace(self.inputs, names=derived.features())
            self.takes_margin &= not derived.read_predictions_as_logits

    def _load(self) -> Any:
        connection = Connection()
        if (found := find_version(connection, self.name, self.version)) is None:
            raise InputError(f"{self.uri} is not registered, so it cannot be scored. Register it.")
        if STAND_IN_TAG in found.tags:
            raise InputError(
                f"{self.uri} is a stand-in for prediction files, and holds no model. Register the "
                "model itself, or score the rows yourself and pass them to load_decision's decide."
            )
        path = connection.download(
            lambda _: mlflow.artifacts.download_artifacts(self.uri, dst_path=self._folder.name)
        )
        try:
            return mlflow.pyfunc.load_model(path, suppress_warnings=True)
        except Exception as error:  # loading runs the model's own code
            raise InputError(
                f"{self.uri} cannot be loaded ({error}). Install its requirements here, or give "
                "predictions in place of features."
            ) from None


_NEVER_FEATURES = ("label", "split", "id", "score")
_MISSING = {
    *("", "NA", "N/A", "n/a", "<NA>", "NULL", "null", "None", "NaN", "nan", "-NaN", "-nan"),
    *("#NA", "#N/A", "#N/A N/A", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
}
"""The cells that `pandas.read_csv` takes for missing, and so a model met as missing in training."""


def score_versions(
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
    locator = Locator(policy)
    sources = locator.predictions(next(iter(versions.values())), batch)
    pulled = pull(
        sources,
        layout_of(policy),
        locator,
        name="the features",
        numbers=numbers,
        every_column=True,
        expectations=True,
    )
    live, output = Live.of(policy), wanted_output(policy)

    def scorer(version: int) -> VersionScorer:
        derivation = partial(Derivation.of_version, live, version)
        return VersionScorer(live.model, version, output, derivation)

    return {model: _scored(pulled, scorer(version), policy) for model, version in versions.items()}


def _scored(pulled: PulledTable, scorer: VersionScorer, policy: Policy) -> PulledTable:
    first, warnings = pulled.raw_tables[0], pulled.warnings
    if not first.origin.rows:
        raise InputError(f"{first.origin.name}: has no rows. Write the features to it.")
    reserved = [column.name for column in pulled.columns]
    inputs = scorer.inputs.choose(list(first.frame.columns), reserved, first.origin.name)
    if not scorer.inputs.is_named:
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
    unscored = [*pulled.raw_tables, *pulled.unlabelled, *pulled.immature]
    frame = pd.DataFrame({name: _feature(unscored, name, scorer.inputs) for name in inputs})
    scores, start, raw_tables = scorer.score(frame), 0, []
    for raw_table in unscored:
        its, own = raw_table, scores[start : start + raw_table.origin.rows]
        for name, column in scorer.output.as_columns(own, policy.columns.score).items():
            its = its.with_column(name, column)
        origin = replace(
            raw_table.origin, name=f"{raw_table.origin.name} scored by v{scorer.version}"
        )
        raw_tables.append(replace(its, origin=origin))
        start += raw_table.origin.rows
    labelled, mature = len(pulled.raw_tables), len(unscored) - len(pulled.immature)
    return replace(
        pulled,
        raw_tables=raw_tables[:labelled],
        unlabelled=raw_tables[labelled:mature],
        immature=raw_tables[mature:],
        warnings=warnings,
        scored_here=True,
        features=tuple(inputs) if scorer.needs_record else None,
    )


def _feature(raw_tables: Sequence[RawTable], name: str, inputs: ModelInputs) -> "pd.Series[Any]":
    """One input, from its header in each file, typed as the model's signature says."""
    columns = [
        raw.frame[inputs.header(name, list(raw.frame), raw.origin.name)] for raw in raw_tables
    ]
    column: pd.Series[Any] = pd.concat(columns, ignore_index=True)
    kind = inputs.types.get(name)
    if raw_tables[0].delimiter is None:
        if column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed"):
            is_missing = column.map(lambda cell: isinstance(cell, str) and cell in _MISSING)
            return column.mask(is_missing).infer_objects()  # a workbook's numbers beside NA
        return column
    origin = replace(raw_tables[0].origin, rows=len(column), lines=None, positions=None)
    missing = column.isna() | column.astype("str").str.strip().isin(_MISSING)
    if missing.all():
        return pd.Series(np.nan, index=column.index)
    whole = replace(raw_tables[0], frame=column.to_frame(name), origin=origin)
    cells = Cells(whole.take(~missing.to_numpy()), name)
    typed: pd.Series[Any]
    if kind == "string":
        typed = cells.text()
    elif kind == "datetime" and (typed := cells.times()).dtype.kind == "M":
        typed = typed.dt.tz_localize(None)
    else:
        typed = cells.inferred(keep_zeros=kind is None)
    if cells.problems:
        raise InputError(*cells.problems)
    return typed.set_axis(column.index[~missing]).reindex(column.index)


def wanted_output(policy: Policy) -> Output:
    """What the policy needs a model to give."""
    is_number = KINDS[policy.kind].predicts_numbers
    column, classes = policy.columns.score, policy.columns.scores or {}
    return Output(is_number, policy.score_type, column, policy.positive_label, classes=classes)
