"""Finding, pulling and pairing the predictions of registered versions."""

from collections.abc import Mapping

from opmetrics.errors import InputError
from opmetrics.evaluation.decision import Decision
from opmetrics.policy import Policy
from opmetrics.tables.dataset import CHALLENGER, CHAMPION, Dataset
from opmetrics.tables.locating import locate, locate_predictions, templates
from opmetrics.tasks import pair_predictions, pull_predictions, validate_predictions


def load_dataset(
    policy: Policy, versions: Mapping[str, int], batch: str | None, live: Decision | None
) -> Dataset:
    """The rows of each model in `versions`, with the columns that the live decision reads."""
    if live is not None and live.kind != policy.kind:
        raise InputError(
            f"{policy.name}: kind is {policy.kind}, but the live decision is for {live.kind}. "
            "Use another alias, or record a new decision with `opmetrics adopt --threshold T`."
        )
    shares_table = bool(policy.columns.champion_score) and CHAMPION in versions
    own_table = [model for model in versions if not (shares_table and model == CHAMPION)]
    if len(own_table) > 1 and not all("{version}" in t for t in templates(policy).values()):
        raise InputError(
            f"{policy.name}: predictions has no {{version}}, so every model would be read from "
            "the same table. Add {version}, or set columns.champion_score."
        )
    tables = {}
    problems: list[str] = []
    for model in own_table:
        try:
            pulled = pull_predictions(
                policy,
                locate_predictions(policy, versions[model], batch),
                with_champion=shares_table and model == CHALLENGER,
                cost_columns=live.cost_columns if live else (),
            )
            tables[model] = validate_predictions(policy, pulled)
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(*dict.fromkeys(problems))
    training = policy.leakage.training
    trained = {locate(training, policy, v, batch) for v in versions.values()} if training else set()
    events = policy.events.table and locate(
        policy.events.table, policy, versions[CHALLENGER], batch
    )
    return pair_predictions(policy, tables, sorted(trained), events)
