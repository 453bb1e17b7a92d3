"""Where tables are kept: files on any store, and databases."""
