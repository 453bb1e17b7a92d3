"""The decision that turns scores into alarms or actions. It needs only numpy, scipy, pydantic."""
