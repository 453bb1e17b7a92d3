"""The names that release 0.2 made public. A later release may add to them, and take none away.

The attributes of a history, of the actuals and of a loaded model are in test_store.py.
"""

import importlib
from functools import reduce

import pytest
import typer.main

import opmetrics
from opmetrics.cli.app import app
from tests.release.test_names import assert_takes, find, lacks, paths
from tests.release.v0_2.answers import CODES
from tests.release.v0_2.cases import ACTION_COSTS, CASES, COSTS, SCORES

EXPORTS = {
    "opmetrics": "adopt history load_model request_labels rollback",
    "opmetrics.flows": "actuals",
}

# Each lambda has the parameters that the release had.
SIGNATURES = {
    "adopt": lambda policy, threshold=None, version=None: ...,
    "history": lambda policy: ...,
    "load_model": lambda uri: ...,
    "request_labels": lambda policy, table, champion, *, budget, seed=0: ...,
    "rollback": lambda policy, to=None, reason=None: ...,
}


def rethreshold(
    policy, *, dry_run=False, force=False, scheduled=False, base_rate=None, override=None
): ...


# The module that deployments store for each flow, and its parameters.
FLOWS = {
    "gate": (
        "gating",
        lambda policy, version=None, *, batch=None, override=None, dry_run=False, first=False: ...,
    ),
    "watch": ("watching", lambda policy, *, dry_run=False: ...),
    "rethreshold": ("rethresholding", rethreshold),
    "actuals": ("accounting", lambda policy, *, by="month", scheduled=False: ...),
}

# A command's number of arguments, its new options that take a value, and its new switches.
COMMANDS = {
    "init": (1, "--before --costs --by", ""),
    "request-labels": (2, "--budget --output -o --champion --seed", ""),
    "rethreshold": (1, "--base-rate --override", ""),
    "actuals": (1, "--by --report", "--json"),
    "schedule": (1, "--actuals-cron", ""),
}

# Between them, these set every new key. They are only parsed, so no location is opened.
POLICIES = {
    "classification": {
        "costs": COSTS,
        "columns": {"time": "at"},
        "positive_label": ["scratch", "dent"],
        "reading": {"dates": "spreadsheet"},
        "labels": "labels.csv",
        "labelling": {"probability": "chance", "mature_after": "30d"},
        "threshold": {"by": "site"},
        "gate": {"when_unproven": "ship"},
        "safeguards": {"strict": True, "accept": CODES.split()},
    },
    "actions": {
        "kind": "actions",
        "columns": {"scores": SCORES},
        "costs": ACTION_COSTS,
        "capacity": {"review": "200 per day", "scrap": "5%"},
        "base_rate": {"ok": "95%", "scratch": "3%", "dent": "2%"},
        "volume": "10000 per week",
    },
    "events": {
        "kind": "events",
        "costs": COSTS | {"false_negative": "repair"},
        "columns": {"time": "day"},
        "events": {"table": "failures.csv", "before": "120d", "after": "1d", "time_unit": "day"},
    },
    "regression": {"kind": "regression", "costs": {"under": "4 per unit", "over": "15 per unit"}},
}
CHOSEN_NAMES = (".columns.scores.", ".costs.", ".capacity.", ".base_rate.")
"""The keys under these are the user's own classes and actions, and so are no attributes."""

RESULT = {
    "": "basis dry_run findings terms",
    ".findings": "code holds accepted message",
    ".terms": "prices date",
    ".challenger.actions": "actions classes rows costs",
    ".champion.actions": "actions classes rows costs",
    ".challenger.decision.segments": "column thresholds common",
    ".challenger.decision.actions": "names classes surcharges",
}
METRICS = """listed_event_recall event_precision event_f1 false_episodes_per_entity_day best_shift
    shift_saving wrong_actions actions_per_day/review action_share/review class_recall/dent
    class_precision/dent macro_recall best_action_share likeliest_accuracy"""


def at(thing, path):
    """What a dotted path leads to, through the first item of any sequence."""
    for name in path.split(".")[1:]:
        thing = getattr(thing, name)
        if isinstance(thing, list | tuple):
            thing = thing[0] if thing else None
        if thing is None:
            break
    return thing


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Between them, these have every new key."""
    names = "segments actions per-unit events-priced-moments accepted"
    return {name: CASES[name].evaluate(tmp_path_factory.mktemp(name)) for name in names.split()}


@pytest.mark.parametrize("module", EXPORTS)
def test_a_module_exports_what_it_did(module):
    imported = importlib.import_module(module)
    assert set(EXPORTS[module].split()) <= set(imported.__all__)
    assert lacks(imported, EXPORTS[module]) == []


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_function_takes_what_it_did(name):
    assert_takes(getattr(opmetrics, name), SIGNATURES[name])


@pytest.mark.parametrize("name", FLOWS)
def test_a_flow_has_the_name_path_and_parameters_that_deployments_store(name):
    from prefect import Flow

    home, released = FLOWS[name]
    flow = find("opmetrics.flows", name)
    assert flow is find(f"opmetrics.flows.{home}", name)
    assert isinstance(flow, Flow) and flow.name == f"opmetrics-{name}"
    assert_takes(flow, released)
    stored = {"policy": "policy.yaml"} | (released.__kwdefaults__ or {})
    assert flow.validate_parameters(stored).items() >= stored.items()


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_takes_what_it_did(name):
    count, valued, switches = COMMANDS[name]
    parameters = typer.main.get_command(app).commands[name].params
    arguments = [each for each in parameters if each.param_type_name == "argument"]
    options = {flag: each for each in parameters if each not in arguments for flag in each.opts}
    assert sum(each.required for each in arguments) <= count <= len(arguments)
    assert set(valued.split()) <= {flag for flag, each in options.items() if not each.is_flag}
    assert set(switches.split()) <= {flag for flag, each in options.items() if each.is_flag}
    required = {flag for flag, each in options.items() if each.required}
    assert required <= ({"--budget", "--output", "-o"} if name == "request-labels" else set())


@pytest.mark.parametrize("name", POLICIES)
def test_a_policy_takes_every_key_and_has_it_as_an_attribute(name):
    policy = opmetrics.Policy.model_validate(POLICIES[name])
    assert paths(POLICIES[name]) <= paths(policy.to_dict())
    assert opmetrics.Policy.model_validate(policy.to_dict()).to_dict() == policy.to_dict()
    for path in paths(POLICIES[name]):
        if not (name == "actions" and path.startswith(CHOSEN_NAMES)):
            assert reduce(getattr, path.split(".")[1:], policy) is not None, path


def test_the_new_keys_keep_their_defaults():
    policy = opmetrics.Policy.model_validate({"costs": COSTS})
    assert policy.gate.when_unproven == "keep"
    assert (policy.safeguards.strict, list(policy.safeguards.accept)) == (False, [])


@pytest.mark.parametrize("path", RESULT)
def test_a_result_has_its_keys_as_attributes(results, path):
    found = [at(result, path) for result in results.values()]
    assert lacks(next(each for each in found if each is not None), RESULT[path]) == []


def test_a_result_has_every_key_and_reads_it_back(results):
    keys = {f"{path}.{name}" for path, names in RESULT.items() for name in names.split()}
    assert keys - paths([result.to_dict() for result in results.values()]) == set()
    for result in results.values():
        assert opmetrics.Result.from_json(result.to_json()).to_dict() == result.to_dict()


def test_a_decision_gives_its_segments_and_its_actions(results):
    by_site, graded = (results[name].challenger.decision for name in ("segments", "actions"))
    assert (by_site.actions, graded.segments) == (None, None)
    segments = by_site.segments
    assert (segments.column, segments.thresholds["pier"]) == ("site", segments.common)
    assert segments.thresholds["east"] < segments.common < segments.thresholds["west"]
    assert list(graded.actions.names) == ["pass", "review", "scrap"]
    assert list(graded.actions.classes) == ["ok", "scratch", "dent"]
    assert list(graded.actions.surcharges) == [0, 0, 0]
    scores = [[0.999, 0.001, 0], [0.3, 0.6, 0.1], [0.001, 0, 0.999]]
    assert graded.decide(scores).tolist() == ["pass", "review", "scrap"]


def test_every_new_metric_is_still_reported(results):
    reported = {key for result in results.values() for key in result.challenger.metrics}
    assert set(METRICS.split()) - reported == set()
