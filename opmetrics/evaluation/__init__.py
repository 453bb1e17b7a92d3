"""From a table and a policy to a decision, paired metrics and a verdict."""
