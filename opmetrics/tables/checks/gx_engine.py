"""Runs expectations on a frame. Only this module uses Great Expectations' private API.

The public one needs a context, and making one replaces the project of the whole process, writes to
the log and sends analytics. A validator needs none, and two threads share nothing through it.
"""

import logging
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import pandas as pd

_lock = threading.RLock()


@dataclass(frozen=True)
class Validated:
    """One expectation's result, as plain values."""

    type: str
    arguments: dict[str, Any]
    success: bool
    severity: str
    details: dict[str, Any]
    error: str | None


def configure(entry: Mapping[str, Any], parameters: Mapping[str, Any]) -> Any:
    """An expectation from its JSON form. Its `kwargs` have their types, and no `$PARAMETER`.

    It raises many unrelated types for an expectation that is not valid.
    """
    with _quietly():  # the parser of parameters is also shared by all threads
        validator_class()
        from great_expectations.expectations.expectation_configuration import (
            ExpectationConfiguration,
        )

        keys = {key: entry[key] for key in ("type", "kwargs", "severity") if key in entry}
        configuration = ExpectationConfiguration(**keys)
        configuration.process_suite_parameters(dict(parameters))
        return configuration.to_domain_obj().configuration


def validate_frame(frame: pd.DataFrame, configurations: Sequence[Any]) -> list[Validated]:
    """One result for each expectation. `configurations` come from `configure`."""
    silent_validator = validator_class()
    from great_expectations.core.batch import Batch
    from great_expectations.execution_engine.pandas_execution_engine import PandasExecutionEngine

    batch = Batch(data=frame)  # type: ignore[arg-type]
    validator = silent_validator(PandasExecutionEngine(), batches=[batch])
    by_column = validator.process_expectations_for_validation(list(configurations))
    results = validator.graph_validate(by_column, {"result_format": "BASIC"})
    assert len(results) >= len(configurations), "Great Expectations passed over an expectation"
    return [_plain(result) for result in results]


def validate_entries(frame: pd.DataFrame, entries: Sequence[Mapping[str, Any]]) -> list[Validated]:
    """`validate_frame` for expectations in their JSON form, without parameters."""
    return validate_frame(frame, [configure(entry, {}) for entry in entries])


def _plain(result: Any) -> Validated:
    configuration, info = result.expectation_config, result.exception_info
    arguments = configuration.to_json_dict()["kwargs"]
    arguments.pop("batch_id", None)
    raised = (getattr(each, "exception_message", None) for each in info.values())
    error = next(filter(None, raised), info.get("exception_message"))
    try:
        details = result.to_json_dict()["result"]
    except (TypeError, ValueError):  # it quotes cells that JSON has no type for
        details = result.result
    severity = configuration.severity.value
    return Validated(configuration.type, arguments, bool(result.success), severity, details, error)


@cache
def validator_class() -> Any:
    # The import logs hundreds of lines, and some versions switch deprecation warnings on for good.
    with _quietly(), warnings.catch_warnings():
        try:
            from great_expectations.validator.validator import Validator
        except SystemExit:  # under `python -c`, PySpark exits with status 0 if it lacks gRPC
            raise ImportError(
                "Great Expectations imports Spark Connect, which lacks its dependencies. Run: "
                'pip install "pyspark[connect]"'
            ) from None

    class SilentValidator(Validator):
        def _determine_progress_bars(self) -> bool:
            return False

    return SilentValidator


@contextmanager
def _quietly() -> Iterator[None]:
    """Hold back the library's notes, unless the user has chosen a level for its log."""
    logger = logging.getLogger("great_expectations")
    with _lock:
        level = logger.level
        logger.setLevel(level or logging.WARNING)
        try:
            yield
        finally:
            logger.setLevel(level)
