"""MLflow: runs, stored decisions, promotion and serving."""
