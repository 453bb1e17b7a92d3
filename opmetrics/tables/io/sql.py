"""A table or a query of a database, through SQLAlchemy. Nothing is ever committed."""

import re
from pathlib import Path
from typing import Any

import pandas as pd
import sqlalchemy as sa
from sqlalchemy import exc

from opmetrics.errors import InputError, ServiceError
from opmetrics.tables.io.address import Address
from opmetrics.tables.io.failures import CONNECT_SECONDS, missing_driver, reason
from opmetrics.tables.io.memory import COLUMN_FACTOR, available_bytes, too_large
from opmetrics.tables.io.raw_table import Origin, RawTable, Wanted, choose_headers, column_of
from opmetrics.uris import escaped_uri

_ROWS_AT_ONCE = 50_000
_REFUSED_LOGIN = re.compile(r"authentication failed|access denied|does not exist", re.IGNORECASE)
_CONNECT_ARGUMENTS = {
    # The keepalives notice a server that vanishes in the middle of a long query.
    "psycopg": {
        "connect_timeout": CONNECT_SECONDS,
        "keepalives_idle": 10,
        "keepalives_interval": 5,
        "keepalives_count": 3,
    },
    "psycopg2": {"connect_timeout": CONNECT_SECONDS},
    "pymysql": {"connect_timeout": CONNECT_SECONDS},
    "mysqldb": {"connect_timeout": CONNECT_SECONDS},
}


def read_sql(address: Address, wanted: Wanted) -> RawTable:
    """Read every row. A dropped connection is an error, and never gives a shorter table."""
    if not (address.table or address.query):
        raise InputError(f"{address.name}: is a database. Name its table, as in URI#predictions")
    name = _name(address)
    engine = _engine(address, name)
    try:
        with engine.connect() as connection:
            if engine.dialect.name == "postgresql":
                connection.execution_options(postgresql_readonly=True)
            statement, headers = _statement(connection, address, wanted, name)
            result = connection.execute(statement, execution_options={"yield_per": _ROWS_AT_ONCE})
            frame = _fetch(result, wanted, name)
            return RawTable(frame, Origin(name, len(frame)), headers or tuple(result.keys()))
    except exc.SQLAlchemyError as error:
        why = reason(getattr(error, "orig", None) or error, address)
        is_outage = isinstance(error, exc.OperationalError | exc.InterfaceError) or getattr(
            error, "connection_invalidated", False
        )
        if is_outage and engine.dialect.name != "sqlite" and not _REFUSED_LOGIN.search(why):
            raise ServiceError(f"The database failed while reading {name}: {why}.") from None
        raise InputError(f"{name}: the database refused ({why}). Correct the policy.") from None
    finally:
        engine.dispose()


def _name(address: Address) -> str:
    if address.table:
        return f"{address.name}#{address.table}"
    bound = ", ".join(f"{key} {value}" for key, value in _parameters(address).items())
    return f"{address.name} (query{f' for {bound}' if bound else ''})"


def _parameters(address: Address) -> dict[str, Any]:
    values = {"version": address.version, "batch": address.batch}
    return {k: v for k, v in values.items() if re.search(rf"(?<![:\w]):{k}\b", address.query or "")}


def _engine(address: Address, name: str) -> sa.Engine:
    try:
        url = sa.make_url(
            re.sub(r"^postgres(ql)?:", "postgresql+psycopg:", escaped_uri(address.uri))
        )
    except (exc.ArgumentError, ValueError):
        raise InputError(
            f"{name}: is not a database's URI. Write one such as postgresql://user@host/database"
        ) from None
    if url.get_backend_name() == "sqlite" and not Path(url.database or "").is_file():
        raise InputError(f"{name}: no such file. Check the path.")  # connecting would create it
    try:
        defaults = _CONNECT_ARGUMENTS.get(url.get_driver_name(), {})
        arguments = {key: value for key, value in defaults.items() if key not in url.query}
        return sa.create_engine(url, connect_args=arguments)
    except (ImportError, exc.NoSuchModuleError) as error:
        raise missing_driver(url.drivername, name, error) from None


def _statement(
    connection: sa.Connection, address: Address, wanted: Wanted, name: str
) -> tuple[sa.Executable, tuple[str, ...]]:
    """What to run and, for a table, all its columns. Names are quoted and values are bound."""
    if address.query:
        return sa.text(address.query).bindparams(**_parameters(address)), ()
    schema, _, table = (address.table or "").rpartition(".")
    try:
        found = sa.Table(
            table, sa.MetaData(), schema=schema or None, autoload_with=connection, resolve_fks=False
        )
    except exc.NoSuchTableError:
        raise InputError(f"{name}: no such table. Check its name, or write it.") from None
    headers = tuple(found.columns.keys())
    chosen = choose_headers(headers, wanted, name) or headers[:1]
    # Untyped, so that values come as the driver gives them: SQLAlchemy would round some.
    columns: list[sa.ColumnClause[Any]] = [sa.column(header) for header in chosen]
    return sa.select(*columns).select_from(found).order_by(*found.primary_key), headers


def _fetch(result: sa.CursorResult[Any], wanted: Wanted, name: str) -> pd.DataFrame:
    headers = list(result.keys())
    chosen = {header: headers.index(header) for header in choose_headers(headers, wanted, name)}
    parts, needed, available = [], 0, available_bytes()
    for rows in result.partitions():
        columns = {header: column_of([row[at] for row in rows]) for header, at in chosen.items()}
        parts.append(pd.DataFrame(columns, pd.RangeIndex(len(rows))))
        needed += int(parts[-1].memory_usage(deep=True).sum()) * COLUMN_FACTOR
        if needed > available:
            raise too_large(name, needed)
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=list(chosen))
