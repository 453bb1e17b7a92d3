"""Databases whose dialects come from other packages. Here each is SQLite under another name."""

import sqlite3
import subprocess
import sys
import traceback
from contextlib import closing

import pytest
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite

from opmetrics import InputError, ServiceError
from opmetrics.uris import public_uri
from tests.support.data import simulated
from tests.support.reading import located, problems, typed

ROWS = simulated(1, rows=100)
LOGIN = "first.last:1234/s3cret@localhost"
"""In a store's URI, this would be a host, a port and a path."""


class Warehouse(SQLiteDialect_pysqlite):
    """It opens the local file that the URI gives as its database, and no host."""

    name = "warehouse"
    supports_statement_cache = True

    def create_connect_args(self, url):
        assert url.password == "1234/s3cret"
        return [url.database], {}


@pytest.fixture(params=["hive", "databricks", "unheard_of"])
def uri(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with closing(sqlite3.connect("preds")) as connection:
        ROWS.to_sql("v7", connection, index=False)
    monkeypatch.setitem(registry.impls, request.param, lambda: Warehouse)
    return f"{request.param}://{LOGIN}/preds"


def test_a_table_of_any_registered_dialect_is_read_and_its_password_hidden(uri):
    right = typed(ROWS).sha256
    assert typed(f"{uri}#v7").sha256 == right
    assert located({"uri": uri, "table": "v{version}"}).sha256 == right
    assert "no such table" in problems(f"{uri}#v8")[0]
    assert public_uri(uri).endswith("://first.last:***@localhost/preds")


@pytest.mark.parametrize(
    ("raised", "expected"), [(ConnectionError, ServiceError), (ValueError, InputError)]
)
def test_a_drivers_own_error_is_translated_without_the_password(uri, monkeypatch, raised, expected):
    def connect(*_):
        raise raised(f"Could not open {uri}")

    monkeypatch.setattr(Warehouse, "connect", connect)
    with pytest.raises(expected) as error:
        typed(f"{uri}#v7")
    assert "s3cret" not in "".join(traceback.format_exception(error.value))


@pytest.mark.parametrize(("scheme", "package"), [("hive", "pyhive"), ("databricks", "databricks-")])
def test_a_dialect_that_is_not_installed_names_its_package(scheme, package):
    assert package in problems(f"{scheme}://localhost/preds#v7")[0].partition("pip install")[2]


def test_an_installed_dialect_is_known_without_importing_sqlalchemy(tmp_path):
    (package := tmp_path / "acme-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[sqlalchemy.dialects]\nacme = acme:Dialect\n")
    script = "import sys; from opmetrics.uris import is_database_scheme as known\n"
    script += "print(known('acme'), known('s3'), 'sqlalchemy' in sys.modules)"
    found = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert found.split() == ["True", "False", "False"]
