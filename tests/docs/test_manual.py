import re
import shutil

import pytest

import opmetrics
from docs import generate, simulate
from opmetrics.verdict.safeguards.codes import MANUAL_PAGE, SAFEGUARDS
from tests.support import manual
from tests.support.data import ROOT

SEQUELS = {sequel for page in manual.PAGES for sequel in manual.following(page)}
RUNNABLE = [page for page in manual.PAGES if manual.blocks(page) and page not in SEQUELS]


def pages(*, servers):
    chosen = [page for page in RUNNABLE if manual.needs_servers(page) == servers]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    simulate.write(folder := tmp_path_factory.mktemp("tables"))
    return folder


@pytest.fixture
def folder(tables, tmp_path, monkeypatch):
    shutil.copytree(tables, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    return tmp_path


@pages(servers=False)
def test_the_examples_run(page, folder):
    manual.run(page)


@pages(servers=True)
def test_the_examples_run_with_mlflow_and_prefect(page, folder, prefect_api):
    manual.run(page)


@pytest.mark.parametrize(
    "block",
    [
        "console\n$ opmetrics --version\nopmetrics 0.0.0",
        "console\n$ opmetrics --version  # exits 3",
        "sh\nls",
        "yaml\ngate: {margn: 1%}",
        "python\nassert False",
    ],
)
def test_a_wrong_example_fails_unless_it_is_marked(block, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"<!-- not run: it is wrong -->\n```{block}\n```\n")
    assert manual.blocks(page) == []
    page.write_text(f"```{block}\n```\n")
    with pytest.raises((AssertionError, opmetrics.InputError)):
        manual.run(page)


@pytest.mark.locked
def test_the_reference_tables_are_current():
    for page, content in generate.pages().items():
        assert page.read_text("utf-8") == content, "run python -m docs.generate"


def test_every_key_of_a_result_is_documented():
    assert set(opmetrics.Result.model_fields) <= set(re.findall(r"\w+", opmetrics.Result.__doc__))


def test_the_page_that_a_finding_names_has_a_heading_for_each_code():
    headings = re.findall(r"^## `(\w+)`$", (ROOT / MANUAL_PAGE).read_text("utf-8"), re.M)
    assert headings == list(SAFEGUARDS)


def test_links_lead_somewhere_and_the_index_lists_every_page():
    linked = {
        page: {
            (page.parent / target).resolve()
            for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8"))
        }
        for page in manual.PAGES
    }
    assert [path for paths in linked.values() for path in paths if not path.exists()] == []
    assert set(manual.PAGES[1:]) <= linked[ROOT / "README.md"] | linked[ROOT / "docs/index.md"]
