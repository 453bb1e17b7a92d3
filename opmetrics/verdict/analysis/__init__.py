"""What explains a result: disagreements, sensitivity, curves and the diagnosis."""
