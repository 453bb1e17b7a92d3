import json
from datetime import UTC, datetime

import pandas as pd
import pytest
from prefect import get_client
from prefect.client.schemas.filters import ArtifactFilter

from opmetrics import InputError, Policy, flows
from opmetrics.clients.prefect_server import server_name
from opmetrics.flows.schedules import deployments
from opmetrics.operations.adopt import adopt
from opmetrics.registry.overruns import AnnouncedOverruns
from opmetrics.registry.records import recorded_at
from tests.release import store
from tests.support.data import simulated
from tests.support.projects import purge


def in_month(month):
    return recorded_at(datetime(2025, month, 1, tzinfo=UTC))


def dated(rows, month):
    times = pd.date_range(f"2025-{month:02}-02", periods=len(rows), freq="min")
    return rows.assign(t=times, id=rows["id"] + month * 100_000)


def cost_of(rows, threshold, miss):
    alarm, label = rows["score"] >= threshold, rows["label"] == 1
    return 1 * (alarm & ~label) + miss * (label & ~alarm)


@pytest.fixture
def line(project):
    project.set(columns={"time": "t"}, watch={"recent": "recent.csv"}, labels="labels.csv")
    held_out = dated(simulated(2), 1).assign(id=range(6000))
    project.write(1, held_out)
    project.held_out = held_out
    produce(project)
    return project


def produce(project, *months, labelled=None):
    rows = pd.concat([project.held_out, *months])
    if months:
        pd.concat(months)[["id", "t", "score"]].to_csv("recent.csv", index=False)
    rows[["id", "label"]][: labelled and 6000 + labelled].to_csv("labels.csv", index=False)


def series(project, run, key):
    points = project.client.get_metric_history(run.id, key)
    return [(point.step, point.value) for point in sorted(points, key=lambda p: p.timestamp)]


def delete_artifacts(project):
    """Delete the notes of overruns, as Prefect Cloud does once they are old."""
    with get_client(sync_client=True) as client:
        query = ArtifactFilter(key={"like_": project.history()[0].id})
        [note] = client.read_artifacts(artifact_filter=query)
        client.delete_artifact(note.id)


def test_each_entry_is_held_to_its_own_promise_at_its_own_prices(line):
    with in_month(1):
        adopt(Policy.load(line.path), threshold=0.5, version=1)
    with in_month(2):
        line.rethreshold()
    line.price_miss(39)
    with in_month(3):
        line.rethreshold()
    with in_month(4):
        line.rollback()
    months = [dated(simulated(2, noise_seed=month), month) for month in (1, 2, 3, 4)]
    produce(line, *months)
    before, test = line.history(), line.held_out.query("split == 'test'")

    found = flows.actuals(line.path)
    terms = [(0.5, 9), (0.1, 9), (0.025, 39), (0.1, 9)]
    paid = [cost_of(rows, *each).sum() for rows, each in zip(months, terms, strict=True)]
    promised = [6000 * cost_of(test, *each).mean() for each in terms[1:]]
    assert [period.paid for period in found.periods] == paid
    assert [period.promised for period in found.periods] == pytest.approx([None, *promised])
    assert [entry.action for entry in found.entries] == [record.action for record in before]
    assert [warning[:26] for warning in found.warnings] == ["Entry 4 is priced at the c"]
    assert "rolled back to v1" in line.artifact(found.run.id, "report.html")
    assert line.history() == before
    timeline = f"runs/{found.run.id}/artifacts/report.html"
    assert timeline in line.client.get_run(found.run.id).data.tags["mlflow.note.content"]
    assert timeline in line.client.get_registered_model(line.model).description

    line.client.create_model_version(line.model, "nowhere")
    line.client.set_registered_model_alias(line.model, "champion", "2")
    with pytest.raises(InputError, match="opmetrics adopt"):
        flows.actuals(line.path)


def test_rows_around_a_lost_entry_are_priced_by_no_other(line, sqlite_mlflow):
    entries = []
    for month in (1, 2, 3, 4, 5):
        with in_month(month):
            entries += line.adopt(month / 10, version=1)
    purge(sqlite_mlflow, entries[2].id, entries[3].id)
    produce(line, *(dated(simulated(2, rows=500), month) for month in (1, 2, 3, 4, 5)))
    found = flows.actuals(line.path, by="month")
    assert [(period.name[-2:], period.entry) for period in found.periods] == [
        ("01", 1),
        ("04", 4),
        ("05", 5),
    ]
    assert "1,000 rows left out" in found.warnings[0]


def test_a_schedule_repeats_no_event_and_no_point(line):
    assert flows.actuals(line.path).periods == ()
    with in_month(1):
        line.gate(1)
    good, bad = dated(simulated(2), 1), dated(simulated(1), 2)
    produce(line, good, bad, labelled=6000)
    first = flows.actuals(line.path)
    assert [period.status for period in first.periods][1:] == ["no_labels"]
    assert series(line, first.run, "paid") == [(0, cost_of(good, 0.1, 9).sum())]

    produce(line, good, bad)
    second, again = flows.actuals(line.path), flows.actuals(line.path)
    assert again == second and [period.name for period in second.overruns] == ["2025-02"]
    delete_artifacts(line)
    worse = dated(simulated(0.5), 3)
    produce(line, good, bad, worse)
    third = flows.actuals(line.path)
    paid = [cost_of(rows, 0.1, 9).sum() for rows in (good, bad, worse)]
    assert third.run == second.run != first.run
    assert series(line, third.run, "paid") == list(enumerate(paid))
    names = sorted(run.info.run_name for run in line.runs() if "actuals" in run.info.run_name)
    assert names == ["actuals by month", "actuals by month (superseded)"]

    overruns = [e["payload"] for e in line.events(3) if e["event"] == "opmetrics.cost-overrun"]
    expected = [("2025-02", paid[1]), ("2025-03", paid[2])]
    assert [(each["period"], each["paid"]) for each in overruns] == expected

    assert store.command("actuals", line.path, "--report", "t.html") == json.loads(third.to_json())
    assert "OVERRUN" in (line.folder / "t.html").read_text()

    february = f"overrun {line.history()[0].id} 2025-02"
    line.rename(f"new-{line.model}")
    assert february in AnnouncedOverruns(line.model, "champion", server_name())
    assert february not in AnnouncedOverruns(line.model, "champion", "embedded")


def test_the_watch_joins_the_labels(line):
    line.gate(1)
    recent = dated(simulated(2, rate=0.11), 2)
    produce(line, recent)
    reading = flows.watch(line.path).reading
    assert (reading.labelled, reading.estimate) == (True, pytest.approx(recent["label"].mean()))


def test_a_regression_is_priced_at_the_tolerance_of_its_promise_and_has_no_rate_to_watch(line):
    line.set(kind="regression", costs={"under": 5, "over": 1}, tolerance=0.3, labels=None)
    line.write(1, line.held_out.assign(label=line.held_out["label"] * 1.0))
    with in_month(1):
        line.gate(1, override="a first model")
    line.set(tolerance=0.6)
    (rows := dated(simulated(2, noise_seed=1), 2)).to_csv("recent.csv")
    found, error = flows.actuals(line.path), rows["score"] - rows["label"]
    assert found.periods[0].paid == 5 * (error < -0.3).sum() + (error > 0.3).sum()
    assert "priced at the costs under which its decision was made" in found.warnings[0]
    assert flows.watch(line.path).reading is None


def test_it_is_scheduled_where_the_policy_allows_it(line):
    def flow_names():
        return [each.flow_name for each in deployments(line.path, *["0 * * * *"] * 3)]

    assert "opmetrics-actuals" in flow_names()
    line.set(watch=None)
    assert "opmetrics-actuals" not in flow_names()


def test_the_records_of_the_first_release_have_their_promises(tmp_path, monkeypatch, prefect_api):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.tracking_uri(tmp_path))
    store.unpack(tmp_path)
    keys = Policy.load("inspection.yaml").to_dict()
    keys["columns"] = keys.get("columns", {}) | {"time": "t"}
    (tmp_path / "now.yaml").write_text(json.dumps(keys | {"watch": {"recent": "recent.csv"}}))
    columns = Policy.load("now.yaml").columns
    rows = {"t": "2200-01-01", columns.id: [1, 2], columns.label: [0, 1], columns.score: 0.0}
    pd.DataFrame(rows).to_csv("recent.csv")
    found = flows.actuals("now.yaml")
    assert [entry.promised_per_row > 0 for entry in found.entries] == [True] * 3
    assert [(p.entry, p.paid) for p in found.periods] == [(3, keys["costs"]["false_negative"])]
