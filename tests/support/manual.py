"""Running a page of the manual from top to bottom, in a folder of simulated tables.

- `python`: run, in one namespace for the page.
- `console`: each `$ opmetrics ...` is run. It must exit 0, or as its `# exits 3` says, and print
  the lines below it in that order. A line `...` is passed over.
- `yaml`: a policy, or some keys of one, which must be valid. If its first line is a comment that
  is a file's name, it is written there.
- `text`, `json` or no language: only shown.

Any other block fails the test, unless the line above it is `<!-- not run -->`, which may give a
reason after a colon. A page with `<!-- after tutorial.md -->` is run where that page has ended.
"""

import re
import shlex
from pathlib import Path

import yaml
from typer.testing import CliRunner

from opmetrics import Policy
from opmetrics.cli.app import app
from tests.support.data import COSTS, ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]

_BLOCK = re.compile(r"^(<!-- not run[^\n]* -->\n)?```(\w*)\n(.*?)^```$", re.M | re.S)


def blocks(page):
    """The language and text of each block that is to be run."""
    found = _BLOCK.findall(page.read_text("utf-8"))
    return [
        (form, text) for skip, form, text in found if not skip and form not in ("", "text", "json")
    ]


def needs_servers(page):
    words = (
        r"mlflow|models:/|flows|serving|opmetrics (gate|adopt|rethreshold|watch|history|rollback)"
    )
    return any(re.search(words, text) for form, text in blocks(page) if form != "yaml")


def following(page):
    """The pages that continue from this one."""
    return [each for each in PAGES if f"<!-- after {page.name} -->" in each.read_text("utf-8")]


def run(page):
    namespace = {"__name__": "__main__"}
    for form, text in blocks(page):
        if form == "python":
            exec(compile(text, str(page), "exec"), namespace)
        elif form == "yaml":
            _policy(text)
        else:
            assert form == "console" and text.startswith("$ "), f"cannot run {form}: {text}"
            for command in re.split(r"^\$ ", text.replace("\\\n", ""), flags=re.M)[1:]:
                _command(*command.splitlines())
    for sequel in following(page):
        run(sequel)


def _policy(text):
    if name := re.match(r"# (\S+\.yaml)\n", text):
        Path(name[1]).write_text(text, "utf-8")
        Policy.load(name[1])
    else:
        Policy.model_validate({"costs": COSTS} | yaml.safe_load(text))


def _command(line, *expected):
    program, *arguments = shlex.split(line, comments=True)
    assert program == "opmetrics", f"cannot run {line}"
    done = CliRunner().invoke(app, arguments, env={"COLUMNS": "80"}, catch_exceptions=False)
    status = re.search(r"# exits (\d)", line)
    assert done.exit_code == (int(status[1]) if status else 0), f"{line}\n{done.output}"
    printed = (" ".join(each.split()) for each in done.output.splitlines())
    for each in (" ".join(each.split()) for each in expected if each.strip() not in ("", "...")):
        assert each in printed, f"{line} did not print: {each}\n{done.output}"
