"""The policy as a whole, and the rules that span its sections."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ModelWrapValidatorHandler,
    PrivateAttr,
    ValidationError,
    model_validator,
)

from opmetrics.errors import InputError
from opmetrics.metrics.calibration import NEED_ODDS
from opmetrics.metrics.calibrator import Method, ScoreType
from opmetrics.policy.document import Document, read_document
from opmetrics.policy.explain import explain
from opmetrics.policy.quantities import NUMBER_OR_TEXT, Duration, Fraction, Frequency, Rate
from opmetrics.policy.section import ANY_CASE, Name, Section
from opmetrics.policy.sections import CellCosts, Columns, Gate, Leakage, Threshold, Watch
from opmetrics.policy.sources import Location, Predictions

Label = Annotated[Name, BeforeValidator(str), NUMBER_OR_TEXT]


def _model_name(name: str) -> str:
    if set(name) & set("/:@"):
        raise ValueError(f'"{name}" holds one of / : @. Give the registered model\'s bare name')
    return name


def _alias(alias: str) -> str:
    if not re.fullmatch(r"[\w-]{1,200}", alias) or re.fullmatch(r"(?i)latest|v\d+", alias):
        raise ValueError(f'MLflow does not allow the alias "{alias}". Use a word such as champion')
    return alias


ModelName = Annotated[Name, AfterValidator(_model_name)]
Alias = Annotated[Name, AfterValidator(_alias)]


class Policy(Section):
    """Where predictions are, what errors cost, and what the operator can absorb.

    >>> policy = Policy.model_validate({"costs": {"false_positive": 50, "false_negative": 450}})
    >>> policy.gate.margin
    0.05
    """

    model: ModelName | None = None
    """The registered model in MLflow."""
    alias: Alias = "champion"
    """The alias that production loads."""
    predictions: Predictions | None = None
    """Where each version's predictions are, with `{version}` and optionally `{batch}`."""
    kind: Annotated[Literal["classification"], ANY_CASE] = "classification"
    """The kind of problem."""
    columns: Columns = Columns()
    positive_label: Label | None = None
    """The label that an alarm is for. Needed unless labels are 0/1, true/false or yes/no."""
    score_type: Annotated[ScoreType, ANY_CASE] = "probability"
    """What the scores are. Higher always means more likely positive."""
    costs: CellCosts
    costs_variable: Name | None = None
    """A Prefect Variable whose costs replace those above, so that others can edit them."""
    cost_unit: Name | None = None
    """A label for costs, such as USD or hours."""
    base_rate: Fraction | None = None
    """The share of positives in deployment. Default: the sample's."""
    volume: Frequency | None = None
    """How many rows are scored in deployment, such as `10000 per week`."""
    calibration: Annotated[Method, ANY_CASE] = "auto"
    """How scores become probabilities."""
    calibrated_at: Fraction | None = None
    """With `calibration: none`, the base rate at which the scores are true probabilities."""
    threshold: Threshold = Threshold()
    gate: Gate = Gate()
    leakage: Leakage = Leakage()
    watch: Watch = Watch()
    expectations: Location | None = None
    """Your own Great Expectations suite, as JSON."""

    _path: Path | None = PrivateAttr(default=None)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a YAML file. The paths in it are relative to its folder."""
        policy = cls._from_document(read_document(Path(path)))
        policy._path = Path(path).absolute()
        return policy

    @classmethod
    def model_validate(cls, obj: Any, **options: Any) -> Self:
        """Build a policy from a mapping with the keys of the YAML file."""
        return cls._from_document(Document("policy", obj), **options)

    @classmethod
    def _from_document(cls, document: Document, **options: Any) -> Self:
        try:
            return super().model_validate(document.content, **options)
        except ValidationError as error:
            raise InputError(*explain(error, cls, document)) from None

    def changed(self, **keys: Any) -> Self:
        """This policy with other values for some top-level keys, checked again."""
        policy = self._from_document(Document(self.name, self.to_dict() | keys))
        policy._path = self._path
        return policy

    def to_dict(self) -> dict[str, Any]:
        """The keys that were set, in a form that `model_validate` reads back."""
        return self.model_dump(mode="json", exclude_unset=True)

    @property
    def name(self) -> str:
        """What messages call this policy."""
        return "policy" if self._path is None else self._path.name

    @property
    def folder(self) -> Path:
        """What its relative paths are relative to."""
        return Path.cwd() if self._path is None else self._path.parent

    @property
    def unit(self) -> Literal["row", "entity"] | Duration:
        """What the bounds treat as independent."""
        return self.gate.unit or ("entity" if self.columns.entity else "row")

    @property
    def fits_anything(self) -> bool:
        """Whether deriving a decision reads calibration rows."""
        threshold = self.threshold
        searches = threshold.rule != "min_cost" or threshold.has_limits
        return self.calibration != "none" or (threshold.value is None and searches)

    @model_validator(mode="wrap")
    @classmethod
    def _consistent(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        policy = handler(data)
        if conflicts := list(policy._conflicts()):
            raise InputError(*conflicts)
        return policy

    def _conflicts(self) -> Iterator[str]:
        threshold, columns = self.threshold, self.columns
        needs_probability = threshold.value is None and threshold.rule == "min_cost"
        ranks_only = self.calibration == "none" and not needs_probability
        if self.score_type == "score" and self.calibration in NEED_ODDS and not ranks_only:
            yield (
                f"calibration: {self.calibration} reads scores as probabilities or logits, but "
                "score_type is score. Use calibration: auto, or threshold: {rule: sweep}."
            )
        if self.calibrated_at and not (self.calibration == "none" and self.base_rate):
            yield "calibrated_at: applies only with calibration: none and a base_rate."
        fixed = threshold.value
        if fixed is not None and self.score_type == "probability" and not 0 <= fixed <= 1:
            yield (
                f"threshold.value: {fixed:g} is not a probability. If the scores are not "
                "probabilities either, set score_type: logit or score."
            )
        if self.volume and (self.volume.per_entity or not self.volume.period.dated):
            yield "volume: give the rows of the whole fleet in a period, such as 10000 per week."
        if isinstance(budget := threshold.alert_budget, Rate):
            if budget.per_entity or not budget.period.dated:
                yield "threshold.alert_budget: give it for the whole fleet, such as 15 per 8h."
            elif self.volume is None:
                yield (
                    f"threshold.alert_budget: {budget} needs the rows scored in that time. "
                    "Set volume, such as 10000 per week."
                )
        if self.unit == "entity" and not columns.entity:
            yield "gate.unit: entity needs columns.entity."
        if isinstance(self.unit, Duration) and not columns.time:
            yield f"gate.unit: blocks of {self.unit} need columns.time."
        if self.leakage.training and not columns.id:
            yield "leakage.training: needs columns.id."
        named = [(key, name.casefold()) for key, name in columns if name]
        for key, name in named:
            others = [other for other, its in named if its == name and other != key]
            if key in ("score", "champion_score") and {"label", "score"} & set(others):
                yield f"columns.{key}: is the same column as columns.{others[0]}. Name another."
