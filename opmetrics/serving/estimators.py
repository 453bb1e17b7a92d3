"""What a fitted model says of its own inputs. No model's library is imported here."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

INTERCEPT = "const"
"""The column of ones that statsmodels adds in training, and that no feature table has."""


def raw_model(loaded: Any) -> Any:
    """The library's own model inside a pyfunc model, or None if MLflow does not give it out."""
    try:
        return loaded.get_raw_model()
    except (AttributeError, NotImplementedError):
        return None


def layers(model: Any, *, step: int) -> Iterator[Any]:
    """A model, and each one inside it. Of a pipeline, that is the given step: 0 or -1."""
    while model is not None:
        yield model
        fitted = getattr(model, "__dict__", {})
        if "steps" in fitted:
            model = fitted["steps"][step][1]
        elif "calibrated_classifiers_" in fitted:
            model = fitted["calibrated_classifiers_"][0].estimator
        elif type(model).__name__ in ("FrozenEstimator", "FixedThresholdClassifier"):
            model = fitted.get("estimator_", fitted["estimator"])  # it may come fitted
        else:
            model = fitted.get("best_estimator_", fitted.get("estimator_"))


def trained_names(model: Any) -> list[str]:
    """The columns that a model, or the one that it wraps, was trained on. Empty if it kept none."""
    found = ([str(name) for name in _own_names(layer)] for layer in layers(model, step=0))
    return next(filter(None, found), [])


def trained_count(model: Any) -> int | None:
    """How many columns a model takes, if it says. A loaded CatBoost model says 0."""
    return getattr(model, "n_features_in_", None) or None


def design_columns(model: Any) -> list[str]:
    """The columns of a statsmodels fit with no formula, in order, with its intercept."""
    fit = getattr(model, "model", None)
    return [] if hasattr(fit, "formula") else list(getattr(fit, "exog_names", None) or ())


def _own_names(model: Any) -> Iterable[Any]:
    if hasattr(model, "feature_names_in_"):  # scikit-learn
        return list(model.feature_names_in_)
    if names := getattr(model, "feature_names_", None):  # CatBoost, which numbers an array's
        return () if names == [*map(str, range(len(names)))] else names
    if hasattr(model, "extra_regressors"):  # Prophet
        conditions = [each["condition_name"] for each in model.seasonalities.values()]
        bounds = ["cap"] * (model.growth == "logistic") + ["floor"] * model.logistic_floor
        return dict.fromkeys(["ds", *model.extra_regressors, *filter(None, conditions), *bounds])
    if hasattr(model, "get_inputs") and len(inputs := model.get_inputs()) > 1:  # ONNX
        return [each.name for each in inputs]
    fit: Any = getattr(model, "model", None)
    if not hasattr(fit, "exog_names"):  # what remains is statsmodels
        return ()
    if isinstance(formula := getattr(fit, "formula", None), str):
        terms, columns = formula.partition("~")[2], map(str, getattr(fit.data, "frame", ()))
        return [
            each for each in columns if re.search(rf"(?<![\w.]){re.escape(each)}(?![\w(])", terms)
        ]
    was_frame = type(fit.data).__name__ == "PandasData"  # it calls an array's columns x1, x2, ...
    return [name for name in design_columns(model) if was_frame and name != INTERCEPT]
