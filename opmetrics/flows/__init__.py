"""The Prefect flows, and the exceptions that they raise on a refusal.

Each wraps the plain function of the same name in `opmetrics`, and adds tasks, retries, states,
events and artifacts.

Each flow takes the path of a policy file, and not a `Policy`: Prefect stores a flow's parameters,
and a scheduled run must read the file as it is then.

The examples run beside the `policy.yaml` of docs/how-to/prefect.md and the tables of
docs/simulate.py, in which v7 is better than v6. Each starts with no champion.
"""

from opmetrics.flows.accounting import actuals
from opmetrics.flows.gating import gate
from opmetrics.flows.refusals import (
    AwaitingApprovalError,
    BlockedError,
    InconclusiveError,
    RefusalError,
)
from opmetrics.flows.rethresholding import rethreshold
from opmetrics.flows.signing import approve, reject, rollback
from opmetrics.flows.watching import watch

__all__ = [
    "AwaitingApprovalError",
    "BlockedError",
    "InconclusiveError",
    "RefusalError",
    "actuals",
    "approve",
    "gate",
    "reject",
    "rethreshold",
    "rollback",
    "watch",
]
