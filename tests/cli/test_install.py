"""The package as a user gets it: from a wheel or a git URL, away from this checkout."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support.data import ROOT
from tests.support.servers import missing

pytestmark = pytest.mark.server


def call(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def uv():
    return os.getenv("UV") or shutil.which("uv") or missing("uv")


def test_the_wheel_and_a_git_install_are_the_same_one_package_and_run_the_demo(uv, tmp_path):
    clone = tmp_path / "clone"
    shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for arguments in (["init"], ["add", "."], [*author, "commit", "-m", "Snapshot"]):
        call("git", *arguments, cwd=clone)
    call(uv, "build", "--wheel", "--out-dir", tmp_path, cwd=clone)
    [wheel] = tmp_path.glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.partition("/")[0].partition("-")[0] for name in names} == {"opmetrics"}
    assert "opmetrics/py.typed" in names

    # The locked versions, without the extras or the development tools.
    call(
        uv,
        "export",
        "--frozen",
        "--no-dev",
        "--no-emit-project",
        "--no-hashes",
        "-o",
        tmp_path / "locked.txt",
        cwd=ROOT,
    )
    call(uv, "venv", "--python", sys.executable, "venv", cwd=tmp_path)
    url = f"opmetrics @ git+{clone.as_uri()}"
    call(uv, "pip", "install", "--python", "venv", "-c", "locked.txt", url, cwd=tmp_path)
    [installed] = (tmp_path / "venv").glob("lib/*/site-packages")
    for name in (name for name in names if name.startswith("opmetrics/")):
        assert (installed / name).read_bytes() == zipfile.ZipFile(wheel).read(name)
    assert not {"flows", "tasks", "tests"} & {path.name for path in installed.iterdir()}

    shutil.rmtree(clone)
    demo = call(tmp_path / "venv/bin/opmetrics", "demo", cwd=tmp_path)
    verdicts = [line for line in demo.stdout.splitlines() if ": inspection v" in line]
    assert verdicts == [
        "PROMOTE: inspection v1",
        "BLOCK: inspection v2",
        "PROMOTE: inspection v3",
        "RE-THRESHOLDED: inspection v3",
    ]
    assert "simulated" in demo.stdout and "A gate on F1" in demo.stdout
    assert "OVERRUN: inspection@champion" in demo.stdout
    assert "expected in 2025-06." in (tmp_path / "opmetrics-demo/reports/timeline.html").read_text()
    assert demo.stdout.endswith(
        f"--backend-store-uri sqlite:///{tmp_path}/opmetrics-demo/mlflow.db\n"
    )
    report = tmp_path / "opmetrics-demo/reports/v2.html"
    assert str(report) in demo.stdout and "BLOCK: inspection v2" in report.read_text("utf-8")
    assert demo.stderr == ""
