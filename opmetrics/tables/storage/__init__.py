"""Finds tables on storage: their addresses, files and batches."""
