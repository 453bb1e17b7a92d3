"""What MLflow's own pages show beside a run's metrics: its table, its model and a chart."""

import json
import tempfile
from pathlib import Path, PurePosixPath

from mlflow.entities import Dataset, DatasetInput, InputTag, LoggedModelInput

from opmetrics.clients.mlflow_connection import Connection
from opmetrics.clients.mlflow_search import find_version
from opmetrics.report.charts import own_chart
from opmetrics.report.plot import to_png
from opmetrics.results.result import Result, TableSummary


def link_inputs(
    connection: Connection, run_id: str, table: TableSummary, model: str | None, version: int | None
) -> None:
    """Log the run's inputs: its table as a dataset, and its version's logged model, if any."""
    scheme, is_uri, _ = table.source.partition("://")
    dataset = Dataset(
        name=PurePosixPath(table.source.partition("?")[0]).name[:200] or "predictions",
        digest=table.sha256[:32],  # MLflow's own digest would cover the first rows only
        source_type=scheme[:36] if is_uri else "local",
        source=json.dumps({"uri": table.source}),
        profile=json.dumps({"num_rows": table.rows}),
    )
    datasets = [DatasetInput(dataset, [InputTag("mlflow.data.context", "eval")])]
    found = None
    if model is not None and version is not None:
        found = find_version(connection, model, version)
    model_id = found and (found.model_id or _logged_model(found.source or ""))
    models = [LoggedModelInput(model_id)] if model_id else None
    connection.call(lambda client: client.log_inputs(run_id, datasets, models))


def _logged_model(source: str) -> str | None:
    return source.removeprefix("models:/") if source.startswith("models:/m-") else None


def log_chart(connection: Connection, run_id: str, result: Result, role: str) -> None:
    """Log a model's chart. Both models use one file name, so the compare page pairs them."""
    if (chart := own_chart(result, role)) is None:
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "chart.png")
        path.write_bytes(to_png(chart))
        connection.call(lambda client: client.log_artifact(run_id, path))
