"""Where every change starts: what is live under the alias, and the inputs in force."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from opmetrics.kinds.core import FittedDecision
from opmetrics.names import CHALLENGER, LIVE
from opmetrics.operations.announcements import announce
from opmetrics.operations.evaluate import judge_models
from opmetrics.operations.inputs import InForce, resolve_inputs
from opmetrics.operations.loading import load_versions
from opmetrics.operations.steps import step
from opmetrics.policy import Policy, PolicyLike, as_policy
from opmetrics.policy.policy import hashed_policy
from opmetrics.registry.known_tables import (
    confirmed_inputs,
    recorded_batch,
    recorded_scores,
    require_own_table,
)
from opmetrics.registry.live import Live, until_committed
from opmetrics.registry.live_reader import State
from opmetrics.registry.records import digest
from opmetrics.results.result import Result
from opmetrics.serving.method import ScoringMethod
from opmetrics.tables.dataset import Dataset
from opmetrics.tables.storage.locator import Locator
from opmetrics.verdict.context import RegistryContext

T = TypeVar("T")


def attempted(policy: PolicyLike, attempt: Callable[["Current"], T], *, dry_run: bool = False) -> T:
    """Call `attempt` with what is live, and start again if another writer commits first."""
    return until_committed(lambda: attempt(Current(policy, dry_run=dry_run)))


class Current:
    """One reading of the policy, and of what is live under its alias.

    Unless it is for a dry run, making one first finishes any change whose writer died.
    """

    def __init__(self, policy: PolicyLike, *, dry_run: bool) -> None:
        written = as_policy(policy)
        self.live = Live.of(written)
        self.live.require_writable()
        self.state, revived = (self.live.state(), False) if dry_run else resolve_alias(self.live)
        if revived:
            announce(self.state.record)
        self.written = self.live.respelt(written)
        self._path = "POLICY" if isinstance(policy, Policy | Mapping) else Path(policy).absolute()

    @cached_property
    def in_force(self) -> InForce:
        """Read on first use, so a run that has nothing to judge needs no Variable."""
        return resolve_inputs(self.written, self.state)

    @property
    def policy(self) -> Policy:
        """The policy with its Variable's costs, and any measured base rate."""
        return self.in_force.policy

    def command(self, name: str, *options: str) -> str:
        """The command line that runs a command on this policy."""
        return shlex.join(["opmetrics", name, str(self._path), *options])

    def load(
        self, versions: Mapping[str, int], batch: str | None, policy: Policy | None = None
    ) -> tuple[Dataset, RegistryContext]:
        """Some versions' rows, split as `policy` says, and what the registry knows of them."""
        live, state, record = self.live, self.state, self.state.record
        confirmed = confirmed_inputs(live, state)
        context = RegistryContext(
            versions,
            live=None if record is None else record.decision,
            live_version=state.version,
            is_first=record is None,
            batch=batch,
            recorded=recorded_scores(live, state),
            previous=None if confirmed is None else confirmed.applied_to(self.policy),
        )
        return load_versions(policy or self.policy, versions, batch, record), context

    def load_champion(self, batch: str | None = None) -> tuple[Dataset, RegistryContext]:
        """The champion's own predictions, as the only model of a dataset."""
        live, state, policy = self.live, self.state, self.policy
        assert state.version is not None
        batch = Locator(policy).choose_batch(state.version, batch, recorded_batch(live, state))
        data, context = self.load({CHALLENGER: state.version}, batch)
        require_own_table(live, state, policy, data, context)
        return data, context

    def describe(self, why: str, batch: str | None = None) -> Result:
        """The live decision's metrics, for a run that has nothing to change, and says `why`."""
        data, context = self.load_champion(batch)
        assert context.live is not None
        decisions = {CHALLENGER: FittedDecision(context.live)}
        served, context = data.only_as_served(), replace(context, live=None)
        result = judge_models(self.policy, served, decisions, context)
        result = result.with_warnings(*self.on_old_scoring(data))
        return self.noted(result.model_copy(update={"reason": f"{why} {result.reason}"}))

    def method_of(self, version: int, data: Dataset | None) -> ScoringMethod:
        """How a version is to be scored in production, for a decision that was derived on `data`.

        Where the gate did not score it, nothing says that the scale has changed, so it stays.
        """
        scored = None if data is None else data.provenance[CHALLENGER].scored_here
        return scored.method if scored else self.live.last_method(version) or ScoringMethod()

    def on_old_scoring(self, data: Dataset) -> list[str]:
        """A warning, if production scores the live version in another way than the gate does."""
        if LIVE not in data.provenance:
            return []
        first = "restate threshold.value and " * (self.policy.threshold.value is not None)
        return [
            f"The live threshold of v{self.state.version} was fitted on other scores than the gate "
            "now gives that version, so production still scores it the old way. To mend that, "
            f"{first}run `{self.command('rethreshold', '--force')}`."
        ]

    def noted(self, result: Result) -> Result:
        """The result with the alias, and with a warning if its base rate is a measured one."""
        noted = result.with_warnings(*self.in_force.notes)
        return noted.model_copy(update={"alias": self.live.alias})

    def inputs_hash(self, version: int, data: Dataset) -> str:
        """A hash of all that a verdict depends on, so that a schedule repeats no refusal."""
        tables = {model: table.sha256 for model, table in data.tables.items()}
        return digest(hashed_policy(self.policy), version, self.state.head, tables)


@step
def resolve_alias(live: Live) -> tuple[State, bool]:
    """What is live, and whether an interrupted change had to be finished first."""
    return live.settle()
