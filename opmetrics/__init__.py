"""A promotion gate for ML models that decides on operational cost.

The names in `__all__`, `opmetrics.flows` and `opmetrics.tasks` are public. Each is imported on
first use, so that `import opmetrics` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opmetrics.api import adopt, evaluate, history, request_labels, rollback
    from opmetrics.decision.decision import Decision
    from opmetrics.errors import InputError, ServiceError
    from opmetrics.metrics.calibration import fit_calibrator
    from opmetrics.metrics.costs import Costs, Counts
    from opmetrics.metrics.curve import Curve
    from opmetrics.policy import Policy
    from opmetrics.registry.live_model import load_model
    from opmetrics.registry.pyfunc import log_serving_model
    from opmetrics.registry.serving import load_decision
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
    "adopt": "api",
    "evaluate": "api",
    "fit_calibrator": "metrics.calibration",
    "history": "api",
    "load_decision": "registry.serving",
    "load_model": "registry.live_model",
    "log_serving_model": "registry.pyfunc",
    "request_labels": "api",
    "rollback": "api",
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
    "adopt",
    "evaluate",
    "fit_calibrator",
    "history",
    "load_decision",
    "load_model",
    "log_serving_model",
    "request_labels",
    "rollback",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'opmetrics' has no attribute {name!r}")
    return getattr(import_module(f"opmetrics.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
