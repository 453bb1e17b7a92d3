"""Tables larger than memory, or than one machine, as partitions on scratch storage."""
