"""The `init` command. Only `command.py` is imported before it runs, so `--help` stays fast."""
