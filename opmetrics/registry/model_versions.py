"""Loading a registered version, to be scored as it was when its decision was derived."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import mlflow

from opmetrics.clients.mlflow_connection import Connection
from opmetrics.clients.mlflow_search import find_version
from opmetrics.errors import InputError
from opmetrics.registry.derivation import Derivation
from opmetrics.registry.versions import STAND_IN_TAG
from opmetrics.serving.outputs import Output
from opmetrics.serving.scorer import Scorer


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
