"""A change that waits for a person, and the record of who did what."""

import pandas as pd
import pytest
from typer.testing import CliRunner

from opmetrics import InputError, adopt, approve, history, reject, watch
from opmetrics.cli.app import app
from opmetrics.registry.audit import audit_page
from tests.support.data import simulated
from tests.support.projects import purge

pytestmark = pytest.mark.server  # they need none, but write too much to MLflow to be quick

REQUIRED = {"approval": "required"}


@pytest.fixture
def signed(project):
    """v1 is live, v2 is better, and every further change needs approval."""
    project.promote(1, 2)
    project.set(gate=REQUIRED)
    project.write(2, 3)
    return project


def refused(project, said, act=approve, **options):
    before = project.live
    with pytest.raises(InputError, match=said):
        act(project.path, **{"reason": "Fine."} | options)
    assert project.live == before


def test_approval_publishes_exactly_what_was_proposed_and_reads_no_table(signed):
    signed.set(calibration="auto")
    refused(signed, "Nothing waits")
    assert signed.gate(2, dry_run=True).needs_approval
    waiting = signed.gate(2, by="Data science")
    assert (waiting.verdict, waiting.action, signed.live) == ("promote", "proposed", (1, 0.1))
    assert signed.gate(None) is None
    for version in (1, 2):
        (signed.folder / f"v{version}.parquet").unlink()
    refused(signed, "reason", reason=" ")
    refused(signed, "unknown", proposal="0" * 32)
    result = approve(signed.path, reason="Ticket 42.", by="Risk")
    entry = signed.history()[-1]
    assert (result.action, entry.decision) == ("promoted", waiting.challenger.decision)
    assert (entry.by, entry.approval.by, entry.approval.reason) == (
        "Data science",
        "Risk",
        "Ticket 42.",
    )
    refused(signed, "approved already")
    refused(signed, "approved already", reject, proposal=waiting.proposal)


def test_a_stale_proposal_is_refused_and_the_schedule_judges_it_again(signed):
    first = signed.gate(2)
    signed.set(gate=REQUIRED | {"margin": "2%"})
    refused(signed, "stale. Changed: gate")
    signed.set(gate=REQUIRED)
    signed.price_miss(19)
    refused(signed, "the cost of a miss from 9 to 19")
    second, threshold = signed.gate(None), watch(signed.path).result
    assert watch(signed.path).result is None
    refused(signed, "--proposal")
    refused(signed, "superseded", proposal=first.proposal)
    approve(signed.path, reason="New costs.", proposal=threshold.proposal[:8])
    assert (signed.live, signed.history()[-1].by) == ((1, 0.05), "the schedule")
    refused(signed, "What is live", proposal=second.proposal)
    third = signed.gate(None)
    refused(signed, "superseded an earlier")
    approve(signed.path, reason="Read it.", proposal=third.proposal)
    assert signed.live == (2, 0.05)


def test_the_schedule_brings_back_nothing_that_was_rejected(signed):
    signed.gate(2)
    assert reject(signed.path, reason="Not in December.", by="Risk").action == "rejected"
    signed.price_miss(19)
    assert signed.gate(None) is None
    assert signed.rethreshold(scheduled=True).action == "proposed"
    reject(signed.path, reason="That cost is disputed.")
    signed.write(1, simulated(2, rows=6100))
    assert watch(signed.path).result is None
    signed.price_miss(29)
    assert (watch(signed.path).result.action, signed.live) == ("proposed", (1, 0.1))


def test_noise_in_a_measured_rate_makes_no_new_proposal(project):
    project.set(calibration="auto", watch={"recent": "recent.parquet"})
    project.promote(1, 2)
    project.set(gate=REQUIRED)
    found = []
    rows = simulated(2, noise_seed=3)
    for kept in (1500, 1450):  # of the negatives
        rows[(rows.label == 1) | (rows["id"] < kept)].to_parquet("recent.parquet")
        found.append(watch(project.path).result)
    assert (found[0].action, found[1]) == ("proposed", None)


def test_newer_evidence_against_a_version_withdraws_its_proposal(signed):
    signed.gate(2)
    signed.write(2, 1)
    assert signed.gate(2).verdict == "block"
    refused(signed, "withdrawn")


def test_neither_an_override_nor_adopt_gets_round_it_and_a_rollback_needs_none(signed):
    signed.write(2, 1)
    waiting = signed.gate(2, override="The regulator asks for it.", by="Operations")
    assert (waiting.action, signed.champion) == ("proposed", 1)
    with pytest.raises(InputError, match="need approval"):
        adopt(signed.path, threshold=0.5)
    result = approve(signed.path, reason="Agreed.")
    assert (result.action, result.override.by, signed.champion) == ("overridden", "Operations", 2)
    assert signed.rollback().version == 1
    signed.set(alias="second")
    with pytest.raises(InputError, match="need approval"):
        adopt(signed.path, version=2)


def test_a_held_threshold_can_be_approved_which_confirms_its_inputs(project):
    project.set(safeguards={"strict": True})
    project.promote(1, 2)
    project.price_miss(99)
    held = watch(project.path).result
    assert (held.verdict, held.action) == ("inconclusive", "none")
    assert not approve(project.path, reason="The price is right.").is_refused
    assert project.live == (1, 0.01)
    assert [finding.code for finding in project.history()[-1].findings] == ["large_change"]
    project.price_miss(199)
    assert watch(project.path).result.action == "rethresholded"


def test_an_override_that_was_not_needed_is_still_in_the_history(project):
    project.write(1, 2)
    result = project.gate(1, override="Ticket 42")
    assert (result.action, result.override) == ("promoted", None)
    assert project.history()[-1].override == "Ticket 42"


def test_the_history_shows_what_waits_and_tells_the_proposer_from_the_approver(signed):
    def printed():
        return " ".join(CliRunner().invoke(app, ["history", str(signed.path)]).stdout.split())

    proposal = signed.gate(2, by="Data science").proposal
    assert history(signed.path).waiting == {proposal: 2}
    assert f"{proposal}, for v2, waits" in printed()
    approve(signed.path, reason="Ticket 42.", by="Risk")
    assert history(signed.path).waiting == {}
    assert f"Proposed by Data science, as {proposal}" in printed()
    assert "UTC, Risk (account" in printed()


def test_the_audit_has_every_change_refusal_and_rejection(signed, sqlite_mlflow):
    signed.gate(2)
    reject(signed.path, reason="Not <now>.", by="Model risk")
    signed.write(3, 1)
    blocked = signed.gate(3)
    signed.gate(2, dry_run=True)
    signed.price_miss(19)
    signed.rethreshold()
    approve(signed.path, reason="Finance agrees.", by="Controller")
    purge(sqlite_mlflow, signed.history()[0].id)
    page = audit_page(signed.path)
    titles = [part.partition("</h2>")[0] for part in page.split("<h2>")[1:]]
    assert titles == [
        "Entry 2: v1 rethresholded",
        "v3 block",
        "v2 rejected",
        "Entry 1: v1 promoted",
    ]
    expected = ("Model risk", "Not &lt;now&gt;.", "Finance agrees.", "false_negative: 19", "Gap")
    assert all(text in page for text in (*expected, blocked.data.tables["challenger"].sha256))


def test_a_staged_roll_out(project):
    project.promote(1, 2)
    project.write(2, 3)
    project.set(alias="shadow", gate={"baseline": "@champion"})
    shadowed = project.gate(2)
    assert (shadowed.action, shadowed.rivals[0].name) == ("promoted", "baseline")
    assert shadowed.comparison == shadowed.rivals[0].comparison and "v1" in shadowed.reason
    for version, skill in ((1, 2), (2, 3)):
        rows = simulated(skill, noise_seed=9)
        rows.assign(id=rows["id"] + 10_000).to_parquet(f"production-v{version}-may.parquet")
    live = {"predictions": "production-v{version}-{batch}.parquet", "alias": None}
    project.set(**live, gate=REQUIRED | {"candidates": "@shadow"})
    assert (project.gate(None).data.batch, project.champion) == ("may", 1)
    approve(project.path, reason="It held up in the shadow.")
    assert project.champion == 2


def test_a_new_champion_may_have_no_recent_rows_yet(project):
    project.set(watch={"recent": "recent-v{version}.csv"})
    project.promote(1, 2)
    assert watch(project.path).reading is None
    pd.DataFrame({"score": [2.0]}).to_csv("recent-v1.csv")
    with pytest.raises(InputError, match="probability"):
        watch(project.path)
