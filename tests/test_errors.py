import logging
import traceback
from urllib.parse import urlsplit

import pytest
import sqlalchemy as sa
from hypothesis import example, given, settings
from hypothesis import strategies as st

from opmetrics import InputError, Policy, ServiceError
from opmetrics.uris import escaped_uri, public_uri, redact, without_secrets_of
from tests.support.data import fixed
from tests.support.logins import MARK, passwords, users
from tests.support.reading import located
from tests.support.servers import free_port

KEPT = [
    "abfs://container@account/x",
    "models:/inspection@champion",
    "http://127.0.0.1:5000/api?name=m@champion",
    "https://files.example:8443/me@corp/v7.csv",
    "s3://bucket/2026-03-04T10:00/me@corp.csv",
    "sqlite:///C:/me@corp/p.db",
    "zip://v7.csv::s3://bucket/a.zip",
    "postgresql://[::1]:5432/db",
    "postgresql://db:5432/preds",
]
HIDDEN = {
    "postgresql+psycopg://app:p@ss/w0rd@db/x": "postgresql+psycopg://app:***@db/x",
    "postgresql://me@corp:SECRET@host/db": "postgresql://me@corp:***@host/db",
    "postgresql://me:12/SECRET@host/db": "postgresql://me:***@host/db",
    "postgresql://me:open sesame@host/db": "postgresql://me:***@host/db",
    "postgresql://me@corp:12/open sesame@host/db": "postgresql://me@corp:***@host/db",
    "https://ghp_token@host/repo": "https://***@host/repo",
    "s3://b/k?X-Amz-Signature=abc&part=1": "s3://b/k?X-Amz-Signature=***&part=1",
    "https://h/x?a=1&access_token=abc": "https://h/x?a=1&access_token=***",
    "zip://v7.csv::ftp://me:SECRET@host/a.zip": "zip://v7.csv::ftp://me:***@host/a.zip",
}


@pytest.mark.parametrize(("uri", "safe"), [*HIDDEN.items(), *zip(KEPT, KEPT, strict=True)])
def test_secrets_in_uris_are_hidden_and_nothing_else(uri, safe):
    assert public_uri(uri) == public_uri(safe) == safe
    assert redact(f"At {uri} it failed: ask me@corp.") == f"At {safe} it failed: ask me@corp."


@pytest.mark.parametrize(
    ("uri", "safe"),
    [
        ("postgresql:/me:SECRET@host/db", "postgresql:/me:***@host/db"),  # once a Path
        ("postgresql://me:SECRET", "postgresql://me:***"),  # YAML took " #..." for a comment
        ("postgresql://h/db?password=a b&c&port=1", "postgresql://h/db?password=***&port=1"),
    ],
)
def test_a_damaged_uri_keeps_its_secret(uri, safe):
    assert public_uri(uri) == safe


@given(st.sampled_from(["postgresql", "mysql+pymysql", "https", "sftp"]), users, passwords)
@example("postgresql", "me", f"{MARK}'{MARK}\"{MARK}")
def test_no_password_is_shown_and_each_reaches_its_server_whole(scheme, user, password):
    uri = f"{scheme}://{user}:{password}@127.0.0.1:5432/db"
    assert public_uri(uri) == f"{scheme}://{user}:***@127.0.0.1:5432/db"
    pieces = " or ".join([uri, repr(password), password.upper(), *password.split("@")])
    assert MARK not in without_secrets_of(uri, pieces).lower()
    if scheme != "sftp":
        url = sa.make_url(escaped_uri(uri))
        assert url.host == urlsplit(escaped_uri(uri)).hostname == "127.0.0.1"
        assert (url.username, url.password) == (user, password.replace("%40", "@"))


@settings(max_examples=15)
@given(st.sampled_from(["postgresql", "http"]), users, passwords)
@example("postgresql", "me@corp", MARK)
def test_no_failure_to_read_shows_or_logs_a_password(caplog, scheme, user, password):
    caplog.set_level(logging.INFO)
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises((InputError, ServiceError)) as error:
        located({"uri": f"{scheme}://{user}:{password}@{address}/db", "table": "t"})
    assert f"{scheme}://{user}:***@{address}/db" in str(error.value)
    assert MARK not in "".join(traceback.format_exception(error.value)) + caplog.text


def test_a_policy_prints_without_its_passwords():
    policy = Policy.model_validate(fixed(0.5, labels=f"postgresql://me:{MARK} x@db/preds#labels"))
    assert "labels='postgresql://me:***@db/preds#labels'" in repr(policy)
    assert MARK in policy.labels and MARK not in str(policy)


def test_a_password_that_yaml_cuts_at_a_comma_is_not_quoted(tmp_path):
    (tmp_path / "p.yaml").write_text(f"labels: {{uri: postgresql://me:a,{MARK},b@h/db, table: t}}")
    with pytest.raises(InputError, match=r"^p\.yaml, line 1: a URI holds a comma\. Put quotes"):
        Policy.load(tmp_path / "p.yaml")


def test_a_problem_that_quotes_a_huge_value_keeps_its_place_and_its_fix():
    [problem] = InputError(f"t.csv, row 1: {'a.' * 100_000} is wrong. Fix it.").problems
    assert len(problem) < 5_000 and problem.startswith("t.csv, row 1") and problem.endswith("it.")
