"""The `demo` command. It works in a new folder, and leaves the user's MLflow and Prefect alone."""

import itertools
import os
from pathlib import Path
from typing import Annotated

import typer

from opmetrics.cli.output import working
from opmetrics.errors import InputError

_KEPT = ("LOGGING", "TELEMETRY", "ANALYTICS", "HINT", "PROGRESS_BAR", "STDOUT", "CATALOG")


def demo(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="[DIR]", help="A new or empty folder. Default: opmetrics-demo."),
    ] = None,
) -> None:
    """Train and gate three models on a simulated inspection line."""
    workspace = _enter_workspace(folder)  # before Prefect is imported, which reads its settings
    with working("Loading Prefect and MLflow"):
        from opmetrics.cli.demo.story import tell
    tell(workspace)


def _enter_workspace(folder: Path | None) -> Path:
    """Create the folder, work in it, and point both libraries at it."""
    if folder is None:
        names = itertools.chain(
            ["opmetrics-demo"], map("opmetrics-demo-{}".format, itertools.count(2))
        )
        folder = next(path for path in map(Path, names) if not path.exists())
    folder = folder.absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot be the demo's folder ({error.strerror}).") from None
    if any(folder.iterdir()):
        raise InputError(f"{folder}: is not empty. Give the demo a new folder.")
    os.chdir(folder)
    for name in list(os.environ):
        if name.startswith(("MLFLOW_", "PREFECT_")) and not any(word in name for word in _KEPT):
            del os.environ[name]
    os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{(folder / 'mlflow.db').as_posix()}"
    os.environ["PREFECT_HOME"] = str(folder / "prefect")
    return folder
