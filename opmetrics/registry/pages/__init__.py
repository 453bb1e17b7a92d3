"""What people read in MLflow: the descriptions of runs and versions, and their links."""
