"""How MLflow's client is set up and asked, and what its failures mean."""
