"""Refuses a new alias that MySQL or SQL Server would take for one that the model already has.

A server does not say which database is behind it, so the rule holds on every store.
"""

import unicodedata

from opmetrics.clients.mlflow_connection import Connection
from opmetrics.clients.mlflow_search import find_model
from opmetrics.errors import InputError
from opmetrics.registry.tags import HEAD_TAG


def require_distinct_alias(connection: Connection, model: str, alias: str) -> None:
    """An alias that was removed by hand counts too, since its history is still in the tags."""
    if (found := find_model(connection, model)) is None:
        return
    recorded = [key.removeprefix(HEAD_TAG) for key in found.tags if key.startswith(HEAD_TAG)]
    for other in (*found.aliases, *recorded):
        if other != alias and _as_compared(other) == _as_compared(alias):
            raise InputError(
                f"{model} already uses @{other}, which differs from @{alias} only in case or "
                f"accents. MySQL takes the two for one alias. Set alias: {other} in the policy, "
                "or choose another word."
            )


def _as_compared(alias: str) -> str:
    letters = unicodedata.normalize("NFKD", alias).casefold()
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
