"""Write the reference tables and the policy's JSON Schema: `python docs/reference.py`."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from typer.main import get_command

from opmetrics.cli.app import app
from opmetrics.policy import Policy
from opmetrics.results.catalog import METRICS
from opmetrics.verdict.safeguards.codes import SAFEGUARDS

FOLDER = Path(__file__).parent
SCHEMA_FILE = FOLDER.parent / "opmetrics" / "policy" / "policy.schema.json"
_GENERATED = re.compile(r"(?<=<!-- written by docs/reference.py -->\n).*(?=<!-- end -->)", re.S)


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = ([" ".join(cell.split()).replace("|", r"\|") for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def _forms(key: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Each form that a key's value may take in the JSON Schema."""
    yield key
    for form in key.get("anyOf", []) + key.get("oneOf", []):
        yield from _forms(form)


def policy() -> str:
    schema = Policy.model_json_schema()
    definitions, shown = (
        schema["$defs"],
        {"StoredTable", "SplitLocations", "ActionCosts"},
    )  # those are in tables.md and actions.md

    def sections(key: dict[str, Any]) -> list[str]:
        return [form["$ref"].rpartition("/")[2] for form in _forms(key) if "$ref" in form]

    def row(name: str, key: dict[str, Any], required: bool) -> list[str]:
        described = [key, *(definitions[section] for section in sections(key))]
        meaning = " ".join(d["description"] for d in described[:1] if "description" in d)
        meaning = meaning or " Or: ".join(d["description"] for d in described[1:])
        if choices := [f"`{choice}`" for form in _forms(key) for choice in form.get("enum", [])]:
            meaning += f" One of {', '.join(choices)}."
        default = key.get("default")
        text = default if isinstance(default, str) else json.dumps(default)
        has_default = default not in (None, []) and not isinstance(default, dict)
        return [f"`{name}`", "required" if required else f"`{text}`" * has_default, meaning]

    def tables(title: str, path: str, section: dict[str, Any]) -> Iterator[str]:
        keys, required = section["properties"], section.get("required", [])
        rows = (row(name, key, name in required) for name, key in keys.items())
        yield f"## {title}\n\n{_table(['Key', 'Default', 'Meaning'], rows)}"
        for name, key in keys.items():
            for inner in (inner for inner in sections(key) if inner not in shown):
                kind = " for regression" if inner == "BandCosts" else ""
                yield from tables(f"`{path}{name}`{kind}", f"{path}{name}.", definitions[inner])

    return "\n".join(tables("Top level", "", schema))


def metrics() -> str:
    return "\n".join(
        f"## {side.capitalize()}\n\n"
        + _table(
            ["Key", "Shown as", "Better", "Definition"],
            (
                [f"`{key}`", m.label, m.better.replace("neither", ""), m.definition]
                for key, m in METRICS.items()
                if m.side == side
            ),
        )
        for side in ("operation", "task")
    )


def commands() -> str:
    def row(name: str, command: Any) -> list[str]:
        arguments = [p.metavar for p in command.params if p.param_type_name == "argument"]
        options = [f"`{p.opts[0]}`" for p in command.params if p.param_type_name == "option"]
        return [f"`{' '.join([name, *arguments])}`", command.help, " ".join(options)]

    group: Any = get_command(app)
    return _table(["Command", "Does", "Options"], (row(*pair) for pair in group.commands.items()))


def safeguards() -> str:
    holds = {"always": "Always", "strict": "If strict"}
    rows = ([f"`{code}`", each.found_when, holds[each.holds]] for code, each in SAFEGUARDS.items())
    return _table(["Code", "Found when", "Holds"], rows)


def json_schema() -> str:
    """The policy's JSON Schema, for editors."""
    schema = Policy.model_json_schema()
    schema["title"] = "opmetrics policy"
    schema["description"] = schema["description"].partition("\n")[0]
    costs = schema["properties"]["costs"]
    costs["anyOf"] = costs.pop("oneOf")  # the costs of alarms also fit the form for actions
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | schema, indent=2) + "\n"


def pages() -> dict[Path, str]:
    """The content that each generated file should have."""
    tables = {"policy.md": policy(), "metrics.md": metrics(), "api.md": commands()}
    tables["gate.md"] = safeguards()
    filled = {FOLDER / name: _filled(FOLDER / name, text) for name, text in tables.items()}
    return filled | {SCHEMA_FILE: json_schema()}


def _filled(page: Path, tables: str) -> str:
    before, after = _GENERATED.split(page.read_text("utf-8"))
    return f"{before}\n{tables}\n{after}"


if __name__ == "__main__":
    for page, content in pages().items():
        page.write_text(content, "utf-8")
