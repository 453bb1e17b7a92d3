"""A table or a query of a database, through SQLAlchemy. Nothing is ever committed."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import sqlalchemy as sa
from sqlalchemy import exc

from opmetrics.errors import InputError, ServiceError
from opmetrics.tables.limits import COLUMN_FACTOR, MemoryMeter
from opmetrics.tables.raw_table import Origin, RawTable, Wanted, choose_headers, column_of
from opmetrics.tables.storage.address import CONNECT_SECONDS, Address, missing_driver, reason
from opmetrics.uris import escaped_uri

_ROWS_AT_ONCE = 10_000
_STREAMED = {"yield_per": _ROWS_AT_ONCE}
_REFUSED_LOGIN = re.compile(r"authentication failed|access denied|does not exist", re.IGNORECASE)
_MYSQL_OUTAGES = {1037, 1038, 1040, 1041, 1053, 1152, 1203, 1205, 1213, 1226, 1317, 1927, 4031}
"""The server's numbers for being busy or shutting down. Its client's are 2000 to 2999."""
_UNKNOWN_PARAMETER_TYPE = "42P18"
_DRIVERS = {
    r"postgres(ql)?(\+(asyncpg|psycopg_?async))?": "postgresql+psycopg",
    r"(mysql|mariadb)\+(aiomysql|asyncmy)": r"\1+pymysql",
    r"sqlite\+aiosqlite": "sqlite",
}
"""An application's URI may name an asynchronous driver. These read the same databases."""
_PLACEHOLDER = r"\{(version|batch)\}"
_TOKEN = re.compile(
    r"(?P<comment>--[^\n]*|/\*.*?\*/)"
    r"|(?:\b(?P<type>(?i:date|timestamptz|timestamp))\s+)?'(?P<text>(?:[^']|'')*+)'"
    r"|(?P<quoted>\"[^\"]*\"|`[^`]*`)"
    r"|(?<![:\w\\]):(?P<key>version|batch)\b"
    rf"|(?<![\w.])(?P<word>(?:[\w.]*{_PLACEHOLDER})+[\w.]*)",
    re.DOTALL,
)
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
    query = _BoundQuery({"version": address.version, "batch": address.batch}, address.name)
    text = query.bind(address.query or "")
    name = _name(address, query)
    engine = _engine(address, name)
    try:
        with engine.connect() as connection:
            if engine.dialect.name == "postgresql":
                connection.execution_options(postgresql_readonly=True)
            if address.query:
                result, headers = _run_query(connection, text, query.parameters), None
            else:
                result, headers = _read_table(connection, address.table or "", wanted, name)
            frame = _fetch(result, wanted, name)
            return RawTable(frame, Origin(name, len(frame)), headers or tuple(result.keys()))
    except (InputError, MemoryError):
        raise
    except Exception as error:  # SQLAlchemy passes on a driver's errors that are not the DB-API's
        why = reason(getattr(error, "orig", None) or error, address)
        if is_outage(error, engine.dialect.name):
            raise ServiceError(f"The database failed while reading {name}: {why}.") from None
        raise InputError(f"{name}: the database refused ({why}). Correct the policy.") from None
    finally:
        engine.dispose()


def is_outage(error: Exception, dialect: str) -> bool:
    """Whether the same request may succeed later."""
    cause = getattr(error, "orig", None) or error
    if dialect == "duckdb":
        return "set lock" in str(cause)  # another process is writing the file
    if dialect == "sqlite" or _REFUSED_LOGIN.search(str(cause)):
        return False
    if dialect in ("mysql", "mariadb") and cause.args and isinstance(number := cause.args[0], int):
        # Their drivers call most mistakes in a query operational errors.
        return number in _MYSQL_OUTAGES or number < 1000 or 2000 <= number < 3000
    was_dropped = getattr(error, "connection_invalidated", False)
    if not isinstance(error, exc.SQLAlchemyError):  # such as the errors of Thrift's transport
        return not isinstance(error, ValueError | TypeError | NotImplementedError)
    return was_dropped or isinstance(error, exc.OperationalError | exc.InterfaceError)


def _name(address: Address, query: "_BoundQuery") -> str:
    if address.table:
        return f"{address.name}#{address.table}"
    bound = ", ".join(f"{key} {value}" for key, value in query.values.items() if key in query.used)
    return f"{address.name} (query{f' for {bound}' if bound else ''})"


def _engine(address: Address, name: str) -> sa.Engine:
    url, arguments = _url(address, name), dict[str, Any]()
    backend, path = url.get_backend_name(), url.database or ""
    if backend == "sqlite" or (backend == "duckdb" and not re.match(r"$|:|\w\w+:", path)):
        if not Path(path).is_file():  # connecting would create it
            raise InputError(f"{name}: no such file. Check the path.")
        arguments = {"read_only": True} if backend == "duckdb" and not url.query else {}
    try:
        defaults = _CONNECT_ARGUMENTS.get(url.get_driver_name(), {})
        arguments |= {key: value for key, value in defaults.items() if key not in url.query}
        return sa.create_engine(url, connect_args=arguments)
    except (ImportError, exc.NoSuchModuleError) as error:
        raise missing_driver(url.drivername, name, error) from None
    except (exc.ArgumentError, ValueError, TypeError) as error:
        raise InputError(f"{name}: {reason(error, address)}. Correct the URI.") from None


def _url(address: Address, name: str) -> sa.URL:
    try:
        url = sa.make_url(escaped_uri(address.uri))
    except (exc.ArgumentError, ValueError):
        raise InputError(
            f"{name}: is not a database's URI. Write one such as postgresql://user@host/database"
        ) from None
    if url.drivername.endswith("+asyncpg"):
        options = {"sslmode" if key == "ssl" else key: value for key, value in url.query.items()}
        url = url.set(query={k: v for k, v in options.items() if "statement_cache" not in k})
    for named, driver in _DRIVERS.items():
        if match := re.fullmatch(named, url.drivername):
            return url.set(drivername=match.expand(driver))
    return url


def _run_query(
    connection: sa.Connection, text: str, parameters: dict[str, Any]
) -> sa.CursorResult[Any]:
    """Run a query. Text parameters have no type, so the database may compare them with dates."""
    untyped = [
        sa.bindparam(key, value, sa.types.NullType() if isinstance(value, str) else None)
        for key, value in parameters.items()
    ]
    try:
        return connection.execute(sa.text(text).bindparams(*untyped), execution_options=_STREAMED)
    except exc.DBAPIError as error:
        if getattr(error.orig, "sqlstate", None) != _UNKNOWN_PARAMETER_TYPE:
            raise
    connection.rollback()
    return connection.execute(sa.text(text).bindparams(**parameters), execution_options=_STREAMED)


def _read_table(
    connection: sa.Connection, path: str, wanted: Wanted, name: str
) -> tuple[sa.CursorResult[Any], tuple[str, ...]]:
    """The wanted columns in the order of the primary key, and the names of all columns."""
    schema, _, title = path.rpartition(".")
    table, order = sa.Table(title, sa.MetaData(), schema=schema or None), []
    if connection.dialect.name == "duckdb":
        # Its driver cannot describe a table, but its rows come in the order of their insertion.
        no_rows = sa.select(sa.text("*")).select_from(table).where(sa.false())
        headers = tuple(connection.execute(no_rows).keys())
    else:
        try:
            sa.inspect(connection).reflect_table(table, None, resolve_fks=False)
        except exc.NoSuchTableError:
            raise InputError(f"{name}: no such table. Check its name, or write it.") from None
        headers, order = tuple(table.columns.keys()), list(table.primary_key)
    chosen = choose_headers(headers, wanted, name) or headers[:1]
    # Untyped, so that values come as the driver gives them: SQLAlchemy would round some.
    columns: list[sa.ColumnClause[Any]] = [sa.column(header) for header in chosen]
    statement = sa.select(*columns).select_from(table).order_by(*order)
    return connection.execute(statement, execution_options=_STREAMED), headers


def _fetch(result: sa.CursorResult[Any], wanted: Wanted, name: str) -> pd.DataFrame:
    headers = list(result.keys())
    chosen = {header: headers.index(header) for header in choose_headers(headers, wanted, name)}
    parts, meter = [], MemoryMeter(name)
    for rows in result.partitions(_ROWS_AT_ONCE):
        columns = {header: column_of([row[at] for row in rows]) for header, at in chosen.items()}
        parts.append(pd.DataFrame(columns, pd.RangeIndex(len(rows))))
        meter.add(int(parts[-1].memory_usage(deep=True).sum()) * COLUMN_FACTOR)
    if not parts:
        return pd.DataFrame(columns=list(chosen))
    return pd.concat(parts, ignore_index=True)


@dataclass
class _BoundQuery:
    """A policy's query as SQLAlchemy's `text` takes it.

    >>> query = _BoundQuery({"version": 7, "batch": "w9"}, "db")
    >>> query.bind("FROM preds_v{version} WHERE week = '{batch}' AND n = :version::int")
    'FROM preds_v7 WHERE week = :text0 AND n = (:version)::int'
    >>> query.parameters
    {'text0': 'w9', 'version': 7}
    """

    values: dict[str, int | str | None]
    """The version and the batch."""
    name: str
    parameters: dict[str, int | str | None] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)
    """Which of the version and the batch the query has."""

    def bind(self, query: str) -> str:
        return _TOKEN.sub(self._rewritten, query)

    def _rewritten(self, token: re.Match[str]) -> str:
        if lone := re.fullmatch(_PLACEHOLDER, token["word"] or ""):
            return self._parameter(lone[1], self._value(lone[1]), token)
        if token["key"]:
            return self._parameter(token["key"], self._value(token["key"]), token)
        if token["comment"] or not re.search(_PLACEHOLDER, token[0]):
            return re.sub(r"(?<![:\w\\]):(?=\w)", r"\\:", token[0])  # it starts no parameter
        if token["text"] is None:
            allowed = r"[\w .-]+" if token["quoted"] else r"\w+"
            return re.sub(_PLACEHOLDER, lambda key: self._in_name(key[1], allowed), token[0])
        text = token["text"].replace("''", "'")
        if lone := re.fullmatch(_PLACEHOLDER, text):
            value = None if self._value(lone[1]) is None else self._text(lone[1])
        else:
            value = re.sub(_PLACEHOLDER, lambda key: self._text(key[1]), text)
        bound = self._parameter(f"text{len(self.parameters)}", value, token)
        return f"CAST({bound} AS {token['type']})" if token["type"] else bound

    def _parameter(self, key: str, value: int | str | None, token: re.Match[str]) -> str:
        self.parameters[key] = value
        return f"(:{key})" if token.string.startswith(":", token.end()) else f":{key}"

    def _value(self, key: str) -> int | str | None:
        self.used.add(key)
        return self.values[key]

    def _text(self, key: str) -> str:
        if (value := self._value(key)) is None:
            raise InputError(f"{self.name}: the query has {{{key}}}, but no {key} is known here.")
        return str(value)

    def _in_name(self, key: str, allowed: str) -> str:
        """The name of a table cannot be bound, so only a plain word is let into it."""
        if not re.fullmatch(allowed, value := self._text(key), re.ASCII):
            raise InputError(
                f'{self.name}: the {key} "{value}" cannot be part of a name in SQL. Use letters, '
                "digits and underscores, or name the table in `table`."
            )
        return value
