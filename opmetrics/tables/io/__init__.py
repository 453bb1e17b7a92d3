"""Finding tables on storage, and reading them as they were stored."""
