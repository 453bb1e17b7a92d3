"""Addresses within MLflow's pages. Without a host they work wherever those pages are served."""

import json
from urllib.parse import quote

from opmetrics.results.result import Run

_MODEL_MENUS = "workflowType=machine_learning"  # without it MLflow opens its GenAI menus


def run_page(run: Run) -> str:
    return f"#/experiments/{run.experiment_id}/runs/{run.id}?{_MODEL_MENUS}"


def report_page(run: Run) -> str:
    return f"#/experiments/{run.experiment_id}/runs/{run.id}/artifacts/report.html?{_MODEL_MENUS}"


def compare_page(run: Run) -> str | None:
    if run.champion_id is None:
        return None
    ids, experiments = (
        quote(json.dumps(values, separators=(",", ":")))
        for values in ([run.id, run.champion_id], [run.experiment_id])
    )
    return f"#/compare-runs?runs={ids}&experiments={experiments}&{_MODEL_MENUS}"


def linked(run: Run, ui: str | None) -> Run:
    """The run with whole URLs, for a reader who is not in MLflow yet. They take a server."""
    if ui is None:
        return run
    compare = compare_page(run)
    urls = {"url": f"{ui}/{report_page(run)}", "compare_url": compare and f"{ui}/{compare}"}
    return run.model_copy(update=urls)
