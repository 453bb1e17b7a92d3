"""The shape of the package, where the import contracts cannot state it."""

import ast
import graphlib
import re
import subprocess
import sys
import tomllib

import grimp
from packaging.requirements import Requirement
from packaging.version import Version

from opmetrics.kinds.lookup import KINDS
from tests.support.data import ROOT

PACKAGE = ROOT / "opmetrics"
SOURCES = {path: ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py")}


def test_no_modules_import_each_other_even_for_types():
    graph = grimp.build_graph("opmetrics", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(SOURCES)


def test_only_the_stored_decision_names_a_kind_outside_kinds_and_policy():
    branching = {
        path.relative_to(PACKAGE).as_posix()
        for path, tree in SOURCES.items()
        if path.relative_to(PACKAGE).parts[0] not in ("kinds", "policy")
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare)
        and any(isinstance(part, ast.Constant) and part.value in KINDS for part in ast.walk(node))
    }
    assert branching == {
        "decision/decision.py",
        "decision/rules.py",
        *(f"serving/{name}.py" for name in ("outputs", "decider")),
    }


def test_a_decision_file_decides_without_pandas_or_the_table_readers():
    script = f"""
import sys
import opmetrics

decision = opmetrics.load_decision({str(ROOT / "tests/fixtures/format-1/decision-events.json")!r})
rows = {{"score": [0.9, 0.9], "e": ["a", "a"], "t": ["2026-01-01 10:00", "1 Jan 2026 11:00"]}}
assert decision.decide(rows).tolist() == [False, True]
heavy = ("pandas", "pyarrow", "mlflow", "prefect", "opmetrics.tables", "opmetrics.policy")
print([name for name in heavy if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_each_floor_is_the_version_that_is_tested_as_the_lowest():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [each for extra in project["optional-dependencies"].values() for each in extra]
    pins = dict(re.findall(r"(?m)^([\w-]+)==(\S+)", (ROOT / ".ci/lowest.txt").read_text()))
    for needed in map(Requirement, [*project["dependencies"], *extras]):
        [floor] = [each.version for each in needed.specifier if each.operator == ">="]
        assert Version(pins[needed.name]).release[:2] == (*Version(floor).release, 0)[:2], needed
