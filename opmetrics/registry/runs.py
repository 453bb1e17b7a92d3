"""Logging a result: one run for each model, so that they line up in MLflow's compare page."""

import json
import time
from collections.abc import Mapping
from functools import partial
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.entities import Run as LoggedRun

from opmetrics.clients.mlflow_connection import Connection, RefusedError
from opmetrics.clients.mlflow_search import experiment_name, find_experiment, find_run
from opmetrics.errors import InputError
from opmetrics.policy import Policy
from opmetrics.registry.pages import run_notes
from opmetrics.registry.pages.attachments import link_inputs, log_chart
from opmetrics.registry.pages.links import linked
from opmetrics.registry.pages.names import model_metrics, parameters
from opmetrics.registry.records import Record, public_policy
from opmetrics.registry.storage.tags import ACTION_TAG, IS_COMMITTED
from opmetrics.report.html import to_html
from opmetrics.results.result import ModelResult, Override, Result, Run
from opmetrics.tables.checks.contract import contract_suite
from opmetrics.tables.dataset import CHALLENGER, CHAMPION

INPUTS_TAG = "opmetrics.inputs"
"""The tag for a hash of a refusal's inputs. A schedule skips inputs that were already refused."""

VERDICT_TAG = "opmetrics.verdict"

PAST = {
    "promote": "promote",
    "block": "blocked",
    "inconclusive": "inconclusive",
    None: "evaluated",
}
_MOST_FOUND = 100
_UNREPORTED_TAG = "opmetrics.unreported"


def experiment_of(connection: Connection, model: str) -> str:
    """The id of the experiment that holds a model's runs and records."""
    connection.require_writable()
    name, kind = experiment_name(model), {"mlflow.experimentKind": "custom_model_development"}
    if (experiment := find_experiment(connection, model)) is None:
        try:
            return connection.call(lambda client: client.create_experiment(name, tags=kind))
        except RefusedError:  # another writer may have been first
            if (experiment := find_experiment(connection, model)) is None:
                raise
    if experiment.lifecycle_stage != "active":
        raise InputError(
            f'The MLflow experiment "{name}" holds the history, and was deleted. Restore it '
            f"with `mlflow experiments restore -x {experiment.experiment_id}`."
        )
    return str(experiment.experiment_id)


def start_run(connection: Connection, model: str, name: str, tags: Mapping[str, str]) -> Run:
    experiment = experiment_of(connection, model)
    run = connection.call(lambda c: c.create_run(experiment, run_name=name, tags=dict(tags)))
    return Run(id=run.info.run_id, experiment_id=experiment)


def log_result(connection: Connection, result: Result, policy: Policy, name: str) -> Result:
    """Log a result under a name. Its run stays open until `close` or `conclude`."""
    assert result.model is not None
    run = start_run(connection, result.model, name, {ACTION_TAG: "none"})
    if (champion := result.champion) is not None:
        role = "live" if result.is_rethreshold else "champion"
        tags = {"mlflow.parentRunId": run.id, "opmetrics.role": role}
        champion_id = start_run(connection, result.model, run_notes.champion_name(result), tags).id
        run = run.model_copy(update={"champion_id": champion_id})
    result = result.model_copy(update={"run": linked(run, connection.ui)})
    if champion is not None:
        _log_model(connection, champion_id, result, CHAMPION, champion, policy)
        connection.call(lambda client: client.set_terminated(champion_id))
    _log_model(connection, run.id, result, CHALLENGER, result.challenger, policy)
    validation = {model: table.to_dict() for model, table in result.data.tables.items()}
    documents = {"policy.json": public_policy(policy), "validation.json": validation}
    if checked := result.data.tables[CHALLENGER].validation:
        documents["contract.json"] = contract_suite(checked)
    log_texts(connection, run.id, {k: json.dumps(v, indent=2) for k, v in documents.items()})
    log_views(connection, result)
    return result


def run_name(result: Result, suffix: str = "") -> str:
    """The run's name. It includes the verdict, since MLflow's run list shows no metrics."""
    version = result.challenger.version
    is_held = result.is_held and result.verdict == "inconclusive"
    verdict = "held" if is_held else PAST[result.verdict]
    return " ".join(filter(None, [f"v{version}" if version else "", verdict, suffix]))


def close(connection: Connection, result: Result, tags: Mapping[str, str] | None = None) -> None:
    """End the run of a result that changed nothing, with `tags` by which `find_runs` finds it."""
    assert result.run is not None
    run_id, listed = result.run.id, [RunTag(key, value) for key, value in (tags or {}).items()]
    if listed:
        connection.call(lambda client: client.log_batch(run_id, tags=listed, synchronous=True))
    connection.call(lambda client: client.set_terminated(run_id))


def find_runs(connection: Connection, model: str, tag: str, value: str) -> list[dict[str, str]]:
    """The tags of each of a model's runs that has a hash as a tag's value, newest first."""
    experiment, query = experiment_of(connection, model), f"tags.`{tag}` = '{value}'"
    found = connection.call(lambda c: c.search_runs([experiment], query, max_results=_MOST_FOUND))
    return [run.data.tags for run in found]


def has_committed_run(connection: Connection, model: str) -> bool:
    """Whether anything has ever gone live under a model's name."""
    if (experiment := find_experiment(connection, model)) is None:
        return False
    ids = [experiment.experiment_id]
    return bool(connection.call(lambda c: c.search_runs(ids, IS_COMMITTED, max_results=1)))


def already_refused(connection: Connection, model: str, inputs: str) -> bool:
    return bool(find_runs(connection, model, INPUTS_TAG, inputs))


def active_run(connection: Connection, model: str, run_id: str) -> LoggedRun | None:
    """A run, unless it was deleted, after which MLflow takes no write to it."""
    run = find_run(connection, model, run_id)
    return run if run is not None and run.info.lifecycle_stage == "active" else None


def acted_on(result: Result, record: Record) -> Result:
    """The result with the action of its committed record, and any override, filled in."""
    why = record.reason if record.action == "overridden" else record.override
    override = None if why is None else Override(by=record.by, reason=why)
    return result.model_copy(update={"action": record.action, "override": override})


def abandon(connection: Connection, record: Record) -> None:
    """End the run of a record that another writer got ahead of."""
    name = f"v{record.version} superseded"
    connection.call(lambda client: client.update_run(record.id, name=name))
    connection.call(lambda client: client.set_terminated(record.id, "KILLED"))


def tag_version(connection: Connection, result: Result) -> None:
    """Tag the model version with the verdict and a link to its report."""
    assert result.model is not None and result.run is not None
    model, version = result.model, str(result.challenger.version)
    override = result.override and f"{result.override.by}: {result.override.reason}"
    tags = {
        VERDICT_TAG: result.verdict,
        "opmetrics.reason": result.reason,
        "opmetrics.run": result.run.id,
        "opmetrics.report": result.run.url,
        "opmetrics.override": override,
    }
    write = partial(MlflowClient.set_model_version_tag, name=model, version=version)
    for key, value in tags.items():
        if value:
            connection.registry.call(partial(write, key=key, value=value[: run_notes.MAX_TAG]))


def _log_model(
    connection: Connection,
    run_id: str,
    result: Result,
    role: str,
    model: ModelResult,
    policy: Policy,
) -> None:
    table = result.data.tables.get(role, result.data.tables[CHALLENGER])
    data = {"source": table.source, "sha256": table.sha256, "batch": result.data.batch}
    content: dict[str, Any] = {**public_policy(policy), "version": model.version, "data": data}
    now = int(time.time() * 1000)
    metrics = [Metric(key, value, now, 0) for key, value in model_metrics(result, model).items()]
    params = [Param(key, value) for key, value in parameters(content)]
    notes = {run_notes.NOTE_TAG: run_notes.champion_note(result)} if role == CHAMPION else None
    tags = [RunTag(key, value) for key, value in (notes or run_notes.result_tags(result)).items()]
    connection.call(lambda c: c.log_batch(run_id, metrics, params, tags, synchronous=True))
    link_inputs(connection, run_id, table, result.model, model.version)
    log_chart(connection, run_id, result, role)
    log_texts(connection, run_id, {"decision.json": model.decision.to_json()})


def log_views(connection: Connection, result: Result) -> None:
    assert result.run is not None
    views = {"result.json": result.to_json(), "report.html": to_html(result)}
    log_texts(connection, result.run.id, views)


def log_texts(connection: Connection, run_id: str, texts: Mapping[str, str]) -> None:
    for name, text in texts.items():
        connection.call(
            partial(MlflowClient.log_text, run_id=run_id, text=text, artifact_file=name)
        )


def note_unreported(connection: Connection, record: Record) -> None:
    """Note that a record's writer died before it could tell its user what it had done."""
    if active_run(connection, record.model, record.id) is not None:
        connection.call(lambda client: client.set_tag(record.id, _UNREPORTED_TAG, "true"))


def take_unreported(connection: Connection, record: Record) -> bool:
    """Whether a record has that note, which is removed."""
    run = active_run(connection, record.model, record.id)
    if run is None or _UNREPORTED_TAG not in run.data.tags:
        return False
    connection.find(lambda client: client.delete_tag(record.id, _UNREPORTED_TAG))
    return True
