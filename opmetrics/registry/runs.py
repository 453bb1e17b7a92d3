"""Logging a result: one run for each model, so that they line up in MLflow's compare page."""

import hashlib
import json
import math
import re
import tempfile
import time
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, LoggedModelInput, Metric, Param, RunTag
from mlflow.entities import Run as LoggedRun

from opmetrics.clients.mlflow_connection import Connection, RefusedError, once_visible
from opmetrics.clients.mlflow_search import (
    experiment_name,
    find_experiment,
    find_model,
    find_run,
    find_version,
    needing_experiment,
)
from opmetrics.errors import InputError
from opmetrics.metrics.calibrators import LOWEST
from opmetrics.names import CHALLENGER, CHAMPION
from opmetrics.policy import Policy
from opmetrics.policy.policy import public_policy
from opmetrics.registry import pages
from opmetrics.registry.pages import linked
from opmetrics.registry.records import Record
from opmetrics.registry.tags import ACTION_TAG, IS_COMMITTED
from opmetrics.report.charts import own_chart
from opmetrics.report.html import to_html
from opmetrics.report.plot import to_png
from opmetrics.results.result import (
    Candidate,
    Metrics,
    ModelResult,
    Override,
    Result,
    Run,
    TableSummary,
)
from opmetrics.tables.checks.contract import contract_suite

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
            if (experiment := once_visible(lambda: find_experiment(connection, model))) is None:
                raise
    if experiment.lifecycle_stage != "active":
        raise InputError(
            f'The MLflow experiment "{name}" holds the history, and was deleted. Restore it '
            f"with `mlflow experiments restore -x {experiment.experiment_id}`."
        )
    return str(experiment.experiment_id)


def start_run(connection: Connection, model: str, name: str, tags: Mapping[str, str]) -> Run:
    experiment = experiment_of(connection, model)
    with needing_experiment("EDIT", model):
        run = connection.call(lambda c: c.create_run(experiment, run_name=name, tags=dict(tags)))
    return Run(id=run.info.run_id, experiment_id=experiment)


def log_result(
    connection: Connection, result: Result, policy: Policy, name: str, *, is_proposal: bool = False
) -> Result:
    """Log a result under a name. Its run stays open until `close` or `conclude`."""
    model = result.model
    assert model is not None
    run = start_run(connection, model, name, {ACTION_TAG: "none"})
    if (champion := result.champion) is not None:
        role = "live" if result.is_rethreshold else "champion"
        tags = {"mlflow.parentRunId": run.id, "opmetrics.role": role}
        champion_id = start_run(connection, model, pages.champion_name(result), tags).id
        run = run.model_copy(update={"champion_id": champion_id})
    proposal = run.id if is_proposal else result.proposal
    result = result.model_copy(update={"run": linked(run, connection.ui), "proposal": proposal})
    if champion is not None:
        _log_model(connection, champion_id, result, CHAMPION, champion, policy)
        connection.call(lambda client: client.set_terminated(champion_id))
    _log_model(connection, run.id, result, CHALLENGER, result.challenger, policy)
    for candidate in result.candidates if len(result.candidates) > 1 else ():
        _log_candidate(connection, model, run.id, candidate)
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
    verdict = "stopped" if is_held else PAST[result.verdict]
    return " ".join(filter(None, [f"v{version}" if version else "", verdict, suffix]))


def close(connection: Connection, result: Result, tags: Mapping[str, str] | None = None) -> None:
    """End the run of a result that changed nothing, with `tags` by which `find_runs` finds it."""
    assert result.run is not None
    run_id, listed = result.run.id, [RunTag(key, value) for key, value in (tags or {}).items()]
    if listed:
        connection.call(lambda client: client.log_batch(run_id, tags=listed, synchronous=True))
    connection.call(lambda client: client.set_terminated(run_id))


def find_runs(connection: Connection, model: str, tag: str, value: str) -> list[dict[str, str]]:
    """Find a model's runs in which `tag` has the hash `value`. Returns their tags, newest first.

    Runs from before the model was registered are of an earlier model with the same name.
    """
    if (registered := find_model(connection, model)) is None:
        return []
    query = f"tags.`{tag}` = '{value}' and attributes.start_time >= {registered.creation_timestamp}"
    experiment = experiment_of(connection, model)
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
    is_overridden = why is not None and result.verdict != "promote"
    update = {
        "action": record.action,
        "override": Override(by=record.by, reason=why) if is_overridden else None,
        "approval": record.approval,
        "needs_approval": False,
    }
    return result.model_copy(update=update)


def abandon(connection: Connection, run_id: str, version: int) -> None:
    """End the run of a change that another writer got ahead of."""
    connection.call(lambda client: client.update_run(run_id, name=f"v{version} superseded"))
    connection.call(lambda client: client.set_terminated(run_id, "KILLED"))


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
            connection.registry.call(partial(write, key=key, value=value[: pages.MAX_TAG]))


def _log_candidate(connection: Connection, model: str, parent: str, candidate: Candidate) -> None:
    """Give a candidate a run of its own, for MLflow's compare page."""
    tags = {"mlflow.parentRunId": parent, "opmetrics.role": "candidate"}
    run = start_run(connection, model, f"{candidate.name} on the calibration rows", tags).id
    now, values = int(time.time() * 1000), _with_leading(candidate.metrics)
    metrics = [Metric(key, value, now, 0) for key, value in values.items()]
    content = candidate.model_dump(exclude={"metrics", "cost_per_row"}) | {"rows": "calibration"}
    params = [Param(key, value) for key, value in parameters(content)]
    connection.call(lambda client: client.log_batch(run, metrics, params, synchronous=True))
    connection.call(lambda client: client.set_terminated(run))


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
    notes = {pages.NOTE_TAG: pages.champion_note(result)} if role == CHAMPION else None
    tags = [RunTag(key, value) for key, value in (notes or pages.result_tags(result)).items()]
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
    """Whether `note_unreported` has marked a record. This removes the mark."""
    run = active_run(connection, record.model, record.id)
    if run is None or _UNREPORTED_TAG not in run.data.tags:
        return False
    connection.find(lambda client: client.delete_tag(record.id, _UNREPORTED_TAG))
    return True


_MAX_PARAMETER = 6_000
_FIRST_SCREEN = 7
_LEADING = (
    *("cost_per_week", "cost_per_row"),
    *("within_tolerance", "under_tolerance", "over_tolerance", "mae", "rmse"),
    *("false_episodes", "events_in_time", "median_lead"),
    *("wrong_actions", "macro_recall", "best_action_share", "likeliest_accuracy"),
    *("false_alarms_per_event", "recall", "precision", "f1", "auroc", "average_precision"),
)
"""MLflow's compare page sorts by name, so the first of these are logged again under a number."""


def legal(name: str) -> str:
    """A part of a metric key that MLflow accepts, and that no other name maps to.

    >>> legal("night"), legal("a@b"), legal("a=b")
    ('night', 'a_b.7508d8b5', 'a_b.42144f39')
    """
    safe = re.sub(r"[^a-z0-9_-]", "_", name.lower())[:60]
    return name if safe == name else f"{safe}.{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def legal_key(key: str) -> str:
    """A metric's key, of which the part after a slash is the user's name for a class or action."""
    family, slash, member = key.partition("/")
    return family + slash + legal(member) if member else key


def model_metrics(result: Result, model: ModelResult) -> dict[str, float]:
    """The same keys for either model of a result, with NaN where a value is undefined."""
    values = dict(model.metrics)
    values["threshold"] = None if model.threshold == LOWEST else model.threshold
    logged = _with_leading(values)
    for piece in result.rivals[0].slices if result.rivals else ():
        loss = piece.challenger_loss if model is result.challenger else piece.rival_loss
        key = f"slice/{legal(piece.column)}/{legal(piece.value)}/loss_per_row"
        logged[key] = math.nan if loss is None else loss
    return logged


def _with_leading(metrics: Metrics) -> dict[str, float]:
    """The metrics under legal keys, and the main ones again under keys that sort first."""
    values = {legal_key(key): value for key, value in metrics.items()}
    leading = [key for key in _LEADING if key in metrics][:_FIRST_SCREEN]
    values |= {f"{place}_{key}": values[key] for place, key in enumerate(leading, start=1)}
    return {key: math.nan if value is None else float(value) for key, value in values.items()}


def parameters(content: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Nested keys joined by dots, without those that have no value."""
    for name, value in content.items():
        key = legal(name)
        if isinstance(value, Mapping):
            yield from parameters(value, f"{prefix}{key}.")
        elif value not in (None, []):
            text = value if isinstance(value, str) else json.dumps(value)
            yield prefix + key, text[:_MAX_PARAMETER]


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
