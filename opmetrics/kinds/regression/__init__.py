"""Regression, in which a prediction outside its tolerance band has a price."""
