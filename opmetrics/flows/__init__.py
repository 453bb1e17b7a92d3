"""The Prefect flows, and the exceptions with which a refusal ends one."""

from opmetrics.flows.ending import BlockedError, InconclusiveError, RefusalError
from opmetrics.flows.gating import gate
from opmetrics.flows.rethresholding import rethreshold
from opmetrics.flows.watching import watch

__all__ = ["BlockedError", "InconclusiveError", "RefusalError", "gate", "rethreshold", "watch"]
