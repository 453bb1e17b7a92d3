"""What LightGBM and XGBoost models know of their inputs and outputs. Neither is imported here.

MLflow's `predict` cannot serve them: its signatures have no categorical type, LightGBM reads
columns by position, and both libraries take a plain number for a category's code.
"""

import json
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from opmetrics.errors import InputError
from opmetrics.names import fold
from opmetrics.serving.categories import is_number, is_text, plain, with_levels
from opmetrics.serving.estimators import layers

Columns = Sequence["pd.Series[Any] | None"]
"""A column for each of a booster's features, or None for one that a pipeline computes."""
Levels = dict[int, "pd.Index[Any]"]
"""The levels of training, by the position of each feature that was a pandas categorical."""


class Booster(ABC):
    """A native booster, or its scikit-learn wrapper. Messages call it `uri`."""

    uri: str
    names: list[str]
    """Empty if it was trained on an array."""
    count: int
    has_levels: bool
    gives: Literal["probability", "margin", "class", "value"]
    """What its objective makes of the sum of the trees."""
    logit_scale = 1.0
    """What its margin is multiplied by, to be the logit of its probability."""

    @abstractmethod
    def levels(self, columns: Columns, *, in_pipeline: bool = False) -> Levels:
        """The levels of its categorical features."""

    @abstractmethod
    def predict(self, features: Any, *, margin: bool = False) -> Any:
        """Its own `predict`, or the margin before the objective's link function."""

    def encoded(self, features: pd.DataFrame) -> Any:
        """The features with the categories of training, and all else as numbers."""
        if features.shape[1] != self.count:
            raise InputError(
                f"{self.uri} was trained on {self.count} columns, but its signature has "
                f"{features.shape[1]}. Log it with the signature of its training features."
            )
        if not self.has_levels and all(map(_is_plain_number, set(features.dtypes.tolist()))):
            return features if self.names else features.to_numpy(np.float64)
        levels = self.levels([column for _, column in features.items()])
        encoded = pd.DataFrame(
            {
                name: with_levels(column, levels[at]) if at in levels else self._numbers(column)
                for at, (name, column) in enumerate(features.items())
            }
        )
        return encoded if self.names or levels else encoded.to_numpy(np.float64, na_value=np.nan)

    def passed_through(self, features: pd.DataFrame) -> pd.DataFrame:
        """A pipeline's features, with those that reach this booster as categories made so."""
        headers = {fold(header): header for header in features.columns}
        # A ColumnTransformer puts its step's name in front of each column's.
        found = [headers.get(fold(n), headers.get(fold(n.partition("__")[2]))) for n in self.names]
        levels = self.levels(
            [None if header is None else features[header] for header in found], in_pipeline=True
        )
        features = features.copy(deep=False)
        for at, known in levels.items():
            if (header := found[at]) is not None:
                features[header] = with_levels(features[header], known, keep_unseen=True)
        return features

    def _numbers(self, column: "pd.Series[Any]") -> "pd.Series[Any]":
        column = plain(column)
        try:
            return column if column.dtype.kind in "biuf" else column.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(
                f'{self.uri} takes numbers in "{column.name}", and stores no categories for it '
                f"({error}). Give the numbers or codes that it was trained on, or train it on a "
                "pandas categorical (with XGBoost, version 3.1 or later)."
            ) from None


class LightGBM(Booster):
    def __init__(self, model: Any, uri: str) -> None:
        self._model, self.uri = model, uri
        booster = getattr(model, "booster_", model)
        described, names = booster.dump_model(num_iteration=1), booster.feature_name()
        self.count = len(names)
        self.names = [] if names == [f"Column_{at}" for at in range(self.count)] else names
        self._levels = [pd.Index(levels) for levels in booster.pandas_categorical or ()]
        self.has_levels = bool(self._levels)
        self._ranges = [described["feature_infos"].get(name) for name in names]
        text = booster.model_to_string(num_iteration=1)
        declared = re.search(r"^\[categorical_feature: ([\d,]+)\]", text, re.M)
        self._declared = set(map(int, declared[1].split(","))) if declared else set()
        objective, *settings = described.get("objective", "custom").split()
        slopes = [each.removeprefix("sigmoid:") for each in settings if "sigmoid:" in each]
        self.logit_scale = float(slopes[0]) if slopes else 1.0
        if described["average_output"]:  # a random forest's margin is still the sum of its trees
            self.logit_scale /= max(booster.best_iteration, 0) or booster.current_iteration()
        if objective in ("binary", "cross_entropy", "multiclass", "multiclassova"):
            self.gives = "probability"
        else:
            self.gives = "margin" if objective == "custom" else "value"

    def predict(self, features: Any, *, margin: bool = False) -> Any:
        return self._model.predict(features, raw_score=margin)

    def levels(self, columns: Columns, *, in_pipeline: bool = False) -> Levels:
        """LightGBM stores the lists of levels in order, but not whose they are.

        It declares only the unordered ones as categorical, and may declare plain codes too. So
        the lists are matched to the features, from the most evidence to the least.
        """
        if not self._levels:
            return {}
        given = {at: column for at, column in enumerate(columns) if column is not None}
        text = {at for at, c in given.items() if c.dtype.kind == "O" and is_text(c)}
        typed = {at for at, c in given.items() if isinstance(c.dtype, pd.CategoricalDtype)}
        numeric = {at for at, c in given.items() if at not in text and c.notna().any()}
        for evidence in (typed | self._declared, typed, self._declared, set()):
            if ways := self._ways(text | evidence, numeric):
                break
        if len(ways) != 1:
            if in_pipeline:  # an earlier step may make them, and LightGBM counts them itself
                return {}
            known = "; ".join(", ".join(map(str, levels[:4])) for levels in self._levels)
            raise InputError(
                f"{self.uri} was trained on {len(self._levels)} categorical columns (with levels "
                f"such as {known}), and it is not clear which these are. Give exactly those "
                "columns the dtype category, in a DataFrame or Parquet, and the others as numbers."
            )
        return dict(zip(ways[0], self._levels, strict=True))

    def _ways(self, required: Collection[int], numeric: Collection[int]) -> list[tuple[int, ...]]:
        """Up to two ways to give the lists to features, in order, that include `required`."""
        takes_numbers = [any(map(is_number, levels)) for levels in self._levels]
        ways: list[list[tuple[int, ...]]] = [[()], *([] for _ in self._levels)]  # by lists used
        for at in range(self.count):
            before, ways = ways, [[] if at in required else list(each) for each in ways]
            for used, levels in enumerate(self._levels):
                if self._saw_codes(at, len(levels)) and (takes_numbers[used] or at not in numeric):
                    ways[used + 1] = [*ways[used + 1], *((*way, at) for way in before[used])][:2]
        return ways[-1]

    def _saw_codes(self, at: int, levels: int) -> bool:
        """Whether a feature's range in training could be that of the codes of so many levels."""
        seen = self._ranges[at]  # None if the feature was of no use
        ends = () if seen is None else (seen["min_value"], seen["max_value"])
        return all(end in range(-1, levels) for end in ends)


class XGBoost(Booster):
    def __init__(self, model: Any, uri: str) -> None:
        self._model, self.uri = model, uri
        self._is_native = not hasattr(model, "get_booster")
        booster = model if self._is_native else model.get_booster()
        self.names, self.count = list(booster.feature_names or ()), booster.num_features()
        self._stored: dict[int, Any] = {}
        if "c" in (booster.feature_types or ()) and hasattr(booster, "get_categories"):
            stored = booster.get_categories(export_to_arrow=True).to_arrow() or ()
            self._stored = {at: each for at, (_, each) in enumerate(stored) if each is not None}
        self.has_levels = bool(self._stored)
        objective = json.loads(booster.save_config())["learner"]["objective"]["name"]
        if objective in ("binary:logistic", "reg:logistic", "multi:softprob"):
            self.gives = "probability"
        elif objective in ("binary:logitraw", "binary:hinge"):
            self.gives = "margin"
        else:
            self.gives = "class" if objective == "multi:softmax" else "value"

    def levels(self, columns: Columns, *, in_pipeline: bool = False) -> Levels:
        return {
            at: self._levels(stored, column)
            for at, stored in self._stored.items()
            if (column := columns[at]) is not None
        }

    def _levels(self, stored: Any, column: "pd.Series[Any]") -> "pd.Index[Any]":
        """Before 3.4, XGBoost cut the UTF-8 of the levels at their lengths in characters.

        Levels beyond ASCII then cannot be read back, and only those of training will do.
        """
        pieces = stored.cast("binary").to_pylist() if stored.type == "string" else []
        if (text := b"".join(pieces)).isascii() or _are_whole(pieces, column):
            levels: pd.Index[Any] = pd.Index(stored.to_pandas())
            return levels
        if isinstance(column.dtype, pd.CategoricalDtype):
            given = list(map(str, column.cat.categories))
            lengths = ([len(level) for level in given], [len(level.encode()) for level in given])
            if "".join(given).encode().startswith(text) and list(map(len, pieces)) in lengths:
                return column.cat.categories
        raise InputError(
            f'{self.uri} has categories of "{column.name}" that are not ASCII, which XGBoost '
            "stores faithfully only from 3.4. Train it with that or on ASCII names, or "
            "give that column as a categorical "
            "with exactly the levels of training, in a DataFrame or Parquet."
        )

    def predict(self, features: Any, *, margin: bool = False) -> Any:
        if self._is_native:
            features = sys.modules["xgboost"].DMatrix(features, enable_categorical=True)
        return self._model.predict(features, output_margin=margin)


def _are_whole(pieces: list[bytes], column: "pd.Series[Any]") -> bool:
    """Whether XGBoost's levels can be believed. A model that an older one trained stays cut."""
    if [*map(int, sys.modules["xgboost"].__version__.split(".")[:2])] < [3, 4]:
        return False
    if any(piece.decode(errors="replace").encode() != piece for piece in pieces):
        return False
    unseen = (text for text in map(str, column.unique()) if text.encode() not in pieces)
    return not any(text.encode()[: len(text)] in pieces for text in unseen)


def booster_of(model: Any, uri: str) -> Booster | None:
    """The model as a booster, if it is one. Loading it has then imported its library."""
    lightgbm, xgboost = sys.modules.get("lightgbm"), sys.modules.get("xgboost")
    if lightgbm and isinstance(model, lightgbm.Booster | lightgbm.LGBMModel):
        return LightGBM(model, uri)
    if xgboost and isinstance(model, xgboost.Booster | xgboost.XGBModel):
        return XGBoost(model, uri)
    return None


def booster_within(model: Any, uri: str) -> Booster | None:
    """The booster that a scikit-learn pipeline, search or calibration ends in, if there is one."""
    return next(filter(None, (booster_of(each, uri) for each in layers(model, step=-1))), None)


def _is_plain_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"
