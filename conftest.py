"""Settings for the tests and the doctests alike, made before any library is imported."""

import gc
import os
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from opmetrics.cli.environment import NO_TELEMETRY

pytest_plugins = [
    "tests.support.data",
    "tests.support.servers",
    "tests.support.stacks",
    "tests.support.projects",
    "tests.support.models",
    "tests.support.browser",
    "tests.support.doctests",
]

for name in [name for name in os.environ if name.startswith(("MLFLOW_", "PREFECT_"))]:
    del os.environ[name]  # never a developer's own servers
_home = tempfile.TemporaryDirectory(prefix="opmetrics-tests-")
os.environ.update(NO_TELEMETRY, PREFECT_HOME=_home.name, MLFLOW_DISABLE_AGENT_HINT="true")
os.environ.update(OMP_WAIT_POLICY="passive", OPENBLAS_NUM_THREADS="1")  # each core has a test

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector away from the million objects that the libraries' imports make."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_unconfigure():
    _home.cleanup()
