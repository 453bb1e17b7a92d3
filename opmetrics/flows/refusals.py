"""What a flow raises to its caller when it refuses a change."""

from opmetrics.results.result import Result


class RefusalError(Exception):
    """Raised to the caller of a flow that refused, so that nothing downstream runs.

    Catch it to handle `BlockedError`, `InconclusiveError` and `AwaitingApprovalError` alike. Its
    text is the result's `reason`.

    Attributes:
        result: The `Result`, with the verdict and the metrics behind it.

    Example:
        >>> from opmetrics.flows import gate
        >>> gate("policy.yaml", 7).action
        'promoted'
        >>> try:
        ...     gate("policy.yaml", 6)
        ... except RefusalError as refusal:
        ...     print(type(refusal).__name__, refusal.result.verdict)
        BlockedError block
    """

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return self.result.reason


class BlockedError(RefusalError):
    """The test rows show that the challenger costs more than the champion, or breaks a limit.

    The flow run ends in a failed state named `Blocked`.

    Attributes:
        result: The `Result`, whose verdict is `block`.

    Example:
        >>> issubclass(BlockedError, RefusalError)
        True
    """


class InconclusiveError(RefusalError):
    """The test rows settle nothing, or a safeguard stopped the change. The champion stays.

    The flow run ends in a failed state named `Inconclusive`. More test rows may settle it.

    Attributes:
        result: The `Result`, whose verdict is `inconclusive`.

    Example:
        >>> issubclass(InconclusiveError, RefusalError), issubclass(InconclusiveError, BlockedError)
        (True, False)
    """


class AwaitingApprovalError(RefusalError):
    """The change passed, and waits for a person, so nothing downstream may run yet.

    The flow run ends in a failed state named `Proposed`.

    Attributes:
        result: The `Result`, whose `proposal` is the id to approve.

    Example:
        >>> issubclass(AwaitingApprovalError, RefusalError)
        True
    """
