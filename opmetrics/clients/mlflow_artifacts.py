"""Downloading a run's artifacts, into a folder that lasts while they are in use."""

import os
import re
import shutil
import tempfile
import weakref
from pathlib import Path, PurePosixPath

from opmetrics.clients.mlflow_connection import Connection, needing
from opmetrics.clients.mlflow_search import find_version
from opmetrics.errors import InputError


class DownloadFolder:
    """A temporary folder that lasts as long as this object, whatever a forked child does."""

    def __init__(self) -> None:
        self.name = tempfile.mkdtemp(prefix="opmetrics-")
        weakref.finalize(self, _remove, self.name, os.getpid())


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def download(uri: str, model: str | None, version: int | None, folder: str) -> tuple[str, str]:
    """Download `runs:/RUN/path`, where `{run_id}` is the run that made a model's version.

    Returns the URI with its run filled in, and the path of the copy in `folder`.
    """
    run, _, path = uri.removeprefix("runs:").strip("/").partition("/")
    if not path or ".." in path.split("/"):
        raise InputError(f"{uri}: names no artifact. Write runs:/RUN/predictions.parquet")
    connection = Connection()
    run = _run_of_version(connection, uri, model, version) if run == "{run_id}" else run
    name = f"runs:/{run}/{path}"
    with needing(f"READ on the experiment of {name}. A run that does not exist is denied too"):
        found = connection.find(lambda client: client.get_run(run))
    if found is None:
        raise InputError(f"{name}: MLflow at {connection.name} has no such run. Check its id.")
    plain = re.sub(r"/?[^/]*[*?].*", "", path)  # the folder that a glob starts in
    parent = plain.rpartition("/")[0] or None
    beside = [a.path for a in connection.call(lambda client: client.list_artifacts(run, parent))]
    if plain and plain not in beside:
        has = ", ".join(PurePosixPath(other).name for other in beside[:10]) or "nothing"
        raise InputError(f"{name}: the run has no such artifact, but has {has} there. Log it.")
    local = connection.download(lambda client: client.download_artifacts(run, plain, folder))
    return name, str(Path(local, path.removeprefix(plain).lstrip("/")))


def _run_of_version(
    connection: Connection, uri: str, model: str | None, version: int | None
) -> str:
    if model is None or version is None:
        raise InputError(f"{uri}: only the gate knows a version's run. Give the run's id.")
    found = find_version(connection, model, version)
    if found is None or not found.run_id:
        raise InputError(
            f"{uri}: MLflow knows no run of {model} v{version}. Register the version "
            "from the run that logged its predictions."
        )
    return str(found.run_id)
