"""Reads tables from storage, and gives typed, validated and paired rows.

In memory, the steps are `predictions.pull`, `checks.validation.validate` and `dataset.pair`.
`out_of_core.buckets` takes the same steps for a table that is larger than memory.
"""
