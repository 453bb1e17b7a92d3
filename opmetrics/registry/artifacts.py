"""Tables that are artifacts of an MLflow run."""

import re
import tempfile
from dataclasses import replace
from pathlib import Path, PurePosixPath

from opmetrics.errors import InputError
from opmetrics.registry.client.finding import find_version
from opmetrics.registry.connection import Connection
from opmetrics.tables.io.address import Address


def fetch(address: Address) -> Address:
    """Download `runs:/RUN/path`, where `{run_id}` is the run that made the address's version."""
    run, _, path = address.uri.removeprefix("runs:").strip("/").partition("/")
    if not path or ".." in path.split("/"):
        raise InputError(f"{address.name}: names no artifact. Write runs:/RUN/predictions.parquet")
    connection = Connection()
    run = _run_of_version(connection, address) if run == "{run_id}" else run
    name = f"runs:/{run}/{path}"
    if connection.find(lambda client: client.get_run(run)) is None:
        raise InputError(f"{name}: MLflow at {connection.name} has no such run. Check its id.")
    plain = re.sub(r"/?[^/]*[*?].*", "", path)  # the folder that a glob starts in
    parent = plain.rpartition("/")[0] or None
    beside = [a.path for a in connection.call(lambda client: client.list_artifacts(run, parent))]
    if plain and plain not in beside:
        has = ", ".join(PurePosixPath(other).name for other in beside[:10]) or "nothing"
        raise InputError(f"{name}: the run has no such artifact, but has {has} there. Log it.")
    folder = tempfile.TemporaryDirectory(prefix="opmetrics-")
    local = connection.download(lambda client: client.download_artifacts(run, plain, folder.name))
    uri = str(Path(local, path.removeprefix(plain).lstrip("/")))
    return replace(address, uri=uri, shown=name, keeps=folder)


def _run_of_version(connection: Connection, address: Address) -> str:
    model, version = address.model, address.version
    if model is None or version is None:
        raise InputError(f"{address.name}: only the gate knows a version's run. Give the run's id.")
    found = find_version(connection, model, version)
    if found is None or not found.run_id:
        raise InputError(
            f"{address.name}: MLflow knows no run of {model} v{version}. Register the version "
            "from the run that logged its predictions."
        )
    return str(found.run_id)
