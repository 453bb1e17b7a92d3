"""The `opmetrics` command. Each command imports what it needs when it runs."""

from opmetrics.cli.app import main

__all__ = ["main"]
