"""Parquet, whole or some row groups at a time."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import pyarrow.parquet

from opmetrics.tables.io.files import StoredFile
from opmetrics.tables.io.raw_table import Origin, RawTable, Wanted, choose_headers


def read_parquet(file: StoredFile, wanted: Wanted, groups: Sequence[int] | None = None) -> RawTable:
    """The wanted columns of some row groups (None: all), numbered as they are in the file."""
    footer = file.footer
    assert footer is not None
    with file.opened() as stream:
        parquet = pyarrow.parquet.ParquetFile(
            stream,
            metadata=footer,
            pre_buffer=not file.is_local,  # fewer requests, for more memory
            page_checksum_verification=True,
        )
        headers = tuple(parquet.schema_arrow.names)
        chosen = choose_headers(headers, wanted, file.name)
        table = parquet.read(chosen) if groups is None else parquet.read_row_groups(groups, chosen)
    frame = table.to_pandas(ignore_metadata=True, split_blocks=True, date_as_object=False)
    if groups is None:
        return RawTable(frame, Origin(file.name, footer.num_rows), headers)
    sizes = (footer.row_group(group).num_rows for group in range(footer.num_row_groups))
    starts = [0, *accumulate(sizes)]
    spans = [range(starts[group], starts[group + 1]) for group in groups]
    positions = (
        spans[0] if len(spans) == 1 else np.concatenate([np.arange(s.start, s.stop) for s in spans])
    )
    return RawTable(frame, Origin(file.name, len(positions), positions=positions), headers)
