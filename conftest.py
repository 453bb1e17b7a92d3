"""Settings for the tests and the doctests alike, made before any library is imported."""

import os
import tempfile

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

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_unconfigure():
    _home.cleanup()
