"""Settings that keep the libraries quiet and private. Apply them before any is imported."""

import logging.config
import os
import warnings

NO_TELEMETRY = {
    "DO_NOT_TRACK": "true",
    "GX_ANALYTICS_ENABLED": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}
_QUIET = {
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
}


def quieten_libraries() -> None:
    """Set the variables that the user has not. `OPMETRICS_DEBUG` leaves library logs on."""
    debugging = bool(os.getenv("OPMETRICS_DEBUG"))
    for name, value in (NO_TELEMETRY if debugging else NO_TELEMETRY | _QUIET).items():
        os.environ.setdefault(name, value)
    if not debugging:
        warnings.simplefilter("ignore")
        logging.lastResort = logging.NullHandler()
        logging.config.fileConfig = lambda *_, **__: None  # MLflow 3.1 would log all to stderr
