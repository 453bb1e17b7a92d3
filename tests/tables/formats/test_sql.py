import traceback

import pandas as pd
import pytest
import sqlalchemy as sa

from opmetrics import InputError, ServiceError
from opmetrics.tables.formats import sql
from opmetrics.tables.formats.sql import is_outage
from tests.support.data import simulated
from tests.support.reading import located, problems, typed
from tests.support.relay import dropping
from tests.support.servers import free_port

V7, V8 = simulated(1, rows=60_000), simulated(2, rows=100)
ODD_NAME = 'v8"; DROP TABLE preds; --'


def fill(uri, **tables):
    engine = sa.create_engine(uri)
    for name, rows in tables.items():
        rows.to_sql(name, engine, index=False)
    engine.dispose()
    return uri


@pytest.fixture(scope="module")
def database(postgres):
    both = pd.concat([V7.assign(version=7, batch="a"), V8.assign(version=8, batch="it's")])
    return fill(postgres("predictions"), preds=both, v8=V8, **{ODD_NAME: V8})


def test_a_table_by_its_name_however_odd(database):
    plain = database.replace("+psycopg", "")
    right = typed(V8).sha256
    assert typed(f"{plain}#public.v8").sha256 == right
    assert located({"uri": database, "table": "v{version}"}, 8).sha256 == right
    assert located({"uri": database, "table": ODD_NAME}).sha256 == right


@pytest.mark.parametrize(
    "where", [":version AND batch = :batch", "{version} AND batch = '{batch}'"]
)
def test_a_query_binds_the_version_and_the_batch(database, where):
    source = {"uri": database, "query": f"SELECT * FROM preds WHERE version = {where} ORDER BY id"}
    assert located(source, 7, "a").sha256 == typed(V7).sha256
    found = located(source, 8, "it's")
    assert found.sha256 == typed(V8).sha256
    assert found.name.endswith("/predictions (query for version 8, batch it's)")
    assert "pg-s3cret" not in found.name
    with pytest.raises(InputError, match="has no rows"):
        located(source, 7, "a' OR 'a' = 'a")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM v8 WHERE date '2026-03-04' = '{batch}' AND '8'::text = '{version}'",
        "SELECT * FROM v8 WHERE date '2026-03-04' = :batch AND 8 = '{version}'",
        "SELECT * FROM v8 WHERE :batch::date = DATE '{batch}' AND {version}::text = '8'",
        "SELECT * FROM v{version} WHERE 'v8 it''s 2026-03-04' = 'v{version} it''s {batch}'",
        """SELECT * FROM public."v{version}" WHERE :batch IS NOT NULL AND '{"a":1}' > '' -- :x""",
    ],
)
def test_a_version_and_a_batch_may_stand_wherever_sql_has_them(database, query):
    found = located({"uri": database, "query": query}, 8, "2026-03-04")
    assert found.sha256 == typed(V8).sha256
    assert "(query for version 8" in found.name or "(query for batch" in found.name


@pytest.mark.parametrize("table", ["v_{batch}", '"v_{batch}"'])
def test_only_a_plain_batch_is_let_into_a_name(table):
    source = {"uri": "sqlite:///p.db", "query": f"SELECT * FROM {table}"}
    with pytest.raises(InputError, match="cannot be part of a name"):
        located(source, 8, ODD_NAME)


def test_the_uri_of_an_asynchronous_driver(database):
    uri = database.replace("psycopg", "asyncpg") + "?ssl=disable&prepared_statement_cache_size=0"
    assert typed(f"{uri}#v8").sha256 == typed(V8).sha256


@pytest.mark.parametrize(
    ("number", "outage"), [(1054, False), (1064, False), (1045, False), (2013, True), (1040, True)]
)
def test_mysqls_numbers_tell_a_mistake_from_an_outage(number, outage):
    error = sa.exc.OperationalError("SELECT", {}, Exception(number, "what the server said"))
    assert is_outage(error, "mysql") is outage


def test_the_databases_own_types(database):
    query = (
        "SELECT 9007199254740993 AS id, true AS label, 0.125::numeric AS score, "
        "timestamptz '2026-03-04 12:00+02' AS at"
    )
    keys = {"columns": {"time": "at"}, "reading": {"decimal": "comma"}}
    assert located({"uri": database, "query": query}, **keys).frame.iloc[0].to_dict() == {
        "id": 9007199254740993,
        "label": True,
        "score": 0.125,
        "time": pd.Timestamp("2026-03-04 10:00Z"),
    }


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"table": "absent"}, "no such table"),
        ({}, "Name its table"),
        ({"query": "SELECT scor FROM v8"}, 'column "scor" does not exist'),
        ({"query": "DELETE FROM v8 RETURNING *"}, "the database refused"),
        ({"query": "SELECT id, label, NULL AS score FROM v8"}, "the cell is empty"),
    ],
)
def test_mistakes_are_bad_input_and_change_nothing(database, source, message):
    with pytest.raises(InputError, match=message):
        located({"uri": database, **source})
    assert len(typed(f"{database}#v8").frame) == 100


def test_a_dropped_connection_is_an_error_and_never_a_shorter_table(database):
    port = sa.make_url(database).port
    query = "SELECT * FROM preds WHERE version = 7"
    # About 3.7 MB in all, so this is after the first 50,000 rows have arrived.
    with dropping(port, after=3_400_000) as relay, pytest.raises(ServiceError, match="failed"):
        located({"uri": database.replace(str(port), str(relay)), "query": query})


def test_an_unreachable_database_is_named_without_its_password():
    uri = f"postgresql://app:hunter2@127.0.0.1:{free_port()}/db#preds"
    with pytest.raises(ServiceError, match=r"app:\*\*\*@127.0.0.1") as error:
        typed(uri)
    assert "hunter2" not in "".join(traceback.format_exception(error.value))


def test_a_result_too_large_for_memory(database, monkeypatch):
    monkeypatch.setenv("OPMETRICS_MEMORY_MB", "1")
    assert "is too large for memory" in problems(f"{database}#preds")[0]


def test_sqlite_is_relative_to_the_policy_and_is_never_created(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "no such file" in problems("sqlite:///p.db#v8")[0]
    assert not list(tmp_path.iterdir())
    assert located(fill("sqlite:///p.db", v8=V8) + "#v{version}", 8).sha256 == typed(V8).sha256


def test_a_query_of_sqlite_is_fetched_many_rows_at_a_time(tmp_path, monkeypatch):
    sizes, column_of = [], sql.column_of
    monkeypatch.setattr(
        sql, "column_of", lambda cells: sizes.append(len(cells)) or column_of(cells)
    )
    uri = fill(f"sqlite:///{tmp_path}/p.db", v8=V8).replace("sqlite:", "sqlite+aiosqlite:")
    assert located({"uri": uri, "query": "SELECT * FROM v{version}"}, 8).sha256 == typed(V8).sha256
    assert sizes == [100] * 4


def test_a_table_and_a_query_of_duckdb(tmp_path, monkeypatch):
    import duckdb

    monkeypatch.chdir(tmp_path)
    assert "no such file" in problems("duckdb:///p.duckdb#v8")[0]
    with duckdb.connect("p.duckdb") as connection:
        connection.from_df(V8).create("v8")
    query = "SELECT id, label, [1 - score, score] AS score, split FROM v8 WHERE 8 = :version"
    for source in ("duckdb:///p.duckdb#v{version}", {"uri": "duckdb:///p.duckdb", "query": query}):
        assert located(source, 8).sha256 == typed(V8).sha256
    assert "v9 does not exist" in problems("duckdb:///p.duckdb#v9")[0]
