import json
import subprocess
import sys

import pytest
import yaml

from tests.support.data import COSTS, simulated
from tests.support.projects import BIN, opmetrics

HEAVY = {"prefect", "mlflow", "great_expectations", "matplotlib"}


def imported_by(*arguments):
    trace = subprocess.run(
        [sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True
    )
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in trace.stderr.splitlines()}


@pytest.mark.parametrize("arguments", [["-c", "import opmetrics"], ["-m", "opmetrics", "--help"]])
def test_starting_up_loads_no_heavy_library(arguments):
    loaded = imported_by(*arguments)
    assert "opmetrics" in loaded
    assert not loaded & (HEAVY | {"pandas", "numpy"})


def test_a_decision_file_needs_no_heavy_library(tmp_path):
    path = tmp_path / "decision.json"
    path.write_text('{"format": 1, "rule": "fixed", "threshold": 0.5}')
    code = f"import opmetrics; assert opmetrics.load_decision({str(path)!r}).decide([0.5])[0]"
    assert not imported_by("-c", code) & HEAVY


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "policy.yaml").write_text(yaml.safe_dump({"costs": COSTS}))
    for name, separation in (("weak", 1), ("strong", 2)):
        simulated(separation).to_csv(tmp_path / f"{name}.csv", index=False)
    return tmp_path


@pytest.mark.server
def test_the_report_is_written_though_nobody_reads_the_output(folder):
    command = [BIN / "opmetrics", "evaluate", "policy.yaml", "weak.csv", "--report", "f.html"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=folder, **pipes) as running:
        running.stdout.close()
        assert b"Traceback" not in running.stderr.read()
    assert (folder / "f.html").read_text("utf-8").rstrip().endswith("</html>")


def test_evaluate_prints_json_alone_and_exits_with_the_verdict(folder):
    done = opmetrics(
        "evaluate", "policy.yaml", "weak.csv", "--champion", "strong.csv", "--json", cwd=folder
    )
    assert (done.returncode, json.loads(done.stdout)["verdict"], done.stderr) == (3, "block", "")
    assert {path.name for path in folder.iterdir()} == {"policy.yaml", "weak.csv", "strong.csv"}


def test_bad_input_exits_2_without_a_traceback(folder):
    done = opmetrics("evaluate", "policy.yaml", "absent.csv", cwd=folder)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("Error: absent.csv: no such file")


@pytest.mark.server
def test_the_report_is_written_for_a_refusal_too(folder):
    arguments = ["weak.csv", "--champion", "strong.csv", "--json", "--report", "r.html"]
    done = opmetrics("evaluate", "policy.yaml", *arguments, cwd=folder)
    assert (done.returncode, done.stderr) == (3, "")
    assert json.loads(done.stdout)["reason"] in (folder / "r.html").read_text("utf-8")


@pytest.mark.parametrize("path", ["absent/report.html", ".", "v1.parquet"])
def test_a_bad_report_path_is_refused_before_anything_is_promoted(project, path):
    project.write(1, 2)
    done = project.command("gate", "--version", 1, "--report", path)
    assert (done.returncode, project.champion) == (2, None)
    assert done.stderr.startswith(f"Error: --report {path}: ")


def test_the_gate_on_scania(project, scania):
    project.set(costs={"false_positive": 10, "false_negative": 500})
    outcomes = []
    for version, model in enumerate(["champion", "champion_balanced", "challenger"], start=1):
        project.write(version, scania[["id", "split", "label"]].assign(score=scania[model]))
        done = project.command("gate", "--version", version, "--json")
        result = json.loads(done.stdout)
        cost = result["challenger"]["metrics"]["cost_total"]
        outcomes.append((done.returncode, result["verdict"], cost, done.stderr, project.champion))
    assert outcomes == [
        (0, "promote", 8330, "", 1),
        (3, "block", 78070, "", 1),
        (4, "inconclusive", 7730, "", 1),
    ]
