"""The package's errors: `InputError` for wrong input, and `ServiceError` for a failed service."""

import difflib
from collections.abc import Callable, Iterable
from itertools import islice
from typing import TypeVar

from opmetrics.uris import redact

T = TypeVar("T")

_LONGEST_PROBLEM = 4_000


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to a misspelt word, or nothing."""
    short = [choice for choice in islice(choices, 10_000) if len(choice) < 200]
    nearest = difflib.get_close_matches(word[:200], short, n=1)
    return f' Did you mean "{nearest[0]}"?' if nearest else ""


def _shortened(problem: str) -> str:
    """Cut the middle out of a very long message, so that its place and its fix remain."""
    half = _LONGEST_PROBLEM // 2
    return problem if len(problem) <= _LONGEST_PROBLEM else f"{problem[:half]}...{problem[-half:]}"


class InputError(ValueError):
    """A policy, table or argument is wrong. The same input will fail again.

    Args:
        *problems: One message for each fault, which names its place and its fix.

    Attributes:
        problems: Those messages, with the passwords and tokens of any URI hidden.

    Example:
        >>> import opmetrics
        >>> try:
        ...     opmetrics.Costs(false_positive=-5, false_negative=450)
        ... except InputError as error:
        ...     print(error.problems)
        ('false_positive is -5. Give costs as positive amounts.',)
    """

    def __init__(self, *problems: str) -> None:
        self.problems = tuple(_shortened(redact(problem)) for problem in problems)
        super().__init__(*self.problems)

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return self.problems[0]
        return "\n".join([f"{len(self.problems)} problems:", *(f"- {p}" for p in self.problems)])


class MissingFileError(InputError):
    """A file does not exist."""


class NoLabelsYetError(InputError):
    """No row has a final label yet. A scheduled run then skips its work, and does not fail."""


class UnscoredChampionError(InputError):
    """The champion cannot be loaded, or cannot score the features. An override can go on."""


class ServiceError(RuntimeError):
    """MLflow, Prefect or a store failed. The same input may succeed later.

    Args:
        message: What failed. The passwords and tokens of any URI in it are hidden.

    Example:
        >>> print(ServiceError("postgresql://app:hunter2@db/preds did not answer."))
        postgresql://app:***@db/preds did not answer.
    """

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


def for_each(names: Iterable[str], attempt: Callable[[str], T]) -> dict[str, T]:
    """Call `attempt` for each name, and raise the problems of all as one `InputError`."""
    found: dict[str, T] = {}
    errors: list[InputError] = []
    for name in names:
        try:
            found[name] = attempt(name)
        except InputError as error:
            errors.append(error)
    if errors:
        kinds = {type(error) for error in errors}
        common = kinds.pop() if len(kinds) == 1 else InputError
        raise common(*dict.fromkeys(problem for error in errors for problem in error.problems))
    return found
