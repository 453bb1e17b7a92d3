"""The section of a policy for tables that are read out of core."""

from typing import Self

from pydantic import PositiveInt, model_validator

from opmetrics.policy.section import Name, Section


class Scale(Section):
    """Read Parquet one partition at a time. A table too large for memory is always read so."""

    partition_rows: PositiveInt = 2_000_000
    """About how many rows are in memory at once, in each process."""
    scratch: Name | None = None
    """A folder or URI for the partitions. Default: the system's temporary folder."""
    scheduler: Name | None = None
    """The address of a Dask scheduler, whose workers then do the reading and counting."""

    @model_validator(mode="after")
    def _workers_share_scratch(self) -> Self:
        if self.scheduler and not self.scratch:
            raise ValueError("a scheduler needs scratch: a folder or URI that every worker can use")
        return self
