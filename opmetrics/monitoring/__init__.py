"""Following a model in production."""
