"""A gate's runs, as MLflow's own pages show them."""

import re

import pytest
from playwright.sync_api import expect

from opmetrics.report.opening import opening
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

    assert result.run.url.endswith("&workspace=default")  # which a server with workspaces needs
    page.goto(result.run.url)
    report = page.frame_locator("iframe")
    assert report.locator("h1").inner_text() == f"PROMOTE: {project.model} v2"
    assert "v2 ships in place of v1 as @champion." in report.locator("#verdict").inner_text()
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
        assert f"(#{result.run.url.partition('#')[2]})" in run.data.tags["mlflow.note.content"]
        keys.append(set(run.data.metrics))
    assert keys[0] == keys[1]
    tags = project.client.get_model_version(project.model, "2").tags
    assert (tags["opmetrics.verdict"], tags["opmetrics.report"]) == ("block", result.run.url)


def test_one_click_leads_from_the_model_or_a_version_to_its_report(served_project, browser):
    project = served_project
    project.promote(1, 2)
    project.write(2, 1)
    server = project.gate(2).run.url.partition("#")[0]
    page = browser.new_page(viewport={"width": 1920, "height": 1200})
    page.set_default_timeout(60_000)
    for path, state, version, verdict in (
        ("", "Live as of", 1, "PROMOTE"),
        ("/versions/2", "Blocked", 2, "BLOCK"),
    ):
        page.goto(f"{server}#/models/{project.model}{path}")
        expect(page.locator("strong", has_text=state)).to_be_visible(timeout=60_000)
        with page.context.expect_page() as opened:
            page.get_by_role("link", name=re.compile("Open the (live )?report")).click()
        heading = opened.value.frame_locator("iframe").locator("h1")
        expect(heading).to_have_text(f"{verdict}: {project.model} v{version}", timeout=60_000)


def test_descriptions_and_runs_follow_each_change(project):
    def described(version):
        found = project.client.get_model_version(project.model, str(version))
        return found.description.replace("\\@", "@")

    def page_of(run_id):
        run = project.client.get_run(run_id)
        return run.info.run_name, run.data.tags["mlflow.note.content"], run.data.metrics

    first = project.promote(1, 2)
    assert f"v1 is @champion, with a threshold of {project.live[1]:.4g}" in described(1)
    project.client.update_model_version(project.model, "1", f"Mine. {described(1)} Also mine.")

    project.price_miss(20)
    moved = project.rethreshold()
    assert f"a threshold of {project.live[1]:.4g}" in described(1) and moved.run.id in described(1)
    assert first.reason in described(1)  # why it shipped
    assert moved.run.id in project.client.get_registered_model(project.model).description
    assert page_of(moved.run.champion_id)[0] == "v1 previous threshold"

    project.write(2, 1)
    assert "v2 would not ship; v1 would stay" in opening(project.gate(2, dry_run=True)).outcome
    blocked = project.gate(2)
    assert described(2).startswith(f"**Blocked, {blocked.terms.date}**")
    assert "v2 does not ship; v1 stays @champion." in described(2)
    assert page_of(blocked.run.champion_id)[1].startswith("This run measures v1, which was the")
    assert project.client.get_run(blocked.run.id).data.tags["opmetrics.unit"] == "cost per row"

    forced = project.gate(2, override="The old sensor is gone")
    name, note, _ = page_of(forced.run.id)
    assert name == "v2 overridden (was blocked)"
    assert "overrode the verdict, block: The old sensor is gone." in note
    assert "Live as of" in described(2) and "The old sensor is gone" in described(2)
    assert "no longer @champion" in described(1)

    name, note, metrics = page_of(project.rollback().id)
    assert name == "v2 rolled back to v1" and "in place of v2" in note
    assert metrics["cost_per_row"] == moved.challenger.metrics["cost_per_row"]
    assert "no longer @champion" in described(2) and "Live as of" not in described(2)
    assert "Live as of" in described(1) and moved.run.id in described(1)
    assert described(1).startswith("Mine. ") and described(1).endswith(" Also mine.")
    assert project.artifact(first.run.id, "contract.json")["expectations"]
