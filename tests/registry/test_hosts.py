"""Servers that are locked down, old or not supported, and the process that calls them."""

import os
import sqlite3
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import mlflow
import pytest
import s3fs
from mlflow.environment_variables import (
    MLFLOW_HTTP_REQUEST_MAX_RETRIES,
    MLFLOW_HTTP_REQUEST_TIMEOUT,
)
from mlflow.server.auth.client import AuthServiceClient

from opmetrics import (
    InputError,
    ServiceError,
    actuals,
    evaluate,
    flows,
    history,
    load_decision,
    log_serving_model,
)
from opmetrics.clients import mlflow_connection
from opmetrics.clients.mlflow_connection import Connection
from opmetrics.flows.schedules import deployments
from opmetrics.registry.claims import Claim
from opmetrics.registry.live_model import load_version
from opmetrics.registry.tags import STAND_IN_TAG
from tests.support.data import fixed
from tests.support.projects import forget_artifact_stores, project_on, purge
from tests.support.proxy import counting, proxy
from tests.support.servers import free_port, serving_mlflow

PASSWORD = "a long pass phrase"
AUTH = f"""\
[mlflow]
default_permission = NO_PERMISSIONS
database_uri = sqlite:///auth.db
admin_username = admin
admin_password = {PASSWORD}
authorization_function = mlflow.server.auth:authenticate_request_basic_auth
auth_cache_ttl_seconds = 600
"""


def test_two_users_behind_basic_auth_and_a_prefix_with_artifacts_on_s3(
    tmp_path, monkeypatch, s3, prefect_api
):
    (tmp_path / "auth.ini").write_text(AUTH)
    store, bucket = f"sqlite:///{tmp_path}/mlflow.db", f"preds/{uuid.uuid4().hex}"
    env = {"MLFLOW_AUTH_CONFIG_PATH": str(tmp_path / "auth.ini"), "AWS_DEFAULT_REGION": "none"}
    env |= {"MLFLOW_FLASK_SERVER_SECRET_KEY": "test", "MLFLOW_S3_ENDPOINT_URL": s3["endpoint_url"]}
    env |= {"AWS_ACCESS_KEY_ID": s3["key"], "AWS_SECRET_ACCESS_KEY": s3["secret"]}
    options = ["--app-name", "basic-auth", "--workers", 1, "--backend-store-uri", store]
    options += ["--artifacts-destination", f"s3://{bucket}"]
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", PASSWORD)

    def log_in(user):
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", user)

    def grant(kind, resource, permission):
        log_in("admin")
        auth.grant_user_permission("ben", kind, resource, permission)
        log_in("ben")

    def lacks(attempt):
        with pytest.raises(ServiceError) as error:
            attempt()
        return str(error.value).partition("This user needs ")[2].partition(". ")[0]

    def die_holding_a_claim():
        log_in("ann")
        Claim(Connection(), project.model, "champion", project.history()[-1].id).take()
        log_in("ben")

    with serving_mlflow(tmp_path, *options, prefix="/team/mlflow", env=env) as url:
        log_in("admin")
        auth = AuthServiceClient(url)
        for user in ("ann", "ben", "cy"):
            auth.create_user(user, PASSWORD)
        log_in("ann")
        project = project_on(url, tmp_path, monkeypatch)
        with pytest.raises(ServiceError, match="also denies a model that does not exist"):
            project.adopt(0.1, version=1)
        project.client.create_registered_model(project.model, {STAND_IN_TAG: "true"})
        first = project.promote(1, 2).run
        assert first.url.startswith(f"{url}/#/experiments/")
        assert s3fs.S3FileSystem(**s3).glob(f"{bucket}/*/{first.id}/artifacts/report.html")

        grant("registered_model", project.model, "READ")
        assert project.live == (1, 0.1)
        experiment = f'the experiment "opmetrics/{project.model}"'
        assert lacks(project.history) == f"READ on {experiment}"
        grant("experiment", "*", "READ")
        assert lacks(lambda: project.adopt(0.2)) == f"EDIT on {experiment}"
        log_in("admin")
        auth.revoke_user_permission("ben", "experiment", "*")
        grant("registered_model", "*", "EDIT")
        grant("experiment", first.experiment_id, "EDIT")

        monkeypatch.setenv("OPMETRICS_CLAIM_SECONDS", "4")
        die_holding_a_claim()  # which ben may not even read
        project.promote(2, 3)
        die_holding_a_claim()
        grant("experiment", "*", "READ")  # and now may read, but not delete
        project.rollback()
        assert not Claim(Connection(), project.model, "champion", project.history()[1].id).is_held()

        log_in("ann")
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        purge(store, first.id)
        past = history(project.path)
        assert ([entry.by for entry in past.entries], past.purged) == (["ann", "ben", "ben"], (1,))

        project.rename(f"new-{project.model}")
        log_in("ben")
        project.adopt(0.3)  # which makes the new name's experiment his own
        log_in("ann")
        assert lacks(project.rollback) == f'READ on the experiment "opmetrics/{project.model}"'

        logged = mlflow.create_external_model("own", experiment_id=first.experiment_id)
        version = mlflow.register_model(logged.model_uri, project.model).version
        log_in("admin")
        auth.grant_user_permission("cy", "registered_model", project.model, "READ")
        log_in("cy")
        assert project.live == (1, 0.3)
        needed = lacks(lambda: load_version(project.model, int(version)))
        assert needed.startswith("READ on the experiment in which the files of models:/")
        log_in("admin")
        newer = project.client.get_experiment_by_name(f"opmetrics/{project.model}").experiment_id
        auth.grant_user_permission("cy", "experiment", newer, "READ")
        log_in("cy")
        assert lacks(project.history) == f"READ on {experiment}"  # that of the old name


@pytest.mark.parametrize(
    ("role", "uri"),
    [("TRACKING", "databricks"), ("REGISTRY", "databricks-uc"), ("REGISTRY", "uc:{url}")],
)
def test_databricks_and_unity_catalog_are_refused_before_any_request(
    served_project, mlflow_server, monkeypatch, role, uri
):
    project = served_project
    project.set(columns={"time": "t"}, watch={"recent": "recent.csv"})
    with counting(mlflow_server) as (url, paths):
        for name, value in {"HOST": url, "TOKEN": "none"}.items():
            monkeypatch.setenv(f"DATABRICKS_{name}", value)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        monkeypatch.setenv(f"MLFLOW_{role}_URI", uri.format(url=url))
        for attempt in (
            lambda: project.gate(None, dry_run=True),
            lambda: flows.actuals(project.path),
            lambda: project.adopt(0.5, version=1),
            project.rollback,
            lambda: log_serving_model(project.path),
        ):
            with pytest.raises(InputError, match="cannot write to Databricks or Unity Catalog"):
                attempt()
        project.write(1, 2)
        assert evaluate(fixed(0.5), "v1.parquet", validate=False).challenger.threshold == 0.5
    assert paths == []


@pytest.mark.parametrize(("role", "status"), [("TRACKING", 404), ("REGISTRY", 501)])
def test_a_registry_with_no_aliases_is_refused_before_any_write(
    served_flowless, mlflow_server, monkeypatch, role, status
):
    project, written = served_flowless, []
    project.set(columns={"time": "t"}, watch={"recent": "recent.csv"})

    def without_aliases(is_write, path, forward):
        written.extend([path] if is_write else [])
        return httpx.Response(status) if "registered-models/alias" in path else forward()

    with proxy(mlflow_server, without_aliases) as url:
        monkeypatch.setenv(f"MLFLOW_{role}_URI", url)
        for attempt in (
            lambda: project.gate(1),
            lambda: project.adopt(0.5, version=1),
            lambda: actuals(project.path),
            lambda: log_serving_model(project.path),
            lambda: deployments(project.path, *["0 * * * *"] * 3),
            project.rethreshold,
            project.rollback,
        ):
            with pytest.raises(InputError, match=f"{url} has no aliases"):
                attempt()
    assert (written, project.runs()) == ([], [])


def test_mlflow_on_postgresql_through_pg8000(postgres, tmp_path, monkeypatch):
    project = project_on(postgres("pg8000").replace("psycopg", "pg8000"), tmp_path, monkeypatch)
    project.adopt(0.3, 0.4, version=1)
    project.rollback()
    assert project.live == (1, 0.3)


@pytest.mark.parametrize("driver", ["psycopg2cffi", "unheard_of", "asyncpg"])
def test_a_driver_that_mlflow_cannot_use_is_bad_input(monkeypatch, driver):
    uri = f"postgresql+{driver}://me:hunter2@127.0.0.1:{free_port()}/x"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    with pytest.raises(InputError, match=r"me:\*\*\*@.* driver"):
        load_decision("models:/m@champion")


@pytest.mark.stack
def test_a_workspace_on_a_server_whose_replica_is_one_request_behind(
    tmp_path, monkeypatch, sqlite_mlflow, browser
):
    primary, replica, missed = tmp_path / "primary.db", tmp_path / "replica.db", []

    def copy(source, target):
        with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
            old.backup(new)

    def lagging(is_write, path, forward):
        if is_write:
            copy(primary, replica)
        answer = forward()
        if not is_write:
            copy(primary, replica)
        missed.extend([path] if "runs/get" in path and answer.status_code == 404 else [])
        return answer

    for database in (primary, replica):  # a copy needs no migration
        copy(sqlite_mlflow.removeprefix("sqlite:///"), database)
    options = ["--workers", 1, "--enable-workspaces", "--backend-store-uri", f"sqlite:///{primary}"]
    options += ["--read-replica-backend-store-uri", f"sqlite:///{replica}"]
    with serving_mlflow(tmp_path, *options) as server, proxy(server, lagging) as url:
        mlflow.MlflowClient(url).create_workspace("team-a")
        copy(primary, replica)
        monkeypatch.setenv("MLFLOW_WORKSPACE", "team-a")
        project = project_on(url, tmp_path, monkeypatch)
        project.adopt(0.1, version=1)
        project.write(1, 2)
        run = project.promote(2, 3).run
        assert missed and project.live == (2, 0.1)
        assert [entry.version for entry in project.history()] == [1, 2]

        described = project.client.get_model_version(project.model, "2").description
        assert all("&workspace=team-a" in text for text in (run.compare_url, described))
        page = browser.new_page()
        page.goto(run.url.replace(url, server))
        heading = page.frame_locator("iframe").locator("h1").inner_text(timeout=60_000)
        assert heading == f"PROMOTE: {project.model} v2"


def test_a_file_store_is_read_and_never_written(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    project = project_on((tmp_path / "runs").as_uri(), tmp_path, monkeypatch)
    with monkeypatch.context() as patch:  # as release 0.2 let it be written
        patch.setattr(Connection, "require_writable", lambda self: None)
        project.adopt(0.5, version=1)
    for uri in ((tmp_path / "runs").as_uri(), "runs"):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        for attempt in (lambda: project.gate(1), lambda: project.adopt(0.1), project.rollback):
            with pytest.raises(InputError, match="is a file store"):
                attempt()
        assert (project.live, len(project.history())) == ((1, 0.5), 1)


def test_a_server_with_no_logged_models_and_no_latest_versions_serves(
    served_project, mlflow_server, monkeypatch
):
    """MLflow 2 has no logged models, and some registries never fill `latest_versions`."""
    project, page = served_project, "<!doctype html><title>404 Not Found</title>"

    def older(is_write, path, forward):
        if "logged-models" in path or "elsewhere" in path:
            return httpx.Response(404, text=page)
        answer = forward()
        if "registered-models/get" in path and answer.is_success:
            model = answer.json()["registered_model"] | {"latest_versions": []}
            return httpx.Response(200, json={"registered_model": model})
        return answer

    with proxy(mlflow_server, older) as url:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        project.adopt(0.1, version=1)
        project.client.copy_model_version(f"models:/{project.model}/1", project.model)
        project.write(1, 2)
        project.write(2, 3)
        assert project.gate(None).action == "promoted"
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"{url}/elsewhere")
        with pytest.raises(ServiceError, match=r"404 != 200\. Check that the URI is an MLflow"):
            project.history()


def test_the_callers_environment_run_and_output_are_left_alone(
    served_flowless, mlflow_server, monkeypatch, capfd
):
    project, seen = served_flowless, []

    def look(is_write, path, forward):
        """This runs in another thread, while a request is under way."""
        settings = MLFLOW_HTTP_REQUEST_TIMEOUT.get(), MLFLOW_HTTP_REQUEST_MAX_RETRIES.get()
        seen.append((dict(os.environ), settings))
        return forward()

    with proxy(mlflow_server, look) as url:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        with mlflow.start_run() as run:
            own, before = mlflow.create_external_model("own").model_id, seen[-1]
            capfd.readouterr()
            project.adopt(0.3, 0.4, version=1)
            Connection().read_text(project.rollback().id, "record.json")
            assert capfd.readouterr() == ("", "")
            assert all(each == before for each in seen[-20:]) and dict(os.environ) == before[0]
            assert (mlflow.active_run(), mlflow.last_logged_model().model_id) == (run, own)
    model_id = project.client.get_model_version(project.model, "1").source.rpartition("/")[2]
    assert not project.client.get_logged_model(model_id).source_run_id


def test_the_users_timeout_holds_and_downloads_keep_mlflows_own(monkeypatch):
    def timeout_of(method):
        mlflows = Connection("http://127.0.0.1")  # no request is made
        return method(mlflows, lambda client: MLFLOW_HTTP_REQUEST_TIMEOUT.get())

    assert timeout_of(Connection.call) == mlflow_connection.REQUEST_SECONDS
    assert timeout_of(Connection.download) == MLFLOW_HTTP_REQUEST_TIMEOUT.default
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "600")
    assert timeout_of(Connection.call) == timeout_of(Connection.download) == 600


def test_a_slow_download_and_a_slow_answer_arrive_within_the_users_timeout(
    served_flowless, mlflow_server, monkeypatch
):
    [record], delayed = served_flowless.adopt(0.3, version=1), []

    def slow(is_write, path, forward):
        if path.endswith("/record.json") or "registered-models/get" in path:
            delayed.append(path)
            time.sleep(mlflow_connection.REQUEST_SECONDS + 1)
        return forward()

    with proxy(mlflow_server, slow) as url, ThreadPoolExecutor() as pool:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "600")
        forget_artifact_stores(monkeypatch)
        download = pool.submit(Connection().read_text, record.id, "record.json")
        assert (served_flowless.live, record.id in download.result()) == ((1, 0.3), True)
    assert len(delayed) == 2
