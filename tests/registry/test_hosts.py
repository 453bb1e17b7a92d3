"""Servers that are locked down, old or not supported, and the process that calls them."""

import os
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import mlflow
import pytest
import s3fs
from mlflow.environment_variables import (
    MLFLOW_HTTP_REQUEST_MAX_RETRIES,
    MLFLOW_HTTP_REQUEST_TIMEOUT,
)
from mlflow.server.auth.client import AuthServiceClient

from opmetrics import InputError, ServiceError, flows, history, log_serving_model
from opmetrics.clients import mlflow_connection
from opmetrics.clients.mlflow_connection import Connection
from opmetrics.registry.claims import Claim
from opmetrics.registry.tags import STAND_IN_TAG
from tests.support.projects import forget_artifact_stores, project_on, purge
from tests.support.proxy import counting, proxy
from tests.support.servers import serving_mlflow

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

    def die_holding_a_claim():
        log_in("ann")
        Claim(Connection(), project.model, "champion", project.history()[-1].id).take()
        log_in("ben")

    with serving_mlflow(tmp_path, *options, prefix="/team/mlflow", env=env) as url:
        log_in("admin")
        auth = AuthServiceClient(url)
        for user in ("ann", "ben"):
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
        with pytest.raises(ServiceError, match="needs EDIT on it and on the experiment"):
            project.adopt(0.2)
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
    assert paths == []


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
