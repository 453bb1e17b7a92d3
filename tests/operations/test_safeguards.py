"""Mistakes that only the records can show, and changes that nobody is there to confirm."""

import re
import shlex
import sqlite3

import numpy as np
import pytest
from prefect.variables import Variable

from opmetrics import InputError, adopt, watch
from opmetrics.registry.known_tables import RECORDS_READ
from tests.support.data import fleet, simulated
from tests.support.projects import opmetrics, purge

STRICT = {"strict": True}


def held(result):
    return {finding.code for finding in result.findings if finding.holds}


def add_version(project):
    project.client.copy_model_version(f"models:/{project.model}/1", project.model)


def test_swapped_files_are_held_and_an_override_is_on_the_record(project):
    project.promote(1, 2.5)
    project.write(2, simulated(2.5).sample(frac=0.9, random_state=0).round({"score": 6}))
    project.write(1, simulated(1.5, noise_seed=1).sample(frac=0.9, random_state=0))
    result = project.gate(2)
    assert (result.verdict, held(result), project.champion) == ("inconclusive", {"wrong_table"}, 1)
    run = project.client.get_run(result.run.id)
    assert (run.info.run_name, run.data.tags["opmetrics.findings"]) == ("v2 stopped", "wrong_table")
    assert "on record for v1" in run.data.tags["mlflow.note.content"]
    assert project.gate(2, override="I swapped the models too").action == "overridden"
    assert {finding.code for finding in project.history()[-1].findings} == {"wrong_table"}


def test_a_champion_whose_scores_became_classes_is_held_without_strict(project):
    project.promote(1, 2.5)
    fresh = simulated(2.5, rows=5000, rate=0.2).assign(id=lambda rows: rows.id + 10_000)
    project.write(1, fresh.assign(score=1.0 * (fresh.score > 0.5)))
    project.write(2, fresh.assign(score=simulated(2.3, rows=5000, rate=0.2).score))
    assert (held(project.gate(2)), project.champion) == ({"class_scores"}, 1)


def test_a_shared_table_is_known_however_long_ago_and_whatever_the_policy_reads_of_it(project):
    project.set(predictions="v0.parquet", columns={"champion_score": "live"})
    project.write(0, 2)
    project.gate(1)
    project.write(0, simulated(3).assign(live=simulated(2).score, site=lambda rows: rows.id % 3))
    assert project.gate(2).action == "promoted"
    project.adopt(*(0.1 + step / 100 for step in range(RECORDS_READ + 1)))
    with pytest.raises(InputError, match="still those on which v2 was promoted"):
        project.gate(3)
    project.set(gate={"slices": ["site"]})
    with pytest.raises(InputError, match="still those on which v2 was promoted"):
        project.gate(3)
    project.price_miss(19)
    assert project.rethreshold().action == "rethresholded"


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_model_in_the_production_stage_is_not_replaced_as_if_there_were_none(project):
    project.client.create_registered_model(project.model)
    for version in (1, 2):
        project.client.create_model_version(project.model, str(project.folder))
        project.write(version, 3 - version)
    project.client.transition_model_version_stage(project.model, "1", "Production")
    with pytest.raises(InputError, match=r"v1 is in the Production stage.*adopt.*--first"):
        project.gate(2)
    assert project.gate(2, first=True, dry_run=True).verdict == "promote"

    project.client.transition_model_version_stage(project.model, "2", "Production")
    with pytest.raises(InputError, match=r"has v2, v1 in the Production stage.*--version"):
        project.adopt(0.1)
    project.client.transition_model_version_stage(project.model, "2", "Staging")
    project.adopt(0.1)
    assert (project.gate(2).verdict, project.live) == ("block", (1, 0.1))
    project.client.delete_registered_model_alias(project.model, "champion")
    with pytest.raises(InputError, match=r"removed by hand.*--version"):
        project.adopt(0.1)  # the stage no longer says what is live


@pytest.fixture
def weekly(project):
    """A project with a table for each version and week, and a function that writes a week."""
    project.set(predictions="v{version}-{batch}.parquet")

    def write(week, separation, noise_seed=0):
        for version, rows in (
            (1, simulated(2)),
            (2, simulated(separation, noise_seed=noise_seed)),
        ):
            rows.assign(id=rows.id + 10_000 * week).to_parquet(f"v{version}-week{week}.parquet")

    write(8, 1)
    project.gate(1)
    add_version(project)
    return write


def test_for_the_schedule_a_block_is_final(project, weekly, sqlite_mlflow):
    weekly(9, 1)
    weekly(10, 1)
    result = project.gate(None)
    assert (result.verdict, result.data.batch) == ("block", "week10")
    weekly(11, 3)
    assert project.gate(None) is None
    purge(sqlite_mlflow, result.run.id)
    project.rename(project.model[::-1])
    assert project.gate(None) is None
    named = project.gate(2)
    assert named.action == "promoted"
    assert any("was refused 1 time before" in warning for warning in named.warnings)


def test_a_new_model_does_not_inherit_the_block_of_its_namesake(project, weekly):
    weekly(9, 1)
    assert project.gate(None).verdict == "block"
    project.client.delete_registered_model(project.model)
    project.gate(1, first=True)
    add_version(project)
    assert project.gate(None).verdict == "block"


def test_a_block_outlasts_a_measured_base_rate(project, weekly):
    weekly(9, 1)
    assert project.gate(None).verdict == "block"
    rows = simulated(2, noise_seed=5)
    rows[(rows.label == 1) | (rows.id % 2 == 0)].to_parquet("recent.parquet")
    project.set(watch={"recent": "recent.parquet"}, calibration="auto")
    assert project.gate(None).verdict == "block"  # the policy was edited
    assert watch(project.path).result.action == "rethresholded"
    assert project.gate(None) is None


def test_the_schedule_looks_again_only_at_new_rows_and_demands_more(project, weekly):
    weekly(9, 2, noise_seed=2)
    assert project.gate(None, dry_run=True).confidence == 0.95
    first = project.gate(None)
    assert (first.verdict, first.confidence) == ("inconclusive", 0.95)
    weekly(9, 2.1, noise_seed=2)
    assert project.gate(None) is None
    weekly(10, 3)
    second = project.gate(None)
    assert (second.action, second.confidence) == ("promoted", pytest.approx(1 - 0.05 / 20))


@pytest.mark.parametrize("slip", ["other class", "positive_label", "another model"])
def test_a_cost_change_on_a_wrong_table_is_only_proposed(project, slip):
    project.set(calibration="auto")
    project.promote(1, 2)
    before, rows = project.live, simulated(2)
    if slip == "other class":
        project.write(1, rows.assign(score=1 - rows.score))
    elif slip == "positive_label":
        project.set(positive_label=0)
    else:
        project.write(1, rows.assign(score=simulated(1.5, noise_seed=3).score ** 0.25))
    project.price_miss(10)
    proposal = watch(project.path).result
    assert "wrong_table" in held(proposal)
    assert "--override REASON`" in proposal.reason
    assert watch(project.path).result is None
    assert (project.rethreshold().action, project.live) == ("none", before)


def follow(project, proposal):
    """Run the command that a proposal names."""
    command = shlex.split(re.search(r"run `opmetrics (.*)`", proposal.reason)[1])
    done = opmetrics(*command, cwd=project.folder)
    assert done.returncode == 0, done.stdout + done.stderr


def test_an_unattended_change_to_always_alarm_waits_for_the_command_that_it_names(project):
    project.through_flows = True
    project.promote(1, 2)
    project.price_miss(9e12)
    proposal = project.rethreshold(scheduled=True)
    assert (held(proposal), project.live) == ({"alarms_on_all_or_none"}, (1, 0.1))
    event = project.events(2)[-1]
    assert (event["event"], event["payload"]["findings"][0]) == (
        "opmetrics.proposed",
        *held(proposal),
    )
    follow(project, proposal)
    assert project.live == (1, proposal.challenger.threshold)


def test_under_strict_a_change_of_over_tenfold_needs_a_person(project):
    project.set(safeguards=STRICT)
    project.promote(1, 2)
    project.price_miss(99)
    assert held(watch(project.path).result) == {"large_change"}
    assert project.live == (1, 0.1)
    assert (project.rethreshold().action, project.live) == ("rethresholded", (1, 0.01))


def test_an_unrelated_edit_does_not_switch_that_guard_off(project):
    project.set(safeguards=STRICT)
    project.promote(1, simulated(2).assign(took=0.01))
    project.price_miss(99)
    project.set(columns={"latency": "took"}, latency={"unit": "s", "p95": "1s"})
    assert (held(watch(project.path).result), project.live) == ({"large_change"}, (1, 0.1))
    assert (project.rethreshold().action, project.live) == ("rethresholded", (1, 0.01))


def test_a_change_that_no_factor_describes_needs_a_person(project):
    """The column that the confirmed cost of a miss came from is no longer read."""
    project.set(safeguards=STRICT, costs={"false_positive": 1, "false_negative": "loss"})
    table = simulated(2)
    project.promote(1, table.assign(loss=np.random.default_rng(5).uniform(8, 10, len(table))))
    project.price_miss(10)
    assert watch(project.path).result.action == "rethresholded"  # the live decision reads it
    project.price_miss(11)
    assert held(watch(project.path).result) == {"large_change"}
    assert project.rethreshold().action == "rethresholded"


def test_small_steps_add_up_and_the_way_back_is_open(project):
    project.set(safeguards=STRICT)
    project.promote(1, 2)
    actions = []
    for cost in (49, 299, 9):
        project.price_miss(cost)
        actions.append(watch(project.path).result.action)
    assert (actions, project.live) == (["rethresholded", "none", "rethresholded"], (1, 0.1))


@pytest.mark.parametrize("remedy", ["rollback", "adopt"])
def test_a_slip_that_was_undone_does_not_come_back_with_the_next_model(project, remedy):
    project.set(safeguards=STRICT)
    project.promote(1, 2)
    project.price_miss(0.5)
    if remedy == "rollback":
        project.rethreshold()
        project.rollback()
    else:
        adopt(project.path, threshold=0.1)
    project.write(2, 3)
    add_version(project)
    result = project.gate(None)
    assert (held(result), project.live) == ({"large_change"}, (1, 0.1))
    assert f"run `opmetrics rethreshold {project.path} --force`" in result.reason


def test_a_budget_that_doubles_the_cost_needs_a_person(project):
    project.set(safeguards=STRICT)
    project.promote(1, 2.5)
    project.set(threshold={"alert_budget": "1%"})
    assert (held(watch(project.path).result), project.live) == ({"large_change"}, (1, 0.1))


def test_labels_that_are_0_until_their_outcome_arrives_move_no_threshold(project):
    project.set(calibration="auto", watch={"recent": "recent.csv"})
    project.promote(1, 2)
    before, recent = project.live, simulated(2, rows=20_000, noise_seed=1)
    recent.assign(label=recent.label.where(recent.id < 400, 0)).to_csv("recent.csv")
    found = watch(project.path)
    assert "labels_contradict_scores" in held(found.result)
    assert project.live == before
    project.price_miss(19)
    assert watch(project.path).result.action == "rethresholded"
    assert project.history()[-1].inputs.measured is None
    proposal = watch(project.path).result
    follow(project, proposal)
    assert project.live == (1, proposal.challenger.threshold)


def test_a_cost_that_could_be_read_in_two_ways_is_refused(project):
    project.promote(1, 2)
    project.set(costs_variable=f"costs_{project.model}")
    Variable.set(f"costs_{project.model}", {"false_negative": "1.800"})
    with pytest.raises(InputError, match=r"1\.800.*1800"):
        project.rethreshold()
    assert project.live == (1, 0.1)


def test_the_live_decision_is_priced_with_its_own_paging(project):
    project.set(kind="events", columns={"entity": "e", "time": "t"}, events={"merge_within": "10h"})
    project.set(threshold={"value": 0.8}, costs={"false_positive": 1, "false_negative": 99})
    before = project.promote(1, fleet(2, entities=40, hours=400)).challenger.metrics
    project.set(events={"merge_within": "0h"})
    result = project.rethreshold()
    assert result.champion.metrics["false_episodes"] == before["false_episodes"]
    assert result.challenger.metrics["false_episodes"] > 1.3 * before["false_episodes"]
    extra = result.challenger.metrics["cost_per_row"] - result.champion.metrics["cost_per_row"]
    assert result.comparison.difference == pytest.approx(extra) and extra > 0


def test_another_unit_derives_a_budgets_threshold_again(project):
    project.set(columns={"time": "t"}, threshold={"alert_budget": "8%"})
    project.promote(1, simulated(2.5).assign(t=range(6000)))
    project.set(gate={"unit": 300})
    result = project.rethreshold(scheduled=True)
    assert "the unit of evidence to 300" in result.reason
    assert result.challenger.threshold > result.champion.threshold


def test_a_query_is_run_again_with_the_live_records_batch(project):
    with sqlite3.connect("scores.db") as database:
        simulated(2).assign(version=1, batch="march").to_sql("scores", database)
    query = "SELECT * FROM scores WHERE version = :version AND batch = :batch"
    project.set(predictions={"uri": f"sqlite:///{project.folder}/scores.db", "query": query})
    project.gate(1, batch="march")
    project.price_miss(19)
    assert (project.rethreshold().data.batch, project.live) == ("march", (1, 0.05))


@pytest.mark.parametrize("slip", [None, "percent", "undersampled"])
def test_a_new_batch_that_is_unlike_the_recorded_one_rewrites_no_threshold(project, slip):
    project.set(predictions="v{version}-{batch}.parquet", safeguards=STRICT)
    project.set(score_type="score", calibration="auto")
    simulated(2.5).to_parquet("v1-1.parquet")
    project.gate(1)
    rows = simulated(2.5, noise_seed=1).assign(id=lambda rows: rows.id + 10_000)
    if slip == "percent":
        rows = rows.assign(score=100 * rows.score)
    elif slip == "undersampled":
        rows = rows[(rows.label == 1) | (rows.id % 18 < 2)]
    rows.to_parquet("v1-2.parquet")
    project.price_miss(10)
    result = watch(project.path).result
    expected = ({"new_rows_differ"}, "none") if slip else (set(), "rethresholded")
    assert (held(result), result.action) == expected


def test_a_rate_that_was_measured_on_reviewed_alarms_alone_is_only_proposed(project):
    project.set(calibration="auto", watch={"recent": "recent.csv"})
    project.promote(1, 2.5)
    simulated(2.5, rows=20_000, noise_seed=1).query("score > 0.1").to_csv("recent.csv")
    result = watch(project.path).result
    assert ("labels_contradict_scores" in held(result), result.action) == (True, "none")
