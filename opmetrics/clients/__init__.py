"""Talking to MLflow, Prefect and Dask. Each module imports its library, so import it on use."""
