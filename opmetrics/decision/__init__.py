"""What production applies to a model's scores. It needs only numpy, scipy and pydantic."""
