"""A password in a table's URI is in nothing that MLflow or Prefect keeps, and in no log."""

import logging
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import sqlalchemy as sa
from hypothesis import Phase, example, given, settings
from prefect import get_client
from prefect.exceptions import ParameterTypeError
from prefect.logging.handlers import APILogWorker

from opmetrics import InputError, Policy, flows
from tests.support.data import fleet
from tests.support.logins import MARK, USERS, passwords, users
from tests.support.projects import Project

ROWS = fleet(3, entities=30, hours=100)


@pytest.fixture(scope="module")
def database(postgres):
    """The address of a database that lets each of the users in, with any password."""
    uri = postgres("secrets")
    engine = sa.create_engine(uri)
    events = ROWS[ROWS.label & ~ROWS.label.shift(fill_value=False)]
    with engine.begin() as connection:
        ROWS.to_sql("v1", connection, index=False)
        events.assign(start=events.t, end=events.t).to_sql("events", connection, index=False)
        for user in USERS:
            connection.exec_driver_sql(f'CREATE ROLE "{user}" LOGIN SUPERUSER')
    engine.dispose()
    return uri.rpartition("@")[2]


def kept_by_mlflow(project):
    runs = project.runs()
    folders = [Path(urlsplit(run.info.artifact_uri).path) for run in runs]
    files = [file.read_bytes() for each in folders for file in each.rglob("*") if file.is_file()]
    versions = project.client.search_model_versions(f"name = '{project.model}'")
    return repr([runs, files, versions, project.client.get_registered_model(project.model)])


def kept_by_prefect():
    APILogWorker.drain_all(timeout=20)
    with get_client(sync_client=True) as client:
        newest = {"flow_runs": "START_TIME", "task_runs": "EXPECTED_START_TIME"}
        newest |= {"logs": "TIMESTAMP", "artifacts": "CREATED"}
        return "".join(
            client.request("POST", f"/{kind}/filter", json={"sort": f"{order}_DESC"}).text
            for kind, order in newest.items()
        )


@settings(max_examples=1, phases=[Phase.explicit, Phase.generate])
@given(users, passwords)
@example("me@corp", f"12/{MARK} {MARK}@{MARK}#{MARK}")
def test_a_password_is_kept_nowhere(project, database, caplog, user, password):
    caplog.set_level(logging.INFO)
    project, uri = Project(project.folder), f"postgresql://{user}:{password}@{database}"
    project.through_flows = True
    project.set(
        kind="events",
        columns={"entity": "e", "time": "t"},
        predictions={"uri": uri, "table": "v{version}"},
        events={"table": f"{uri}#events"},
        threshold={"value": 0.9},
    )
    result = project.gate(1, override=uri)
    assert project.champion == 1 and result.verdict != "promote"  # so the reason is kept
    with pytest.raises(InputError, match="no such table") as missing:
        project.gate(2)
    with pytest.raises((InputError, ParameterTypeError)) as mistaken:
        flows.watch.with_options(name="mine")(Policy.load(project.path))
    assert "No input has changed" in project.rethreshold().reason
    for kept in (kept_by_mlflow(project), kept_by_prefect(), result.to_json()):
        assert f":***@{database}" in kept
        assert MARK not in kept
    assert MARK not in f"{caplog.text} {missing.value} {mistaken.value} {project.history()}"
