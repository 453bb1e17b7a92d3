"""A gate's runs, as MLflow's own pages show them."""

import pytest
from playwright.sync_api import expect

from tests.support.results import PRICED


def test_compare_and_read_the_report_in_mlflow(served_project, browser):
    project = served_project
    project.set(**PRICED)
    project.promote(1, 2)
    result = project.promote(2, 3)
    costs = [m.metrics["cost_per_week"] for m in (result.challenger, result.champion)]
    page = browser.new_page(viewport={"width": 1920, "height": 1200})
    page.set_default_timeout(60_000)

    page.goto(result.run.compare_url)
    grid = page.get_by_role("rowgroup").filter(has_text="1_cost_per_week")
    names = grid.inner_text().split()
    values = grid.locator("xpath=following::*[@role='rowgroup'][1]").inner_text().split()
    assert names[:3] == ["1_cost_per_week", "2_cost_per_row", "3_false_alarms_per_event"]
    assert list(map(float, values[:2])) == pytest.approx(costs, abs=0.1)
    page.get_by_text("chart.png").click()
    expect(page.get_by_role("img", name="chart.png")).to_have_count(2, timeout=60_000)

    page.goto(result.run.url)
    report = page.frame_locator("iframe")
    assert report.locator("h1").inner_text() == f"PROMOTE: {project.model} v2"
    assert "@champion now points to v2." in report.locator("#verdict").inner_text()
    assert report.get_by_role("img", name="Cost against threshold").bounding_box()["height"] > 200


def test_each_run_names_its_table_and_its_logged_model(served_project):
    project = served_project
    project.promote(1, 2)
    project.write(2, 1)
    result, keys = project.gate(2), []
    for run_id, role, version in (
        (result.run.id, "challenger", 2),
        (result.run.champion_id, "champion", 1),
    ):
        run = project.client.get_run(run_id)
        [dataset], [model] = run.inputs.dataset_inputs, run.inputs.model_inputs
        assert dataset.dataset.name == f"v{version}.parquet"
        assert result.data.tables[role].sha256.startswith(dataset.dataset.digest)
        source = project.client.get_model_version(project.model, str(version)).source
        assert source == f"models:/{model.model_id}"
        assert run.data.metrics["1_cost_per_row"] == run.data.metrics["cost_per_row"]
        assert f"({result.run.url})" in run.data.tags["mlflow.note.content"]
        keys.append(set(run.data.metrics))
    assert keys[0] == keys[1]
    tags = project.client.get_model_version(project.model, "2").tags
    assert (tags["opmetrics.verdict"], tags["opmetrics.report"]) == ("block", result.run.url)
