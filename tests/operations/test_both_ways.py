"""The plain functions and the flows take one path, so they leave the same records."""

import json
import re
import subprocess
import sys
from collections import Counter

import pandas as pd
import pytest

import opmetrics
from opmetrics import InputError
from tests.support.data import simulated
from tests.support.projects import Project
from tests.support.servers import eventually

pytestmark = pytest.mark.server

WITHOUT_PREFECT = """
import sys
sys.modules["prefect"] = None  # so that importing it fails
from opmetrics.cli.app import app
for arguments in sys.argv[1:]:
    name, *options = arguments.split()
    status = app([name, "policy.yaml", *options, "--no-prefect", "--json"], standalone_mode=False)
    print(f"status {status or 0}")
"""


def as_function(name, *arguments, **options):
    return getattr(opmetrics, name)(*arguments, **options)


def as_flow(name, *arguments, **options):
    from opmetrics import flows

    try:
        return getattr(flows, name)(*arguments, **options)
    except flows.RefusalError as refusal:
        return refusal.result


def produce(project, rate):
    """Write production's rows, dated after every change so far."""
    rows = simulated(1.2, rate=rate, noise_seed=9).drop(columns="split")
    rows.assign(t=pd.Timestamp("2100-01-01")).to_csv(project.folder / "recent.csv", index=False)


def dated(separation, **options):
    return simulated(separation, **options).assign(t=pd.Timestamp("2025-01-01"))


def story(project, run):
    """Reach every outcome of the four operations, and return what each gave."""
    path = project.path
    project.set(calibration="auto", columns={"time": "t"}, watch={"recent": "recent.csv"})
    for version, table in enumerate([dated(2), dated(2, noise_seed=2), dated(1.2)], start=1):
        project.write(version, table)
    found = [run("gate", path, 1), run("gate", path, 1), run("gate", path, 2), run("gate", path)]
    found += [run("gate", path, 3), run("gate", path, 3, override="A drill.", dry_run=True)]
    found += [run("gate", path, 3, override="A drill.", by="the night shift")]
    project.price_miss(19)
    found += [run("rethreshold", path), run("rethreshold", path, scheduled=True)]
    produce(project, rate=0.15)
    return [*found, run("watch", path), run("actuals", path)]


def left_behind(project, found):
    """All that was returned and stored, with names, ids and times made alike."""
    runs = sorted(project.runs(), key=lambda run: run.info.start_time)
    logged = [
        (run.info.run_name, run.info.status, run.data.metrics, run.data.params) for run in runs
    ]
    returned = [each and each.to_dict() for each in found]
    text = json.dumps([returned, opmetrics.history(project.path).to_dict(), logged], sort_keys=True)
    for number, run in enumerate(runs):
        text = text.replace(run.info.run_id, f"run {number}")
    text = text.replace(str(project.folder), "").replace(project.model, "model")
    text = re.sub(r'"experiment_id": "\d+"', '"experiment_id": ""', text)
    return json.loads(re.sub(r"20\d\d-\d\d-\d\d(T[\d:.]+Z)?", "", text), parse_constant=str)


@pytest.mark.stack
def test_every_outcome_leaves_the_same_records(project):
    (project.folder / "plain").mkdir()
    plain = Project(project.folder / "plain")
    by_function, by_flow = story(plain, as_function), story(project, as_flow)

    assert [each and (each.verdict, each.action) for each in by_function[:9]] == [
        ("promote", "promoted"),
        (None, "none"),
        ("inconclusive", "none"),
        None,
        ("block", "none"),
        ("block", "none"),
        ("block", "overridden"),
        ("promote", "rethresholded"),
        None,
    ]
    assert by_function[9].reading.finding == "moved" and by_function[9].result.run is not None
    assert [period.rows for period in by_function[10].periods] == [6000]
    assert left_behind(plain, by_function) == left_behind(project, by_flow)


@pytest.mark.stack
def test_the_scania_trucks_get_the_same_verdicts(project, scania):
    (project.folder / "plain").mkdir()
    plain, found = Project(project.folder / "plain"), []
    for each, run in ((plain, as_function), (project, as_flow)):
        each.set(costs={"false_positive": 10, "false_negative": 500})
        for version, model in enumerate(["champion", "champion_balanced", "challenger"], start=1):
            each.write(version, scania.assign(score=scania[model]))
        results = [run("gate", each.path, version) for version in (1, 2, 3)]
        assert [result.verdict for result in results] == ["promote", "block", "inconclusive"]
        assert [r.challenger.metrics["cost_total"] for r in results] == [8330, 78070, 7730]
        found.append(left_behind(each, results))
    assert found[0] == found[1]


def test_a_flow_runs_each_step_as_a_task(project):
    from prefect import get_client
    from prefect.client.schemas.filters import FlowRunFilter

    from opmetrics import flows

    project.promote(1, 2)
    project.write(2, 3)
    state = flows.gate(project.path, 2, return_state=True)
    of_run = FlowRunFilter(id={"any_": [state.state_details.flow_run_id]})
    once = ["resolve-alias", "resolve-inputs", "find-large-files", "pair-predictions"]
    expected = Counter([*once, "judge-models", "log-pending"])
    expected.update(["pull-predictions", "validate-predictions", "derive-decision"] * 2)

    def names():
        with get_client(sync_client=True) as client:
            runs = client.read_task_runs(flow_run_filter=of_run)
        return len(runs) >= expected.total() and [run.name.rpartition("-")[0] for run in runs]

    assert Counter(eventually(names, "the task runs")) == expected


def test_the_commands_run_where_prefect_cannot_be_imported(flowless):
    flowless.set(columns={"time": "t"}, watch={"recent": "recent.csv"})
    flowless.write(1, dated(2))
    flowless.write(2, dated(0.5))
    produce(flowless, rate=0.1)
    commands = ["gate --version 1", "gate --version 2", "rethreshold", "watch", "actuals"]
    printed = subprocess.check_output([sys.executable, "-c", WITHOUT_PREFECT, *commands], text=True)
    assert re.findall(r"(?m)^status (\d)", printed) == ["0", "3", "0", "0", "0"]
    assert flowless.champion == 1


def test_a_mapping_serves_as_the_policy_and_a_stated_name_is_kept(flowless, monkeypatch):
    monkeypatch.setenv("OPMETRICS_USER", "release-bot")
    flowless.write(1, 2)
    with pytest.raises(InputError, match="by is empty"):
        opmetrics.gate(flowless.keys, 1, by=" ")
    assert opmetrics.gate(flowless.keys, 1, by="the night shift").action == "promoted"
    [entry] = flowless.history()
    assert (entry.by, entry.account) == ("the night shift", "release-bot")


def test_a_dry_run_predicts_an_override(project):
    from opmetrics import flows

    project.promote(1, 2)
    project.write(2, 0.5)
    dry = flows.gate(project.path, 2, override="A drill.", dry_run=True)  # so it raises nothing
    assert (dry.action, project.champion) == ("none", 1)
    real = flows.gate(project.path, 2, override="A drill.")
    assert (dry.verdict, dry.override) == (real.verdict, real.override)


def test_a_variable_needs_a_prefect_server_and_says_so(flowless):
    from prefect.settings import PREFECT_API_URL, temporary_settings

    flowless.set(costs_variable="costs")
    flowless.write(1, 2)
    with temporary_settings({PREFECT_API_URL: None}), pytest.raises(InputError) as refusal:
        opmetrics.gate(flowless.path, 1)
    assert "PREFECT_API_URL" in str(refusal.value) and flowless.champion is None


def test_the_function_reads_a_variable_from_a_server(project):
    from prefect.variables import Variable

    Variable.set(name := f"costs_{project.model}", {"false_negative": 19})
    project.set(costs_variable=name)
    project.write(1, 2)
    assert opmetrics.gate(project.path, 1).challenger.threshold == pytest.approx(1 / 20)
