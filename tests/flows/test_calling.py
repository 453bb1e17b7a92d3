"""What the flows take, and what they are called, whatever Prefect's own defaults are."""

import os
import subprocess
import sys

import pytest

from opmetrics import InputError, Policy, adopt, flows
from opmetrics.flows.schedules import deployment_name, deployments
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
