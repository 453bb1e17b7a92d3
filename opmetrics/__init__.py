"""A promotion gate for ML models that decides on operational cost.

The names in `__all__`, `opmetrics.flows` and `opmetrics.tasks` are public. Each is imported on
first use, so that `import opmetrics` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opmetrics.decision.decision import Decision
    from opmetrics.errors import InputError, ServiceError
    from opmetrics.metrics.calibration import fit_calibrator
    from opmetrics.metrics.costs import Costs, Counts
    from opmetrics.metrics.curve import Curve
    from opmetrics.operations.actuals import actuals
    from opmetrics.operations.adopt import adopt
    from opmetrics.operations.approval import approve, reject
    from opmetrics.operations.evaluate import evaluate
    from opmetrics.operations.export import export_model
    from opmetrics.operations.gate import gate
    from opmetrics.operations.request_labels import request_labels
    from opmetrics.operations.rethreshold import rethreshold
    from opmetrics.operations.rollback import rollback
    from opmetrics.operations.select import select
    from opmetrics.operations.watch import watch
    from opmetrics.policy import Policy
    from opmetrics.registry.decisions import load_decision
    from opmetrics.registry.history import history
    from opmetrics.registry.live_model import load_model
    from opmetrics.registry.pyfunc import log_serving_model
    from opmetrics.report.html import write_report
    from opmetrics.results.result import Result

_HOMES = {
    "Costs": "metrics.costs",
    "Counts": "metrics.costs",
    "Curve": "metrics.curve",
    "Decision": "decision.decision",
    "InputError": "errors",
    "Policy": "policy",
    "Result": "results.result",
    "ServiceError": "errors",
    "actuals": "operations.actuals",
    "adopt": "operations.adopt",
    "approve": "operations.approval",
    "evaluate": "operations.evaluate",
    "export_model": "operations.export",
    "fit_calibrator": "metrics.calibration",
    "gate": "operations.gate",
    "history": "registry.history",
    "load_decision": "registry.decisions",
    "load_model": "registry.live_model",
    "log_serving_model": "registry.pyfunc",
    "reject": "operations.approval",
    "request_labels": "operations.request_labels",
    "rethreshold": "operations.rethreshold",
    "rollback": "operations.rollback",
    "select": "operations.select",
    "watch": "operations.watch",
    "write_report": "report.html",
}

__all__ = [
    "Costs",
    "Counts",
    "Curve",
    "Decision",
    "InputError",
    "Policy",
    "Result",
    "ServiceError",
    "actuals",
    "adopt",
    "approve",
    "evaluate",
    "export_model",
    "fit_calibrator",
    "gate",
    "history",
    "load_decision",
    "load_model",
    "log_serving_model",
    "reject",
    "request_labels",
    "rethreshold",
    "rollback",
    "select",
    "watch",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'opmetrics' has no attribute {name!r}")
    return getattr(import_module(f"opmetrics.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
