"""What the registry itself holds, and how many requests it takes to read."""

import json
import shutil

import numpy as np
import pytest

from opmetrics import ServiceError, history, load_decision
from opmetrics.clients import mlflow_connection
from opmetrics.decision.decision import with_rule
from opmetrics.decision.rules import SegmentRule
from opmetrics.decision.segments import Segments
from opmetrics.registry import runs, tags
from opmetrics.registry.live import Live
from opmetrics.registry.records import Entry
from tests.support.data import ROOT
from tests.support.projects import forget_artifact_stores, rewrite_record
from tests.support.proxy import counting, proxy
from tests.support.servers import free_port


def test_two_requests_to_the_registry_alone_tell_what_is_live(
    served_flowless, mlflow_server, monkeypatch
):
    served_flowless.adopt(0.3, 0.4, version=1)
    served_flowless.rollback()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"postgresql+psycopg://127.0.0.1:{free_port()}/down")
    with counting(mlflow_server) as (url, paths):
        monkeypatch.setenv("MLFLOW_REGISTRY_URI", url)
        assert (served_flowless.live, len(paths)) == ((1, 0.3), 2)


def test_a_job_with_a_tracking_store_of_its_own_carries_on(
    served_project, mlflow_server, sqlite_mlflow, monkeypatch
):
    served_project.promote(1, 2)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", sqlite_mlflow)
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", mlflow_server)
    assert served_project.promote(2, 3).champion.version == 1
    served_project.rollback()
    assert served_project.live == (1, 0.1)


def test_the_requests_of_a_gate_and_of_history_do_not_grow(
    served_project, mlflow_server, monkeypatch
):
    project, counts = served_project, []
    project.adopt(0.1, version=1)
    project.add_version()
    project.write(1, 2)
    project.write(2, 1)
    with counting(mlflow_server) as (url, paths):
        for added in (1, 12):
            project.adopt(*(0.11 + added / 100 + step / 1000 for step in range(added)))
            with monkeypatch.context() as patch:
                patch.setenv("MLFLOW_TRACKING_URI", url)
                for read in (lambda: project.gate(None, dry_run=True), project.history):
                    paths.clear()
                    assert read()
                    counts.append(len(paths))
    assert counts[2] <= counts[0] and counts[1] == counts[3] == 4


def test_a_threshold_for_each_of_10000_segments_is_in_the_registry_too(
    served_flowless, mlflow_server, monkeypatch
):
    project, rng = served_flowless, np.random.default_rng(0)
    [first] = project.adopt(0.3, version=1)
    names = [f"device-{number}" for number in range(10_000)]
    segments = Segments(
        column="device",
        common=0.3,
        thresholds=dict(zip(names, rng.random(10_000).tolist(), strict=True)),
        shifts=dict(zip(names, rng.normal(size=10_000).round(4).tolist(), strict=True)),
    )
    decision = with_rule(first.decision, SegmentRule(segments=segments))
    live = Live(project.model, "champion")
    run = runs.start_run(live.connection, live.model, "large", {})
    keys = {"id": run.id, "parent": first.id, "number": None, "decision": decision}
    live.commit(first.model_copy(update=keys), live.state())
    assert len(decision.to_json()) > 500_000

    held = project.client.get_model_version(project.model, "1").tags
    assert max(map(len, held.values())) <= 5_000
    with counting(mlflow_server) as (url, paths), monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", url)
        assert (load_decision(project.uri), len(paths)) == (decision, 2)
    project.adopt(0.4, 0.5)  # these take the version's two places, which leaves the run's file
    assert project.rollback(to=2).decision == decision


def test_a_job_that_lacks_the_last_jobs_artifacts_carries_on(project):
    def lose_artifacts():
        experiment = project.client.get_experiment_by_name(f"opmetrics/{project.model}")
        shutil.rmtree(experiment.artifact_location.removeprefix("file://"))

    project.promote(1, 2)
    lose_artifacts()
    assert project.live == (1, 0.1)
    assert project.promote(2, 3).champion.version == 1
    lose_artifacts()
    project.adopt(0.2)
    assert [entry.version for entry in project.history()] == [1, 2, 2]


@pytest.mark.server
def test_a_damaged_copy_is_passed_over_and_then_mended(flowless):
    [record], client = flowless.adopt(0.3, version=1), flowless.client
    key = "opmetrics.copy.champion.a.0"
    piece = client.get_model_version(flowless.model, "1").tags[key]
    client.set_model_version_tag(flowless.model, "1", key, piece[:100] + piece[104:])
    assert load_decision(flowless.uri) == record.decision
    flowless.adopt(None)
    assert client.get_model_version(flowless.model, "1").tags[key] == piece


def test_an_outage_of_the_artifact_store_is_no_gap(served_flowless, mlflow_server, monkeypatch):
    project = served_flowless
    [first] = project.adopt(0.3, version=1)
    rewrite_record(project, first, lambda stored: None)
    project.switch_by_hand()
    project.adopt(0.4)

    def failing(is_write, path, forward):
        return None if "artifacts" in path else forward()

    with proxy(mlflow_server, failing) as url:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        monkeypatch.setattr(mlflow_connection, "PATIENCE_SECONDS", 0)
        forget_artifact_stores(monkeypatch)
        with pytest.raises(ServiceError, match=f"Cannot read the record {first.id}"):
            project.history()
        project.client.delete_run(first.id)  # which says that its files are gone for good
        assert history(project.path).missing == (1,)


def test_a_versions_stored_tags_still_open_whole():
    held = json.loads((ROOT / "tests/fixtures/tags-1/version.json").read_text())
    copy = tags.Copy.read(held, tags.place_of_current(held, "champion"))
    entry = Entry.from_json(copy.text(), "the sample")
    assert (entry.record.number, entry.record.decision.threshold) == (2, 0.1)
    assert (entry.summary.versions, entry.summary.origin.run) == ((1, 2), entry.record.id)
    assert [sample.version for sample in entry.summary.shared_scores] == [2, 1]
    assert list(entry.summary.shared_tables.values()) == [(1,), (2,)]
