"""Arrays in, numbers out. Depends on numpy and scipy alone."""
