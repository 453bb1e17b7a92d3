"""An MLflow store on SQLite in a folder, with its policies and tables, and commands on it."""

import json
import sqlite3
import tarfile
from contextlib import closing

import yaml
from typer.testing import CliRunner

from opmetrics.cli.app import app
from tests.release.answers import FIXTURES

ARCHIVE = FIXTURES / "store.tar.xz"
ROOT = b"/OPMETRICS_STORE_ROOT"
"""Stands for the store's folder in the archive, since MLflow records absolute paths."""
DEARER_MISS = 20


def tracking_uri(folder):
    return f"sqlite:///{folder}/mlflow.db"


def unpack(folder):
    """Put the release's store in a folder, at the schema of the MLflow that is installed."""
    import mlflow.db

    with tarfile.open(ARCHIVE) as archive:
        for member in archive:
            path = folder / member.name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.extractfile(member).read().replace(ROOT, bytes(folder)))
    with closing(sqlite3.connect(folder / "mlflow.db")) as database:
        database.execute("PRAGMA synchronous = OFF")
        database.executescript((folder / "mlflow.sql").read_text("utf-8"))
    mlflow.db.commands.main(["upgrade", tracking_uri(folder)], standalone_mode=False)


def command(*arguments, status=0):
    """What a command prints with `--json`."""
    ran = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert ran.exit_code == status, ran.output
    return json.loads(ran.stdout)


def price_miss(path, cost):
    policy = yaml.safe_load(path.read_text())
    policy["costs"]["false_negative"] = cost
    path.write_text(yaml.safe_dump(policy, sort_keys=False))


def served(uri, folder):
    """What a fresh load of the serving model says of the simulated parts in `live.csv`."""
    import mlflow.pyfunc
    import pandas as pd

    return mlflow.pyfunc.load_model(uri).predict(pd.read_csv(folder / "live.csv")).to_dict("list")


def outcome(result):
    """The part of a result that does not name runs, which differ each time."""
    return {key: value for key, value in result.items() if key not in ("run", "exhibits")}
