"""The actuals in MLflow: reading what each entry promised, and logging what production paid.

MLflow cannot change a point. While the logged points still hold, the same run gains the new ones.
Once a late label changes one, a new run takes over, and the old one is marked as superseded.
"""

import json
from dataclasses import replace
from datetime import UTC
from functools import partial
from itertools import accumulate
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric

from opmetrics.clients.mlflow_connection import Connection
from opmetrics.kinds.lookup import KINDS
from opmetrics.monitoring.actuals import Actuals, LiveEntry
from opmetrics.monitoring.pricing import Promise
from opmetrics.policy import Policy
from opmetrics.policy.policy import public_policy
from opmetrics.registry import runs
from opmetrics.registry.history import read_history
from opmetrics.registry.live import Live
from opmetrics.registry.live_reader import State
from opmetrics.registry.pages import NOTE_TAG, actuals_note, describe_actuals, linked
from opmetrics.registry.records import DerivedIn, digest
from opmetrics.report.actuals import timeline_html
from opmetrics.results.phrases import threshold_text
from opmetrics.results.result import Result, Run


def read_promises(live: Live, state: State, policy: Policy) -> list[Promise]:
    """Each entry's expected cost, oldest first. A restored decision keeps its original figure."""
    records = read_history(live, state).entries
    # Writers' clocks may disagree, and no entry can have begun before its parent.
    starts = list(accumulate((record.at.astimezone(UTC) for record in records), max))
    promises = []
    for after, (record, start) in enumerate(zip(records, starts, strict=True), start=1):
        assert record.number is not None
        result, settings = _promised(live, live.origin(record))
        metrics = {} if result is None else result.challenger.metrics
        entry = LiveEntry(
            number=record.number,
            id=record.id,
            action=record.action,
            version=record.version,
            at=start,
            threshold=threshold_text(record.decision),
            promised_per_row=metrics.get("cost_per_row"),
            promised_metrics=metrics,
            prices=result.terms.prices if result and result.terms else (),
        )
        until = starts[after] if after < len(starts) else None
        if until is not None and records[after].parent != record.id:
            until = start  # a lost entry replaced it, and nothing says when, so it prices no row
        in_force = public_policy(policy) if until is None else record.inputs.settings
        promise = Promise(entry, record.decision, until, settings, in_force)
        if result is not None:
            error, rows = result.challenger.cost_error, result.data.test_rows
            promise = replace(promise, error=error, test_rows=rows)
        promises.append(promise)
    return promises


def _promised(live: Live, origin: DerivedIn) -> tuple[Result | None, dict[str, Any]]:
    """A decision's result, which an adoption or a purged run lacks, and the policy of its day."""
    text = live.reader.text(origin.run, "result.json")
    if text is None or (policy := live.reader.text(origin.run, "policy.json")) is None:
        return None, origin.inputs.settings
    result = Result.from_json(text, f"result.json of run {origin.run}")
    return result, json.loads(policy) | origin.inputs.settings


SERIES_TAG = "opmetrics.actuals"
"""On the current run of a series, its alias and length of period, as in `champion/month`."""

_CONTENT_TAG = "opmetrics.content"
_FIGURES = ("paid", "promised", "paid_per_row", "promised_per_row", "alerts", "misses")
_FIGURES_OF_EVERY_PERIOD = ("rows", "labelled", "version", "entry")

Point = tuple[str, float, int, int]
"""A metric's name, its value, the period's start in milliseconds, and the step."""


def log_actuals(connection: Connection, actuals: Actuals) -> Actuals:
    """Bring the series' run up to date, and return the actuals with that run filled in."""
    series, name = f"{actuals.alias}/{actuals.by}", f"actuals by {actuals.by}"
    experiment, query = runs.experiment_of(connection, actuals.model), f"tags.`{SERIES_TAG}`"
    found = connection.call(lambda c: c.search_runs([experiment], f"{query} = '{series}'"))
    points, content = _points(actuals), digest(json.loads(actuals.to_json()))
    run, logged = None, set[Point]()
    if found:  # the newest comes first
        run = Run(id=found[0].info.run_id, experiment_id=experiment)
        if len(found) == 1 and found[0].data.tags.get(_CONTENT_TAG) == content:
            return actuals.model_copy(update={"run": linked(run, connection.ui)})
        logged = _logged(connection, run.id, list(found[0].data.metrics))
    if run is None or not logged <= points:
        run, logged = runs.start_run(connection, actuals.model, name, {SERIES_TAG: series}), set()

    run_id = run.id
    actuals = actuals.model_copy(update={"run": linked(run, connection.ui)})
    new = [Metric(*point) for point in sorted(points - logged, key=lambda point: point[::-1])]
    connection.call(lambda client: client.log_batch(run_id, new, synchronous=True))
    views = {"actuals.json": actuals.to_json(), "report.html": timeline_html(actuals)}
    runs.log_texts(connection, run_id, views)
    connection.call(lambda client: client.set_tag(run_id, NOTE_TAG, actuals_note(actuals)))
    connection.call(lambda client: client.set_terminated(run_id))
    describe_actuals(connection, actuals)
    connection.call(lambda client: client.set_tag(run_id, _CONTENT_TAG, content))
    for old in {each.info.run_id for each in found} - {run_id}:
        connection.call(partial(MlflowClient.update_run, run_id=old, name=f"{name} (superseded)"))
        connection.find(partial(MlflowClient.delete_tag, run_id=old, key=SERIES_TAG))
    return actuals


def _points(actuals: Actuals) -> set[Point]:
    """The metric points. An unknown figure gets none, so a chart shows a gap and not a zero."""
    points, words = set(), KINDS[actuals.kind].words
    for step, period in enumerate(actuals.periods):
        values = {key: getattr(period, key) for key in (*_FIGURES, *_FIGURES_OF_EVERY_PERIOD)}
        values |= {k: period.metrics.get(k) for k in (*words.task_metrics, *words.error_metrics)}
        start = int(period.start.timestamp() * 1000)
        points |= {(k, _rounded(v), start, step) for k, v in values.items() if v is not None}
    return points


def _logged(connection: Connection, run_id: str, keys: list[str]) -> set[Point]:
    return {
        (key, _rounded(each.value), each.timestamp, each.step)
        for key in keys
        for each in connection.call(
            partial(MlflowClient.get_metric_history, run_id=run_id, key=key)
        )
    }


def _rounded(value: float) -> float:
    """A value less its last digits, which depend on the order in which rows were added up."""
    return float(f"{value:.12g}")
