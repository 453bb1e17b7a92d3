"""What the actuals read from MLflow, and what they log there."""
