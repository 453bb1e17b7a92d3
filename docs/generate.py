"""Write the reference pages and the policy's JSON Schema: `python -m docs.generate`."""

import inspect
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import griffe
from typer.main import get_command

import opmetrics
from opmetrics import flows, tasks
from opmetrics.cli.app import app
from opmetrics.decision.stream import OnlineDecider
from opmetrics.policy import Policy
from opmetrics.results.catalog import METRICS
from opmetrics.verdict.safeguards.codes import SAFEGUARDS

FOLDER = Path(__file__).parent / "reference"
SCHEMA_FILE = FOLDER.parents[1] / "opmetrics" / "policy" / "policy.schema.json"
_GENERATED = re.compile(r"(?<=<!-- written by docs/generate.py -->\n).*(?=<!-- end -->)", re.S)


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
    definitions = schema["$defs"]
    shown = {"StoredTable", "SplitLocations", "ActionCosts"}  # on other pages

    def sections(key: dict[str, Any]) -> list[str]:
        return [form["$ref"].rpartition("/")[2] for form in _forms(key) if "$ref" in form]

    def row(name: str, key: dict[str, Any], required: bool) -> list[str]:
        described = [key, *(definitions[section] for section in sections(key))]
        meaning = " ".join(d["description"] for d in described[:1] if "description" in d)
        meaning = meaning or " Or: ".join(d["description"] for d in described[1:])
        if choices := [f"`{choice}`" for form in _forms(key) for choice in form.get("enum", [])]:
            is_list = any(form.get("type") == "array" for form in _forms(key))
            meaning += f" {'Any' if is_list else 'One'} of {', '.join(choices)}."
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
    def section(name: str, command: Any) -> str:
        arguments = [p.metavar for p in command.params if p.param_type_name == "argument"]
        rows = ([f"`{_usage(each)}`", _explained(each)] for each in command.params)
        usage = " ".join(["opmetrics", name, *arguments])
        return f"## `{name}`\n\n`{usage}`\n\n{command.help}\n\n{_table(['Takes', 'Meaning'], rows)}"

    group: Any = get_command(app)
    return "\n".join(section(*pair) for pair in group.commands.items())


def _usage(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return str(parameter.metavar)
    return " ".join(filter(None, [parameter.opts[0], parameter.metavar]))


def _explained(parameter: Any) -> str:
    if parameter.required:
        return f"{parameter.help}{' Required.' * (parameter.param_type_name == 'option')}"
    has_default = parameter.default is not None and parameter.default is not False
    return f"{parameter.help}{f' Default: `{parameter.default}`.' * has_default}"


def safeguards() -> str:
    def section(code: str, safeguard: Any) -> str:
        cause, _, fix = safeguard.cause_and_fix.partition(". ")
        stops = "Always" if safeguard.holds == "always" else "With `strict`"
        return (
            f"## `{code}`\n\n- **What it saw.** {safeguard.found_when}.\n"
            f"- **What that suggests.** {cause}.\n- **Fix.** {fix}\n"
            f"- **Stops a change.** {stops}.\n"
        )

    return "\n".join(section(*pair) for pair in SAFEGUARDS.items())


_MEMBERS = {
    "Costs": "probability_cut total",
    "Counts": "precision recall fpr f1 accuracy",
    "Curve": "auroc average_precision counts cheapest_threshold budget_threshold",
    "Decision": "decide probability rank escalate stream to_json",
    "Policy": "load model_validate to_dict",
    "Result": "to_dict to_json from_json",
}
"""The public methods and properties of each class. Its docstring has its other attributes."""
_TITLES = {"parameters": "Argument", "attributes": "Attribute", "raises": "Raises"}


def api() -> str:
    def entries(module: Any) -> Iterator[str]:
        yield f"## `{module.__name__}`\n"
        if module is not opmetrics:
            yield inspect.cleandoc(module.__doc__).partition("\n\nThe examples")[0] + "\n"
        prefix = f"{module.__name__}.".removeprefix("opmetrics.")
        for name in sorted(module.__all__, key=str.swapcase):
            found = getattr(module, name)
            yield _described("###", prefix + name, getattr(found, "fn", found))
            for member in _MEMBERS.get(name, "").split():
                yield _described("####", f"{name}.{member}", getattr(found, member))
            if name == "Decision":
                for member in ("update", "forget"):
                    yield _described("####", f"stream.{member}", getattr(OnlineDecider, member))

    return "\n".join(entry for module in (opmetrics, flows, tasks) for entry in entries(module))


def _described(level: str, name: str, found: Any) -> str:
    """A heading, the call without its types, and the docstring without its example."""
    parts = [f"{level} `{name}`\n"]
    text = (inspect.getdoc(found) or "").partition("\n\nExample")[0]
    if callable(found) and ("Args:" in text or not inspect.isclass(found)):
        bare = [
            each.replace(annotation=each.empty)
            for each in inspect.signature(found).parameters.values()
            if each.name != "self"
        ]
        parts.append(f"`{name}{inspect.Signature(bare)}`\n")
    for section in griffe.Docstring(text).parse(
        "google", warnings=False, returns_multiple_items=False, returns_named_value=False
    ):
        if section.kind == "text":
            parts.append(f"{section.value}\n")
        elif section.kind == "returns":
            [returned] = section.value  # griffe takes all before a colon for the type
            words = ": ".join(filter(None, [returned.annotation, returned.description]))
            parts.append(f"**Returns.** {words}\n")
        else:
            rows = (
                [f"`{getattr(each, 'name', each.annotation)}`", each.description]
                for each in section.value
            )
            parts.append(_table([_TITLES[section.kind], "Meaning"], rows))
    return re.sub(r"docs/([\w/-]+\.md)", r"[\g<0>](../\1)", "\n".join(parts))


def json_schema() -> str:
    """The policy's JSON Schema, for editors."""
    schema = Policy.model_json_schema()
    schema["title"] = "opmetrics policy"
    schema["description"] = schema["description"].partition("\n")[0]
    costs = schema["properties"]["costs"]
    costs["anyOf"] = costs.pop("oneOf")  # the costs of alarms also fit the form for actions
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | schema, indent=2) + "\n"


_WRITERS = (policy, metrics, commands, safeguards, api)


def pages() -> dict[Path, str]:
    """The content that each generated file should have."""
    writers = {FOLDER / f"{each.__name__}.md": each for each in _WRITERS}
    filled = {page: _filled(page, write()) for page, write in writers.items()}
    return filled | {SCHEMA_FILE: json_schema()}


def _filled(page: Path, tables: str) -> str:
    before, after = _GENERATED.split(page.read_text("utf-8"))
    return f"{before}\n{tables}\n{after}"


if __name__ == "__main__":
    for page, content in pages().items():
        page.write_text(content, "utf-8")
