"""Reads a policy file into plain data, with the line of each key.

Every scalar but `null` stays text until its key's type reads it. YAML's own guesses would turn
the label `no` into false, `007` into 7 and `1e-6` into text.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from opmetrics.decoding import decode
from opmetrics.errors import InputError
from opmetrics.uris import public_uri

MAX_BYTES = 1_000_000
MAX_DEPTH = 12
MAX_VALUES = 10_000
"""Values are counted after YAML's aliases are expanded."""
MAX_VALUE_CHARACTERS = 1_000
MAX_LOCATION_CHARACTERS = 100_000
"""Of a path, a URI or a query."""

_LOCATIONS = {
    *("predictions", "features", "labels", "expectations"),
    *("table", "training", "recent", "scratch"),
}

Keys = tuple[str | int, ...]


@dataclass(frozen=True)
class Document:
    name: str
    content: Any
    lines: dict[Keys, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._require_short(self.content, ())

    def _require_short(self, value: Any, keys: Keys) -> None:
        most = MAX_LOCATION_CHARACTERS if _LOCATIONS.intersection(keys) else MAX_VALUE_CHARACTERS
        if isinstance(value, str) and len(value) > most:
            path = "".join(f"{str(key)[:60]}." for key in keys).rstrip(".") or "a key"
            raise InputError(
                f"{self.place(keys)}: {path}: has {len(value):,} characters, and may have at most "
                f"{most:,}. Shorten it."
            )
        if isinstance(value, Mapping | list | tuple) and len(keys) < MAX_DEPTH:
            for key, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
                self._require_short(key, keys)
                self._require_short(inner, (*keys, key))

    def place(self, keys: Keys) -> str:
        """The file, and the line of the innermost of `keys` that is in it."""
        known = (keys[:depth] for depth in range(len(keys), 0, -1) if keys[:depth] in self.lines)
        return self.name if (found := next(known, None)) is None else self.at(self.lines[found])

    def at(self, line: int) -> str:
        return f"{self.name}, line {line}"


def read_document(path: Path) -> Document:
    """Parse a YAML file, refusing repeated keys and anything past the limits."""
    empty, text = Document(path.name, None), _as_typed(_read_text(path))
    try:
        _check_depth(text, empty)
        root = yaml.compose(text, Loader=yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        fix = 'Check the indentation, and quote a value that starts with { or holds ": ".'
        if "\t" in "".join(text.splitlines()[line - 1 : line]):
            fix = "The line has a tab. Indent with spaces only."
        elif "escape" in str(error.problem):
            fix = "Put a Windows path in single quotes."
        raise InputError(f"{empty.at(line)}: not valid YAML ({error.problem}). {fix}") from None
    except yaml.YAMLError:
        raise InputError(f"{path.name}: is not text. Save the policy as YAML in UTF-8.") from None
    if root is None:
        raise InputError(f"{path.name}: is empty. A policy needs at least its costs.")
    return Document(path.name, _plain(root, (), empty), empty.lines)


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        place = public_uri(str(path))
        raise InputError(f"{place}: cannot read the policy ({error.strerror}).") from None
    if len(raw) > MAX_BYTES:
        raise InputError(f"{path.name}: a policy has at most {MAX_BYTES:,} bytes. Is this a table?")
    return str(decode(raw, "cp1252", "latin_1"))  # Latin-1 fits any bytes, such as a comment's


def _as_typed(text: str) -> str:
    """Undo what web pages, word processors and editors do to YAML. Every line stays in place."""
    text = re.sub(r"\r\n?", "\n", text).replace("\u00a0", " ").replace("\u200b", "")
    text = re.sub(r"(?m)^```\w*$", "", text)
    text = re.sub(r"([:,\[-] *)[\u201c\u201e]([^'\n\u201c-\u201e]*)[\u201c\u201d]", r"\1'\2'", text)
    text = re.sub(r"([:,\[-] *)\u2018([^'\n\u2018\u2019]*)\u2019", r"\1'\2'", text)
    text = re.sub(r"(?m)(?<=:)\t+|(?<!\t)\t+(?=#|$)", " ", text)
    if not re.search(r"(?m)^\t* +[^\s#]", text):  # mixed with spaces, a tab's width is unknown
        text = re.sub(r"(?m)^\t+", lambda tabs: "  " * len(tabs[0]), text)
    return text


def _check_depth(text: str, document: Document) -> None:
    """Refuse deep nesting before the recursive composer meets it."""
    depth = 0
    for count, event in enumerate(yaml.parse(text, Loader=yaml.SafeLoader)):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH or count > 4 * MAX_VALUES:
            raise _too_large(document)


def _too_large(document: Document) -> InputError:
    return InputError(
        f"{document.name}: a policy has at most {MAX_VALUES:,} values, nested {MAX_DEPTH} deep."
    )


def _key(typed: str, above: Keys) -> str:
    """One of our keys may be typed in any case. The name of a class or an action stays as it is."""
    ours = re.sub(r"[ -]", "_", typed.lower())
    is_cost = above == ("costs",) and re.fullmatch(r"(false|true)_\w+|under|over", ours)
    is_name = above[:1] in (("costs",), ("capacity",), ("base_rate",)) or above[-1:] == ("scores",)
    return typed if is_name and not is_cost else ours


def _plain(node: yaml.Node, keys: Keys, document: Document) -> Any:
    if len(keys) > MAX_DEPTH or len(document.lines) > MAX_VALUES:
        raise _too_large(document)
    if isinstance(node, yaml.ScalarNode):
        return None if node.tag.endswith(":null") else node.value
    if isinstance(node, yaml.SequenceNode):
        for index, item in enumerate(node.value):
            document.lines[*keys, index] = item.start_mark.line + 1
        return [_plain(item, (*keys, index), document) for index, item in enumerate(node.value)]
    assert isinstance(node, yaml.MappingNode)
    mapping: dict[str, Any] = {}
    previous = None
    for key_node, value_node in node.value:
        line = key_node.start_mark.line + 1
        if not isinstance(key_node, yaml.ScalarNode):
            raise InputError(f"{document.at(line)}: a key must be a plain word.")
        is_cut = isinstance(previous, str) and re.search(r"://[^/@]*(@[^/]*)?:[^@]*$", previous)
        if node.flow_style and is_cut and ("@" in key_node.value or not value_node.value):
            # Quoting this "key" would show the rest of a password.
            raise InputError(f"{document.at(line)}: a URI holds a comma. Put quotes around it.")
        previous = value_node.value
        if (key := _key(key_node.value.strip(), keys)) in mapping:
            raise InputError(
                f'{document.at(line)}: "{key}" is repeated from line '
                f"{document.lines[*keys, key]}. Keep one of them."
            )
        if value_node.tag.endswith(":null") and value_node.value == "":
            # Read as null, a forgotten limit would switch its check off.
            hint = "Give it one, or remove the key."
            if key[:1].isdigit():
                hint = "Inside { }, put quotes around a number that holds a comma."
            raise InputError(f'{document.at(line)}: "{key}" has no value. {hint}')
        document.lines[*keys, key] = line
        mapping[key] = _plain(value_node, (*keys, key), document)
    return mapping
