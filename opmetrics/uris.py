"""Finds the passwords and tokens in a URI, and hides them.

People paste a password into a URI as it is, with any `@`, `/`, `#` or space. So a URI is parsed
whole where it enters, while its end is still known. If it can be read in two ways, more is hidden.
"""

import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.metadata import entry_points
from typing import Any
from urllib.parse import quote, unquote

Extent = tuple[int, int]

HIDDEN = "***"

_SCHEME = r"[a-zA-Z][\w+.-]{1,40}"
_START = re.compile(rf"\s*(?:[\w+.-]{{1,40}}::?){{0,3}}?(?P<scheme>{_SCHEME}):(?P<slashes>//?)")
_CHAINED = re.compile(rf"::{_SCHEME}://")
_IN_TEXT = re.compile(rf"\b{_SCHEME}://\S*")
_SECRET_KEY = (
    r"(?i)[?&;][\w.-]{0,40}(?:pass|pwd|secret|token|key|sig|credential|auth|odbc)[\w.-]{0,40}="
)
_BREAKS = r"[\s@/:?#&;=\[\]\\'\"]+"
"""Where a library may cut a secret, or escape a character of it."""
_HOST = r"(?:[\w.-]*|\[[0-9a-fA-F:]+\])"
_PLAIN_HOST = r"(?:localhost|[\w-]+(?:\.[\w-]+)+|\[[0-9a-fA-F:]+\])"
"""A name that is more likely a host's than a user's or a piece of a password."""
_DATABASES = (
    "postgres postgresql mysql mariadb mssql oracle sqlite duckdb snowflake bigquery redshift "
    "trino clickhouse cockroachdb hive databricks"
)
"""These are known to be databases even where their drivers are missing."""
_CONTAINER_SCHEMES = ("abfs", "abfss", "wasb", "wasbs")
"""In these the part before `@` names a container, not a person."""


def is_database_scheme(scheme: str) -> bool:
    """Whether a scheme names a dialect of SQLAlchemy, which is too slow to import for this."""
    dialects = sys.modules.get("sqlalchemy.dialects")
    registered = getattr(getattr(dialects, "registry", None), "impls", ())
    return "+" in scheme or scheme.lower() in {*_DATABASES.split(), *_installed(), *registered}


@cache
def _installed() -> set[str]:
    return entry_points(group="sqlalchemy.dialects").names


def public_uri(value: str) -> str:
    """A whole path or URI with `***` for each password and token. Other text is only searched.

    >>> public_uri("postgresql://me@corp:12/open sesame@db/preds?sslpassword=a b")
    'postgresql://me@corp:***@db/preds?sslpassword=***'
    """
    if not _START.match(value):
        return redact(value)
    return _hidden(value, _secrets(value))


def public_values(value: Any) -> Any:
    """Plain JSON values, with `public_uri` applied to each text among them."""
    if isinstance(value, dict):
        return {key: public_values(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [public_values(inner) for inner in value]
    return public_uri(value) if isinstance(value, str) else value


def redact(text: str) -> str:
    """Text with `***` for the secrets of the URIs in it, as far as their ends can be told.

    >>> redact("postgresql://app:hunter2@db/preds?sslpassword=abc did not answer.")
    'postgresql://app:***@db/preds?sslpassword=*** did not answer.'
    """
    found = [extent for uri in _IN_TEXT.finditer(text) for extent in _secrets_in_text(text, uri)]
    found += [match.span(1) for match in re.finditer(rf"{_SECRET_KEY}([^\s&;\"']+)", text)]
    return _hidden(text, found)


def without_secrets_of(uri: str, message: str) -> str:
    """A library's message about a URI, which may quote its secrets encoded, or cut into pieces."""
    secrets = {uri[start:end] for start, end in _secrets(uri)} - {""}
    secrets |= {spelt for each in secrets for spelt in (unquote(each), quote(each, safe=""))}
    pieces = {piece for each in secrets for piece in re.split(_BREAKS, each)}
    for spelling in (uri, escaped_uri(uri)) if secrets else ():
        message = message.replace(spelling, public_uri(uri))
    for secret in sorted((secrets | pieces) - {""}, key=len, reverse=True):
        alone = rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])"
        message = re.sub(alone, HIDDEN, message, flags=re.IGNORECASE)  # a host is in lower case
    return redact(message)


def escaped_uri(uri: str) -> str:
    """A database's or web server's URI, with its password encoded so that no client misreads it.

    >>> escaped_uri("postgresql://me@corp:p@ss/word@db/preds")
    'postgresql://me%40corp:p%40ss%2Fword@db/preds'
    """
    start = _START.match(uri)
    if not start or (login := _login(uri, start)) is None or (colon := login[0]) is None:
        return uri
    rest = rf"{_HOST}(?::\d+)?(?:/[^@?#]*)?(?:\?[\w.-]+=.*)?"
    if not is_database_scheme(start["scheme"]):
        rest += rf"|{_PLAIN_HOST}(?::\d+)?/.*"
    ends = [at for at in range(colon, login[1]) if uri[at] == "@"]
    end = next((at for at in ends if re.fullmatch(rest, uri[at + 1 :], re.DOTALL)), login[1])
    user, password = (
        quote(part, safe="%") for part in (uri[start.end() : colon], uri[colon + 1 : end])
    )
    return f"{uri[: start.end()]}{user}:{password}{uri[end:]}"


def _secrets(uri: str) -> Iterator[Extent]:
    """Where the secrets are in a whole URI. That of fsspec may be a chain of several."""
    for chained in _CHAINED.finditer(uri):
        yield from _secret_in_login(uri, chained.start() + 2)
    yield from _secret_in_login(uri, 0)
    for match in re.finditer(rf"{_SECRET_KEY}(.+?)(?=&[\w.-]+=|\Z)", uri, re.DOTALL):
        yield match.span(1)


def _secret_in_login(uri: str, position: int) -> Iterator[Extent]:
    if (start := _START.match(uri, position)) is None:
        return
    if (login := _login(uri, start)) is None:
        # YAML ends a value at " #", which may leave half a password and no "@".
        cut = re.compile(r"[^/:\[]+:(?![\d/:{\\])(.+)", re.DOTALL).match(uri, start.end())
        yield from [cut.span(1)] if cut and start["slashes"] == "//" else []
    elif login[0] is not None:
        yield login[0] + 1, login[1]
    elif start["slashes"] == "//" and start["scheme"].lower() not in _CONTAINER_SCHEMES:
        yield start.end(), login[1]  # a user name that stands alone may be a token


def _login(uri: str, start: re.Match[str]) -> tuple[int | None, int] | None:
    """Where the colon before the password is, if there is one, and the `@` before the host."""
    rest, is_database = uri[start.end() :], is_database_scheme(start["scheme"])
    user = re.match(r"(?!/)[^:?]*:" if is_database else r"(?!\[)[^:/]*:(?!:\w+://)", rest)
    has_port = re.match(rf"{_PLAIN_HOST}:(?:80|443|\d{{4,5}})/", rest)
    if user and "@" in rest[user.end() :] and (is_database or not has_port):
        return start.end() + user.end() - 1, uri.rindex("@")
    lone = re.match(r"[^/]*@", rest)
    return lone and (None, start.end() + lone.end() - 1)


def _secrets_in_text(text: str, found: re.Match[str]) -> Iterator[Extent]:
    """A URI in a sentence ends at a space, unless that leaves its password without an `@`."""
    uri = found[0]
    scheme, _, rest = uri.partition("://")
    port = r"\d{4,5}" if is_database_scheme(scheme) else r"\d+"
    if re.match(r"[^/:@]*:\d+/", rest) and not is_database_scheme(scheme):
        uri = uri[: uri.index("/", len(scheme) + 3)]  # a port, and the path may hold an "@"
    elif re.fullmatch(rf"[^/:\[]*:(?!{port}(?:[^\w@]|$)|/)[^@]*", rest):
        more = re.compile(r"[^@\n]{0,200}@\S*").match(text, found.end())
        uri += more[0] if more else ""
    for position in (0, *(chained.start() + 2 for chained in _CHAINED.finditer(uri))):
        for start, end in _secret_in_login(uri, position) if "@" in uri else ():
            yield found.start() + start, found.start() + end


def _hidden(text: str, extents: Iterable[Extent]) -> str:
    kept, done = list[str](), 0
    for start, end in sorted(extents):
        if start > done or not kept:
            kept += [text[done:start], HIDDEN]
        done = max(done, end)
    return "".join(kept) + text[done:]
