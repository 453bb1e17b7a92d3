"""Which rows have a final label, and joining labels that arrive apart."""
