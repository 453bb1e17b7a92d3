"""The public names of release 0.1. A later release may add to them, and may take none away."""

import importlib
import inspect
import json
from functools import reduce

import pytest
import typer.main
from typer.testing import CliRunner

import opmetrics
from opmetrics.cli.app import app
from tests.release.cases import CASES

EXPORTS = {
    "opmetrics": """Costs Counts Curve Decision InputError Policy Result ServiceError evaluate
        fit_calibrator load_decision log_serving_model write_report""",
    "opmetrics.flows": "BlockedError InconclusiveError RefusalError gate rethreshold watch",
    "opmetrics.tasks": """derive_decision evaluate_predictions judge_models log_result
        pair_predictions pull_predictions score_features validate_predictions""",
}

# Each lambda has the parameters that the release had.
SIGNATURES = {
    "opmetrics": {
        "evaluate": lambda policy, table, champion=None, *, validate=True: ...,
        "write_report": lambda result, path: ...,
        "load_decision": lambda source: ...,
        "log_serving_model": lambda policy, *, name="serving": ...,
        "fit_calibrator": (
            lambda y_true, y_score, *, method="auto", score_type=None, sample_weight=None: ...
        ),
        "Costs": lambda *, false_positive, false_negative, true_positive=0, true_negative=0: ...,
        "Costs.total": lambda self, counts: ...,
        "Counts": lambda tp, fp, fn, tn: ...,
        "Curve": lambda y_true, y_score, *, sample_weight=None: ...,
        "Curve.counts": lambda self, threshold: ...,
        "Curve.cheapest_threshold": lambda self, costs, *, base_rate=None: ...,
        "Curve.budget_threshold": lambda self, share, *, confidence=None, base_rate=None: ...,
        "Decision.decide": lambda self, scores: ...,
        "Decision.probability": lambda self, scores: ...,
        "Decision.escalate": lambda self, scores: ...,
        "Decision.stream": lambda self: ...,
        "Decision.to_json": lambda self: ...,
        "Policy.load": lambda path: ...,
        "Policy.model_validate": lambda obj: ...,
        "Policy.to_dict": lambda self: ...,
        "Result.to_dict": lambda self: ...,
        "Result.to_json": lambda self: ...,
        "Result.from_json": lambda text: ...,
        "InputError": lambda *problems: ...,
        "ServiceError": lambda message: ...,
    },
    "opmetrics.flows": {
        "gate": (
            lambda policy, version=None, *, batch=None, override=None, dry_run=False, first=False: 0
        ),
        "rethreshold": lambda policy, *, dry_run=False, force=False, scheduled=False: ...,
        "watch": lambda policy, *, dry_run=False: ...,
        "RefusalError": lambda result: ...,
        "BlockedError": lambda result: ...,
        "InconclusiveError": lambda result: ...,
    },
    "opmetrics.tasks": {
        "evaluate_predictions": lambda policy, table, champion=None: ...,
        "pull_predictions": lambda policy, source, *, with_champion=True, cost_columns=(): ...,
        "score_features": lambda policy, versions, batch=None, cost_columns=(): ...,
        "validate_predictions": lambda policy, pulled: ...,
        "pair_predictions": lambda policy, tables, training=(), events=None: ...,
        "derive_decision": lambda policy, data, model: ...,
        "judge_models": lambda policy, data, decisions, standing=None: ...,
        "log_result": lambda policy, result: ...,
    },
}

# A command's number of arguments, its options that take a value, and its switches.
COMMANDS = {
    "demo": (1, "", ""),
    "init": (
        1,
        """--false-positive --false-negative --kind --events --under --over --tolerance --label
        --score --entity --time --positive-label --output -o""",
        "",
    ),
    "evaluate": (2, "--champion --report", "--details --json"),
    "gate": (1, "--version --batch --override --report", "--dry-run --first --details --json"),
    "adopt": (1, "--threshold --version", "--json"),
    "rethreshold": (1, "--report", "--force --dry-run --details --json"),
    "watch": (1, "", "--dry-run --json"),
    "history": (1, "", "--json"),
    "rollback": (1, "--to --reason", "--json"),
    "schedule": (1, "--gate-cron --watch-cron", ""),
}

COSTS = {"false_positive": 1, "false_negative": 9}
# Between them, these set every key. They are only parsed, so none of their locations is opened.
POLICIES = {
    "classification": {
        "model": "inspection",
        "alias": "live",
        "kind": "classification",
        "predictions": "preds/{batch}/v{version}.csv",
        "labels": {"uri": "sqlite:///labels.db", "table": "labels"},
        "reading": {"decimal": "comma", "dates": "day_first", "encoding": "cp1251"},
        "columns": {
            "id": "part",
            "label": "state",
            "score": "p",
            "champion_score": "old",
            "split": "half",
            "entity": "line",
            "time": "at",
            "weight": "w",
            "latency": "ms",
        },
        "positive_label": "faulty",
        "score_type": "probability",
        "costs": COSTS | {"true_positive": 0.5, "true_negative": -0.1},
        "costs_variable": "inspection_costs",
        "cost_unit": "USD",
        "base_rate": "1%",
        "volume": "10000 per week",
        "calibration": "none",
        "calibrated_at": "10%",
        "threshold": {
            "rule": "sweep",
            "alert_budget": "15 per 8h",
            "min_recall": "70%",
            "min_precision": "20%",
            "confidence": 0.9,
        },
        "latency": {
            "unit": "ms",
            "p50": "20ms",
            "p95": "50ms",
            "p99": "90ms",
            "deadline": "100ms",
            "max_late": "1%",
            "workers": 2,
        },
        "gate": {"margin": "2%", "confidence": 0.9, "unit": "entity", "slices": ["shift"]},
        "leakage": {"columns": ["lot"], "allow_shared_entities": True, "training": "ids.csv"},
        "expectations": "suite.json",
    },
    "row-costs": {
        "features": {"block": "secret/warehouse", "query": "select * from parts"},
        "costs": COSTS | {"false_negative": "price"},
        "gate": {"worst_miss": 500, "baseline": 1},
        "watch": {"recent": "recent/v{version}.csv", "apply_unlabelled": True},
    },
    "cascade": {
        "predictions": {"calibration": "fit/v{version}.parquet", "test": "test/v{version}.parquet"},
        "costs": COSTS,
        "columns": {"second_score": "xray"},
        "cascade": {"escalation_cost": 4, "escalate_at": 0.1},
        "scale": {"partition_rows": 100000, "scratch": "scratch", "scheduler": "tcp://127.0.0.1:1"},
    },
    "events": {
        "kind": "events",
        "costs": COSTS,
        "columns": {"entity": "pump", "time": "time"},
        "threshold": {"value": 0.5},
        "events": {
            "table": "faults.csv",
            "columns": {"entity": "unit", "start": "opened", "end": "closed", "at": "failed"},
            "persistence": "2/3",
            "merge_within": "1h",
            "realert_after": "never",
            "min_lead": "4h",
            "rate": "1 per 30d",
            "max_gap": "2h",
        },
    },
    "regression": {
        "kind": "regression",
        "costs": {"under": 40, "over": "price"},
        "tolerance": {"under": 13, "over": "8%"},
        "regions": {"column": "load", "edges": [30, 60]},
    },
}

COMPARISON = "difference lower upper upper_beyond_margin"
DECISION = {
    "": """format kind model version rule alarm threshold score_type calibrator costs min_saving
        cascade persistence paging constant columns""",
    ".calibrator": "method score_type sigmoid knots odds_factor",
    ".calibrator.sigmoid": "slopes intercept",
    ".calibrator.knots": "scores probabilities",
    ".costs": "false_positive false_negative true_positive true_negative",
    ".cascade": "escalate_at alarm_at",
    ".paging": "merge_within realert_after",
    ".columns": "score second_score entity time",
}
RELIABILITY = {
    "": "brier miscalibration discrimination uncertainty log_loss ece bins",
    ".bins": "low high rows positives predicted observed",
}


def under(keys, *places):
    return {place + path: names for place in places for path, names in keys.items()}


MODEL = {
    "": "version threshold decision metrics alternatives calibration regions leads",
    ".alternatives": "name threshold metrics",
    ".calibration": "before after",
    ".regions": "name rows metrics",
    **under(DECISION, ".decision"),
    **under(RELIABILITY, ".calibration.before", ".calibration.after"),
}
# The content of `exhibits` is not public. Its numbers are in test_answers.py.
RESULT = {
    "": """format verdict action reason kind model alias cost_unit rows_per_week confidence checks
        comparison challenger champion rivals decided_by data diagnosis warnings override run
        exhibits""",
    ".checks": "name outcome message",
    ".comparison": COMPARISON,
    ".rivals": """name version outcome message comparison margin allowance alike threshold decision
        metrics slices advice""",
    ".rivals.comparison": COMPARISON,
    ".rivals.slices": """column value rows positives challenger_loss rival_loss lower_beyond_margin
        blocks""",
    ".rivals.advice": "margin_that_passes more_events",
    ".data": "calibration_rows test_rows unit dated batch tables",
    ".override": "by reason",
    ".run": "id experiment_id champion_id url compare_url",
    **under(MODEL, ".challenger", ".champion"),
    **under(DECISION, ".rivals.decision"),
    **under(
        {"": "source rows sha256 validation"},
        ".data.tables.challenger",
        ".data.tables.champion",
        ".data.tables.events",
    ),
}
METRICS = """cost_per_week cost_per_row cost_total cost_per_event events events_detected
    events_in_time event_recall episodes false_episodes false_episodes_per_entity_week
    episodes_per_day median_delay median_lead observed_time within_tolerance under_tolerance
    over_tolerance escalated_share alerts_per_day false_alarms_per_day misses_per_day
    false_alarms_per_event false_alarms_per_entity_week deployed_precision latency_p50 latency_p95
    latency_p99 late_share rows_per_second utilization mae rmse bias recall precision f1 fpr
    accuracy auroc average_precision brier tp fp fn tn"""


def find(module, name):
    return reduce(getattr, name.split("."), importlib.import_module(module))


def lacks(thing, names):
    return [name for name in names.split() if not hasattr(thing, name)]


def paths(content, path=""):
    """The dotted path of every key, with the items of a list taken together."""
    if isinstance(content, list):
        return {found for item in content for found in paths(item, path)}
    if not isinstance(content, dict):
        return set()
    inner = [paths(value, f"{path}.{key}") for key, value in content.items()]
    return {f"{path}.{key}" for key in content}.union(*inner)


def assert_takes(function, released):
    """Every call that the release accepted means the same now."""
    then, now = inspect.signature(released).parameters, inspect.signature(function).parameters
    for position, (name, old) in enumerate(then.items()):
        assert name in now
        assert (now[name].kind, now[name].default) == (old.kind, old.default), name
        assert old.kind is old.KEYWORD_ONLY or list(now)[position] == name
    for name, new in now.items():
        is_optional = new.default is not new.empty or new.kind.name.startswith("VAR_")
        assert name in then or is_optional, name


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Between them, these have every key."""
    names = "even slices entities latency row-costs cascade events events-table regression"
    found = {name: CASES[name].evaluate(tmp_path_factory.mktemp(name)) for name in names.split()}
    logged = {"override": {"by": "a", "reason": "b"}, "run": {"id": "c", "experiment_id": "1"}}
    text = json.dumps(found["even"].to_dict() | logged)
    return found | {"logged": opmetrics.Result.from_json(text)}


@pytest.mark.parametrize("module", EXPORTS)
def test_a_module_exports_what_it_did(module):
    imported = importlib.import_module(module)
    assert set(EXPORTS[module].split()) <= set(imported.__all__)
    assert lacks(imported, EXPORTS[module]) == []


@pytest.mark.parametrize(
    ("module", "name"), [(module, name) for module, names in SIGNATURES.items() for name in names]
)
def test_a_callable_takes_what_it_did(module, name):
    assert_takes(find(module, name), SIGNATURES[module][name])


def test_the_paths_that_stored_models_and_deployments_name_still_import():
    from prefect import Flow

    assert_takes(find("opmetrics.registry.pyfunc", "_load_pyfunc"), lambda path: ...)
    homes = {"gate": "gating", "watch": "watching", "rethreshold": "rethresholding"}
    for name, home in homes.items():
        flow = find(f"opmetrics.flows.{home}", name)
        assert flow is find("opmetrics.flows", name)
        assert isinstance(flow, Flow) and flow.name == f"opmetrics-{name}"


def test_the_tasks_are_prefect_tasks():
    from prefect import Task

    for name in EXPORTS["opmetrics.tasks"].split():
        assert isinstance(find("opmetrics.tasks", name), Task), name


def test_the_metric_classes_have_their_attributes():
    labels, scores = [1, 1, 0, 0, 0], [0.9, 0.4, 0.4, 0.4, 0.1]
    curve = opmetrics.Curve(labels, scores)
    assert lacks(curve, "auroc average_precision") == []
    assert isinstance(counts := curve.counts(0.4), opmetrics.Counts)
    assert lacks(counts, "tp fp fn tn precision recall fpr f1 accuracy") == []
    assert lacks(opmetrics.Costs(**COSTS), "probability_cut total") == []
    assert_takes(opmetrics.fit_calibrator(labels, scores).predict, lambda y_score: ...)


def test_a_decision_and_its_stream_have_their_attributes(results):
    decision = results["events"].challenger.decision
    assert isinstance(decision, opmetrics.Decision)
    assert lacks(decision, "version model_uri threshold persistence cascade") == []
    assert lacks(decision.persistence, "k n") == []
    assert lacks(results["cascade"].challenger.decision.cascade, "escalate_at alarm_at") == []
    stream = decision.stream()
    assert_takes(stream.update, lambda row, *, entity=None, time=None: ...)
    assert_takes(stream.forget, lambda entity: ...)
    assert lacks(stream.update(0.5, entity="P000", time="2026-03-01"), "alarm page") == []


def test_the_errors_keep_their_kinds_and_attributes(results):
    from opmetrics import flows

    assert list(opmetrics.InputError("One.", "Two.").problems) == ["One.", "Two."]
    assert issubclass(opmetrics.InputError, ValueError)
    assert issubclass(opmetrics.ServiceError, RuntimeError)
    for error in (flows.RefusalError, flows.BlockedError, flows.InconclusiveError):
        assert issubclass(error, flows.RefusalError)
        assert error(results["even"]).result is results["even"]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_takes_what_it_did(name):
    count, valued, switches = COMMANDS[name]
    parameters = typer.main.get_command(app).commands[name].params
    arguments = [each for each in parameters if each.param_type_name == "argument"]
    options = {flag: each for each in parameters if each not in arguments for flag in each.opts}
    assert len(arguments) >= count
    assert sum(each.required for each in arguments) <= (0 if name == "demo" else count)
    assert set(valued.split()) <= {flag for flag, each in options.items() if not each.is_flag}
    assert set(switches.split()) <= {flag for flag, each in options.items() if each.is_flag}
    required = {flag for flag, each in options.items() if each.required}
    assert required <= ({"--version"} if name == "gate" else set())


@pytest.mark.parametrize("flag", ["--version", "--help", "-h"])
def test_the_program_takes_its_own_flags(flag):
    ran = CliRunner().invoke(app, [flag])
    assert ran.exit_code == 0 and ran.stdout


@pytest.mark.parametrize("name", POLICIES)
def test_a_policy_takes_every_key_and_has_it_as_an_attribute(name):
    policy = opmetrics.Policy.model_validate(POLICIES[name])
    assert paths(POLICIES[name]) <= paths(policy.to_dict())
    for path in paths(POLICIES[name]):
        assert reduce(getattr, path.split(".")[1:], policy) is not None, path


def test_a_result_has_every_key(results):
    released = {f"{path}.{name}" for path, names in RESULT.items() for name in names.split()}
    assert released - paths([result.to_dict() for result in results.values()]) == set()


def test_a_result_has_its_keys_as_attributes(results):
    result = results["logged"]
    assert isinstance(result, opmetrics.Result)
    for path in ("", ".comparison", ".challenger", ".champion", ".data", ".override", ".run"):
        assert lacks(reduce(getattr, path.split(".")[1:], result), RESULT[path]) == []
    assert lacks(result.checks[0], RESULT[".checks"]) == []
    assert lacks(result.rivals[0], RESULT[".rivals"]) == []


def test_every_metric_is_still_reported(results):
    reported = {key for result in results.values() for key in result.challenger.metrics}
    assert set(METRICS.split()) - reported == set()
