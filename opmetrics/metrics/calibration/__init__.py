"""From scores to probabilities: the calibrators, how they are fitted, and how well they do."""
