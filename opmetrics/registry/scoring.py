"""Scoring registered versions on one reading of a feature table, and checking that scoring."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from opmetrics.errors import InputError, UnscoredChampionError
from opmetrics.kinds.lookup import KINDS, layout_of
from opmetrics.metrics.arrays import Floats
from opmetrics.names import CHAMPION, LIVE, fold, label_key
from opmetrics.notation import OFFSET
from opmetrics.policy import Policy
from opmetrics.policy.sources import varies_by
from opmetrics.registry.live import Live
from opmetrics.registry.live_model import load_version, pin
from opmetrics.registry.records import Record
from opmetrics.serving.categories import is_number
from opmetrics.serving.decider import Pinned
from opmetrics.serving.inputs import NEVER_INPUTS, ModelInputs, levels_of
from opmetrics.serving.method import ScoringMethod
from opmetrics.serving.outputs import Output, Reading
from opmetrics.serving.scorer import ModelFailedError, Scorer
from opmetrics.tables.columns import column_at, names_of
from opmetrics.tables.parsing.cells import Cells
from opmetrics.tables.predictions import PulledTable, pull
from opmetrics.tables.raw_table import RawTable
from opmetrics.tables.storage.locator import Locator, templates
from opmetrics.tables.table import ScoredHere
from opmetrics.verdict.scoring_checks import (
    are_alike,
    check_class_order,
    check_row_order,
    checked_rows,
)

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
    record: Record | None = None,
) -> dict[str, PulledTable]:
    """The policy's feature table, once for each model, with that model's scores.

    If production scores the live `record`'s version in another way, `LIVE` has those scores too.
    """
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
    if not (first := pulled.raw_tables[0].origin).rows:
        raise InputError(f"{first.name}: has no rows. Write the features to it.")
    live, table, scored = Live.of(policy), _FeatureTable(policy, pulled), {}
    for model, version in versions.items():
        try:
            loaded = load_version(live.model, version)
            scored[model] = table.scored(loaded, version, live.last_method(version))
            if record is not None and record.version == version:
                scored |= table.as_served(loaded, pin(live, record), scored[model])
        except InputError as error:
            raise UnscoredChampionError(*error.problems) if model == CHAMPION else error from None
    return scored


@dataclass(frozen=True)
class _FeatureTable:
    policy: Policy
    pulled: PulledTable

    @property
    def raw_tables(self) -> list[RawTable]:
        return [*self.pulled.raw_tables, *self.pulled.unlabelled, *self.pulled.immature]

    def scored(self, loaded: Any, version: int, last: ScoringMethod | None) -> PulledTable:
        """A version's scores, by today's method. One that names no inputs keeps its `last` ones."""
        uri, output = f"models:/{self.policy.model}/{version}", wanted_output(self.policy)
        labels, spellings = self._labels
        known = dict.fromkeys(last.inputs, "") if last and last.inputs else None
        scorer = Scorer(loaded, uri, output, ScoringMethod(inputs=known, classes=spellings))
        headers, features, reading = self._read(scorer)
        scores = scorer.checked(reading)
        unverified = check_row_order(scorer, features, scores)
        if reading.by_order:
            check_class_order(scorer, scores[: len(labels)], labels)

        inputs = dict(zip(headers, scorer.inputs.types_in(features), strict=True))
        levels = {
            header: levels_of(features[name])
            for header, name in zip(headers, features, strict=True)
        }
        method = ScoringMethod(
            inputs=inputs,
            classes=spellings if reading.by_order else (),
            levels={header: each for header, each in levels.items() if each is not None},
            row_keys=reading.row_keys,
        )
        keys = _for_older_servers(scorer, features, reading)
        table = self._with(scores, output, version, ScoredHere(method, keys, unverified))
        if scorer.inputs.is_named:
            return table
        note = (
            f"{uri} does not name its inputs, so it was given these columns, in this order: "
            f"{', '.join(inputs)}. Log it with a signature that names them, to be sure."
        )
        return replace(table, warnings=(*table.warnings, note))

    def as_served(self, loaded: Any, pinned: Pinned, today: PulledTable) -> dict[str, PulledTable]:
        """The live version's scores as production gets them, if those are not `today`'s."""
        scorer, wanted = pinned.scorer(loaded), wanted_output(self.policy)
        then, now = [*scorer.output.classes], [*wanted.classes]
        if not (pinned.method.is_old or then != now) or set(then) != set(now):
            return {}
        try:
            scores = self._read(scorer)[2].scores.astype(np.float64)
        except InputError:  # then production cannot be using load_model, and has its own scores
            return {}
        output = replace(wanted, classes={name: wanted.classes[name] for name in then})
        how = ScoredHere(pinned.method, {}, None)
        served = self._with(scores, output, pinned.decision.version, how)
        names = [*wanted.classes.values()] or [wanted.column]
        ours, theirs = (_columns(each, names) for each in (today, served))
        if are_alike(ours, theirs, ours):
            return {}
        if today.scored_here and today.scored_here.unverified:  # a random model differs from itself
            again = self._read(Scorer(loaded, scorer.uri, wanted, today.scored_here.method))[2]
            noise = np.abs(again.scores[: len(ours)].reshape(ours.shape) - ours).mean()
            if np.abs(theirs - ours).mean() < 2 * noise:
                return {}
        return {LIVE: served}

    def _read(self, scorer: Scorer) -> tuple[list[str], pd.DataFrame, Reading]:
        """The headers of a model's inputs, those inputs, and what it gives for them."""
        columns, first = self.policy.columns, self.pulled.raw_tables[0]

        def without(withheld: list[str]) -> tuple[list[str], pd.DataFrame, Reading]:
            chosen = scorer.inputs.choose(list(first.frame), withheld, first.origin.name)
            for key in _NEVER_FEATURES:
                if (name := columns.sole(key)) and fold(name) in map(fold, chosen):
                    raise InputError(
                        f'{scorer.uri} takes "{name}" as a feature, but that is columns.{key}. '
                        "Train it without that column, or correct the policy."
                    )
            # All files at once, so that a column has one type in all of them.
            features = pd.DataFrame(
                {n: _feature(self.raw_tables, n, scorer.inputs) for n in chosen}
            )
            return list(chosen.values()), features, scorer.read(features)

        try:
            return without(names_of(self.pulled.columns))
        except ModelFailedError as failure:
            if scorer.inputs.names is not None or not failure.lacks_column:
                raise
            # It may read a column that the policy names too, such as the time.
            never = map(columns.sole, (*NEVER_INPUTS, *_NEVER_FEATURES))
            return without([*filter(None, never)])

    @cached_property
    def _labels(self) -> tuple[list[str], tuple[str, ...]]:
        """Each labelled row's label as it is compared, and the distinct labels as they sort."""
        if KINDS[self.policy.kind].predicts_numbers:
            return [], ()
        label, raws = column_at(self.pulled.columns, "label"), self.pulled.raw_tables
        text = pd.concat([Cells(raw, label.required_in(raw)).text() for raw in raws])
        keys = {spelt: label_key(spelt) for spelt in text.unique() if spelt}
        spellings = {key: spelt for spelt, key in keys.items()}
        by_value = sorted(spellings, key=float) if all(map(is_number, spellings)) else []
        ordered = [spellings[key] for key in by_value] or sorted(spellings.values())
        return text.map(keys).fillna("").tolist(), tuple(ordered)

    def _with(
        self, scores: Floats, output: Output, version: int | None, how: ScoredHere
    ) -> PulledTable:
        pulled, start, scored = self.pulled, 0, []
        for raw in self.raw_tables:
            own, start = scores[start : start + raw.origin.rows], start + raw.origin.rows
            for name, column in output.as_columns(own, output.column).items():
                raw = raw.with_column(name, column)
            origin = replace(raw.origin, name=f"{raw.origin.name} scored by v{version}")
            scored.append(replace(raw, origin=origin))
        labelled, mature = len(pulled.raw_tables), len(scored) - len(pulled.immature)
        return replace(
            pulled,
            raw_tables=scored[:labelled],
            unlabelled=scored[labelled:mature],
            immature=scored[mature:],
            scored_here=how,
        )


def _columns(pulled: PulledTable, names: list[str]) -> Floats:
    return np.concatenate([raw.frame[names].to_numpy(np.float64) for raw in pulled.raw_tables])


def _for_older_servers(scorer: Scorer, features: pd.DataFrame, reading: Reading) -> dict[str, Any]:
    """The keys by which a server of release 0.2 scores a model rightly, or refuses it."""
    method = ScoringMethod(release="0.2", inputs=dict.fromkeys(map(str, features), ""))
    old = Scorer(scorer.model, scorer.uri, scorer.output, method)
    rows, keys = checked_rows(len(features)), dict[str, Any]()
    is_logit = scorer.output.score_type == "logit"
    if not old.inputs.is_named or is_logit or reading.predicted is not None:
        keys["features"] = tuple(features)
    with suppress(InputError):  # where it cannot score the model, it refuses by itself
        found = old.read(features.iloc[rows]).scores
        if reading.row_keys or not are_alike(found, reading.scores[rows], reading.scores):
            keys["scoring"] = scorer.method.release
    return keys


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
        typed = _with_offsets(typed, cells.text()) if cells.names_zone else typed
    else:
        typed = cells.inferred(keep_zeros=kind is None)
    if cells.problems:
        raise InputError(*cells.problems)
    return typed.set_axis(column.index[~missing]).reindex(column.index)


def _with_offsets(utc: "pd.Series[Any]", written: "pd.Series[str]") -> "pd.Series[Any]":
    """Dates in ISO 8601, each with the offset that it was written with."""
    zones = written.str.extract(f"({OFFSET})$")[0].fillna("Z")
    offsets = {zone: pd.Timestamp(f"2000-01-01T00:00{zone}").utcoffset() for zone in zones.unique()}
    local = utc + pd.to_timedelta(zones.map(offsets))
    return pd.Series(local.dt.strftime("%Y-%m-%dT%H:%M:%S.%f") + zones)


def wanted_output(policy: Policy) -> Output:
    """What the policy needs a model to give."""
    is_number = KINDS[policy.kind].predicts_numbers
    column, classes = policy.columns.score, policy.columns.scores or {}
    return Output(is_number, policy.score_type, column, policy.positive_label, classes=classes)
