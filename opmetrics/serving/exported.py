"""What MLflow calls to load an exported model. Each export has its own copy of this code."""

from pathlib import Path
from typing import Any

import mlflow.pyfunc
import pandas as pd

from opmetrics.serving.decider import LiveModel, Pinned

PINNED_FILE, MODEL_FOLDER = "pinned.json", "model"


class PyfuncModel:
    """A version and its decision, with the `predict` that MLflow calls."""

    def __init__(self, model: LiveModel) -> None:
        self._model = model

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        return self._model.predict(model_input)

    def get_raw_model(self) -> LiveModel:
        return self._model


def _load_pyfunc(path: str) -> PyfuncModel:
    """MLflow calls this by name, with the export's data folder."""
    pinned = Pinned.from_json(Path(path, PINNED_FILE).read_bytes(), PINNED_FILE)
    # A stand-in version has no model, and its export takes scores.
    model = Path(path, MODEL_FOLDER)
    loaded = None if pinned.takes_scores else mlflow.pyfunc.load_model(str(model))
    return PyfuncModel(LiveModel(pinned, loaded))
