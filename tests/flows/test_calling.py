"""What the flows take, and what they are called, whatever Prefect's own defaults are."""

import asyncio
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import pytest
from prefect.variables import Variable

from opmetrics import InputError, Policy, adopt, flows, gate
from opmetrics.clients.prefect_private import flush
from opmetrics.flows.schedules import deployment_name, deployments, ensure_variable
from tests.support.projects import POLICY


@pytest.mark.parametrize("name", ["gate", "rethreshold", "watch", "actuals"])
def test_a_flow_asks_for_a_path_before_prefect_stores_a_policy(name):
    with pytest.raises(InputError, match="takes the path of a policy file, not a dict"):
        getattr(flows, name)(POLICY)
    with pytest.raises(InputError, match="takes the path of a policy file, not a Policy"):
        getattr(flows, name)(policy=Policy.model_validate(POLICY))


def test_prefects_default_retries_repeat_no_refusal(project):
    project.adopt(0.1, version=1)
    project.write(1, 2)
    project.write(2, 0.5)
    script = """
from opmetrics import flows, tasks
from opmetrics.operations.proposals import log_refusal
writers = [flows.rethreshold, flows.watch, flows.actuals, tasks.log_result]
writers.append(tasks.as_task(log_refusal))
print(flows.gate("policy.yaml", 2, return_state=True).name, {each.retries for each in writers})
"""
    defaults = {"PREFECT_FLOWS_DEFAULT_RETRIES": "2", "PREFECT_TASKS_DEFAULT_RETRIES": "2"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | defaults)
    assert printed.strip() == b"Blocked {0}"
    assert [run.info.run_name for run in project.runs()].count("v2 blocked") == 1


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_running_event_loop_gets_its_variable_and_its_events_sent(project):
    project.set(costs_variable=f"costs_{project.model}")
    Variable.set(f"costs_{project.model}", {"false_negative": 39})
    project.write(1, 2)

    async def cell():
        """Jupyter runs each cell within its loop."""
        assert gate(project.path, 1, dry_run=True).challenger.threshold == 0.025
        assert project.gate(1).action == "promoted"
        flush()  # as a call does on an embedded server

    with ThreadPoolExecutor(1) as pool:  # Playwright may have left a loop in this thread
        pool.submit(copy_context().run, asyncio.run, cell()).result()
    assert [event["event"] for event in project.events(1)] == ["opmetrics.promoted"]


def test_costs_too_long_for_a_variable_are_refused_until_it_holds_some_of_them(project):
    names, name = [f"kind of defect {n}" for n in range(20)], f"costs_{project.model}"
    keys = {"kind": "actions", "columns": {"scores": {each: each for each in names}}}
    costs = {action: {truth: int(action != truth) for truth in names} for action in names}
    project.set(**keys, costs=costs, costs_variable=name)
    policy = Policy.load(project.path)
    with pytest.raises(InputError, match=f'too long for the Prefect Variable "{name}"'):
        ensure_variable(policy)
    Variable.set(name, some := {names[0]: {names[1]: 7}})
    ensure_variable(policy)
    assert Variable.get(name) == some


def test_no_two_aliases_share_a_deployment_and_a_plain_name_stays():
    pairs = [(model, "live") for model in ("fraud.eu", "fraud-eu", "fraud eu", "fraud..eu")]
    names = [deployment_name(*pair) for pair in [*pairs, ("fraud", "eu-live")]]
    assert len(set(names)) == 5 and names[1] == "fraud-eu-live"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model": "a?b"}, r"'a\?b' holds '\?'.*Rename it"),
        ({"costs_variable": "InspectionCosts"}, "costs_variable is .*only lower-case letters"),
    ],
)
def test_a_name_that_cannot_work_is_refused(project, keys, message):
    project.set(**keys)
    project.write(1, 2)
    for attempt in (
        lambda: project.gate(1),
        lambda: adopt(project.path, 0.5, 1),
        lambda: deployments(project.path, *["0 * * * *"] * 3),
    ):
        with pytest.raises(InputError, match=message):
            attempt()
