"""The live version and its decision, as one object that scores rows and decides."""

import logging
from collections.abc import Mapping
from typing import Any

import pandas as pd

from opmetrics.decision.decision import Decision
from opmetrics.errors import InputError
from opmetrics.registry.decisions import find_record
from opmetrics.registry.history import Derivation
from opmetrics.registry.live import Live
from opmetrics.registry.records import Record
from opmetrics.registry.scoring import VersionScorer
from opmetrics.serving.inputs import NEVER_INPUTS
from opmetrics.serving.outputs import Output


def load_model(uri: str) -> "LiveModel":
    """Load a registered version together with its decision.

    An alias is resolved once, so the two always belong together. Load again to pick up a
    promotion, a re-threshold or a rollback. No policy is needed: the positive class is the one
    that the decision was derived for. The model's own requirements must be installed.

    Args:
        uri: `models:/NAME@ALIAS` for what is live, or `models:/NAME/VERSION` for a version that
            has been live, with its last decision.

    Returns:
        An object with `predict(features)`, `decision` and `version`.

    Raises:
        InputError: The URI names nothing that was promoted or adopted, or the version holds no
            model that can be loaded here.
        ServiceError: MLflow cannot be reached.

    Example:
        >>> import opmetrics
        >>> model = opmetrics.load_model("models:/inspection@champion")
        >>> model.version, model.decision.model_uri
        (1, 'models:/inspection/1')
    """
    return LiveModel(*find_record(str(uri)))


class LiveModel:
    """One model version and its decision, fixed at the moment of loading.

    Get one from `load_model`. It scores with the code that the gate scores with, and decides with
    the code that the report counted with.

    Attributes:
        version: The model version's number.
        decision: Its `Decision`. For rows that arrive over time, pass the scores of `predict` to
            `decision.stream()`.

    Example:
        >>> model = load_model("models:/inspection@champion")
        >>> 0 < model.decision.threshold < 1
        True
    """

    def __init__(self, live: Live, record: Record) -> None:
        self.decision: Decision = record.decision
        self.version: int = record.version
        derivation = Derivation.of(live, record)
        settings, rule = derivation.settings, self.decision.decision_rule
        output = Output.for_decision(self.decision, settings["positive_label"])
        self._scorer = VersionScorer(live.model, self.version, output, lambda: derivation)
        named = [*settings["columns"].values(), *settings["costs"].values(), rule.segment_column]
        self._reserved = {name for name in named if isinstance(name, str)}
        self._never = {settings["columns"].get(key) for key in NEVER_INPUTS}
        self._never |= {*self.decision.columns.values(), *rule.cost_columns}
        if self._scorer.inputs.names is None:
            logging.getLogger(__name__).warning(
                "%s does not name its inputs, and the gate never scored it, so it gets the columns "
                "in the order that you pass them. Log it with a signature to be sure of them.",
                self._scorer.uri,
            )

    def __repr__(self) -> str:
        return f"LiveModel({self._scorer.uri!r})"

    def predict(self, features: Any) -> pd.DataFrame:
        """Score some rows, and decide each.

        A row's score does not depend on the other rows. A persistence rule sees only the rows of
        this call.

        Args:
            features: A DataFrame, or what pandas makes one of, or one row as a mapping or Series.
                Columns are found by name, and others are ignored. Categories may be text or
                categoricals with any levels. The rows must also have any columns that the
                decision reads: costs for each row, its segment, a second score, or entity and time.

        Returns:
            A frame with the index of `features` and the columns `score` (the model's raw score of
            the positive class, or a regression's prediction), `probability` (if the decision has
            a calibrator), `alarm` (except in regression) and `version`. For `kind: actions`,
            `action` stands in place of `alarm`. A score for each class has the policy's name for
            it, and its `probability_CLASS`.

        Raises:
            InputError: A column is absent, the model fails on the rows, or it gives class labels
                in place of scores.

        Example:
            >>> model = load_model("models:/inspection@champion")
            >>> answer = model.predict({"id": [7, 8], "gap": [0.1, 3.5], "tilt": [0.0, 2.0]})
            >>> list(answer), answer["alarm"].tolist()
            (['score', 'probability', 'alarm', 'version'], [False, True])
        """
        decision, rows = self.decision, self._rows(features)
        score = self._scorer.score_rows(
            rows, "The rows", reserved=self._reserved, never=self._never
        )
        output = self._scorer.output
        answer = pd.DataFrame(output.as_columns(score, "score"), index=rows.index)
        scored = rows.assign(**output.as_columns(score, output.column))
        if output.classes:
            answer[[f"probability_{name}" for name in output.classes]] = decision.probability(
                scored
            )
        elif decision.calibrator is not None:
            answer["probability"] = decision.probability(scored)
        if not output.is_number:
            answer["alarm" if decision.actions is None else "action"] = decision.decide(scored)
        return answer.assign(version=self.version)

    def _rows(self, features: Any) -> pd.DataFrame:
        names = self._scorer.inputs.names
        if isinstance(features, pd.Series) and names and features.name not in names:
            if not pd.api.types.is_numeric_dtype(features.index):
                return pd.DataFrame([features.to_dict()], index=[features.name or 0])
        elif isinstance(features, Mapping) and not any(
            map(pd.api.types.is_list_like, features.values())
        ):
            return pd.DataFrame([features])
        try:
            return pd.DataFrame(
                features.to_pandas() if hasattr(features, "to_pandas") else features
            )
        except (TypeError, ValueError) as error:
            raise InputError(f"The rows are not a table ({error}). Pass a DataFrame.") from None
