"""Putting a version and a batch into a query. A value is bound wherever SQL allows that."""

import re
from dataclasses import dataclass, field

from opmetrics.errors import InputError

_PLACEHOLDER = r"\{(version|batch)\}"
_TOKEN = re.compile(
    r"(?P<comment>--[^\n]*|/\*.*?\*/)"
    r"|(?:\b(?P<type>(?i:date|timestamptz|timestamp))\s+)?'(?P<text>(?:[^']|'')*+)'"
    r"|(?P<quoted>\"[^\"]*\"|`[^`]*`)"
    r"|(?<![:\w\\]):(?P<key>version|batch)\b"
    rf"|(?<![\w.])(?P<word>(?:[\w.]*{_PLACEHOLDER})+[\w.]*)",
    re.DOTALL,
)


@dataclass
class BoundQuery:
    """A policy's query as SQLAlchemy's `text` takes it.

    >>> query = BoundQuery({"version": 7, "batch": "w9"}, "db")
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
