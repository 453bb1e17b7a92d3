"""Events on time series, in which episodes of alarms and missed events are priced."""
