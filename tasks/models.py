"""Training, registering, scoring and exporting a model."""

from pathlib import Path

import mlflow
import mlflow.pyfunc
import mlflow.sklearn
import pandas as pd
from prefect import task
from prefect.cache_policies import NO_CACHE
from sklearn.ensemble import HistGradientBoostingClassifier

from opmetrics import export_model
from tasks.data import FEATURES, ID, LABEL, write


@task(cache_policy=NO_CACHE)
def train_and_register(name: str, training: pd.DataFrame, folder: Path) -> int:
    """Register a new version, and note its training ids for the gate's leakage check."""
    model = HistGradientBoostingClassifier(max_depth=3, l2_regularization=5, random_state=0)
    model.fit(training[FEATURES], training[LABEL])
    mlflow.set_experiment(f"{name}-training")
    with mlflow.start_run():
        logged = mlflow.sklearn.log_model(
            model,
            name="model",
            registered_model_name=name,
            pyfunc_predict_fn="predict_proba",
            serialization_format="cloudpickle",
            pip_requirements=["scikit-learn"],
        )
    version = int(logged.registered_model_version)
    write(training[[ID]], folder / "training" / f"v{version}.parquet")
    return version


@task(cache_policy=NO_CACHE)
def champion_version(name: str, alias: str) -> int | None:
    version = mlflow.MlflowClient().get_registered_model(name).aliases.get(alias)
    return None if version is None else int(version)


@task(cache_policy=NO_CACHE)
def score(name: str, version: int, fresh: pd.DataFrame, batch_folder: Path) -> None:
    """Write one registered version's predictions where the policy looks for them."""
    model = mlflow.pyfunc.load_model(f"models:/{name}/{version}")
    scored = fresh.drop(columns=FEATURES).assign(p_defect=model.predict(fresh[FEATURES])[:, 1])
    write(scored, batch_folder / f"v{version}.parquet")


@task(cache_policy=NO_CACHE)
def export(name: str, version: int, folder: Path) -> Path:
    """Write a promoted version with its decision, as one model for production to serve."""
    return export_model(f"models:/{name}/{version}", folder / f"v{version}")
