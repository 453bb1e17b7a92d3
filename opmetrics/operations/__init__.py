"""What a user can have done, as plain functions. None imports Prefect: the flows wrap them."""
