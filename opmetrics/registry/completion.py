"""What follows a committed record: its run is completed, and MLflow's pages say what is live."""

import time
from collections.abc import Mapping

from mlflow.entities import Metric, RunTag

from opmetrics.clients.mlflow_connection import Connection
from opmetrics.registry import pages, runs
from opmetrics.registry.record_reader import RecordReader
from opmetrics.registry.records import Record
from opmetrics.registry.tags import ACTION_TAG
from opmetrics.results.result import Result, Run

_WITH_RESULT = ("promoted", "overridden", "rethresholded")


def conclude(reader: RecordReader, record: Record, tags: Mapping[str, str]) -> None:
    """Write the record's action and `tags` to its run, and end that. It is safe to repeat."""
    connection = reader.connection
    parent = reader.find(record.parent) if record.parent else None
    replaced, judged = parent.record if parent else None, _judged_in(reader, record)
    if runs.active_run(connection, record.model, record.id) is not None:
        if record.action in _WITH_RESULT:
            name, notes = _complete_result(connection, record)
        else:
            name = _name_without_result(record, replaced)
            notes = {pages.NOTE_TAG: pages.note_without_result(record, replaced, judged)}
            _log_figures(reader, record, judged)
        every = {**notes, **tags, ACTION_TAG: record.action}
        listed = [RunTag(key, value) for key, value in every.items()]
        connection.call(lambda client: client.log_batch(record.id, tags=listed, synchronous=True))
        connection.call(lambda client: client.update_run(record.id, name=name))
        connection.call(lambda client: client.set_terminated(record.id))

    pages.describe_live(connection, record, _run(reader, record.id), judged)
    if replaced is not None and replaced.version != record.version:
        pages.describe_replaced(connection, replaced, record, _judged_in(reader, replaced))


def _complete_result(connection: Connection, record: Record) -> tuple[str, dict[str, str]]:
    """Write the result again, now that it was acted on. Returns the name and tags of its run."""
    name = f"v{record.version} {record.action}"
    if (logged := connection.find_text(record.id, "result.json")) is None:
        return name, {}
    result = runs.acted_on(Result.from_json(logged, "result.json"), record)
    result = result.model_copy(update={"model": record.model})  # it may have been renamed
    runs.log_views(connection, result)
    child = result.run.champion_id if result.run else None
    if record.action != "rethresholded":
        runs.tag_version(connection, result)
    elif child is not None and runs.active_run(connection, record.model, child) is not None:
        connection.call(lambda c: c.update_run(child, name=pages.champion_name(result)))
    if record.action == "overridden":
        name += f" (was {runs.PAST[result.verdict]})"
    return name, pages.result_tags(result)


def log_answer(connection: Connection, result: Result, answer: str) -> None:
    """Say in a proposal's own run, and on a rejected version, what became of it."""
    assert result.run is not None and result.model is not None
    if runs.active_run(connection, result.model, run := result.run.id) is None:
        return
    runs.log_views(connection, result)
    runs.close(connection, result, pages.result_tags(result))
    name = f"v{result.challenger.version} proposal {answer}"
    connection.call(lambda client: client.update_run(run, name=name))
    if result.rejection is not None and not result.is_rethreshold:
        pages.describe_refused(connection, result)


def _name_without_result(record: Record, replaced: Record | None) -> str:
    if record.action == "adopted":
        return f"v{record.version} adopted"
    if replaced is None:
        return f"v{record.version} restored"
    if replaced.version == record.version:
        return f"v{record.version} threshold rolled back"
    return f"v{replaced.version} rolled back to v{record.version}"


def _log_figures(reader: RecordReader, record: Record, judged: Run | None) -> None:
    """Copy the metrics of the run that judged this decision, or else log only its threshold."""
    figures = {} if record.decision.threshold is None else {"threshold": record.decision.threshold}
    if judged is not None and (source := reader.run(judged.id)) is not None:
        figures = source.data.metrics
    now = int(time.time() * 1000)
    if metrics := [Metric(key, value, now, 0) for key, value in figures.items()]:
        reader.connection.call(lambda c: c.log_batch(record.id, metrics, synchronous=True))


def _judged_in(reader: RecordReader, record: Record) -> Run | None:
    """The run that has the report on a record's decision, if there is one and it is not purged."""
    if record.restores is not None and (restored := reader.find(record.restores)) is not None:
        record = restored.record
    return _run(reader, record.id) if record.action in _WITH_RESULT else None


def _run(reader: RecordReader, run_id: str) -> Run | None:
    found = reader.run(run_id)
    return None if found is None else Run(id=run_id, experiment_id=found.info.experiment_id)
