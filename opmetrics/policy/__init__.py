"""The policy: where predictions are, what errors cost, and what the operator can absorb."""

from opmetrics.policy.policy import Policy, PolicyLike, as_policy

__all__ = ["Policy", "PolicyLike", "as_policy"]
