"""Image files that lie inside parquet files, as Hugging Face saves them."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from oodbench_plugins.datasets.sheet import reading


class EmbeddedImages:
    """Indexed like a list of the files' bytes. They are read a row group at a time."""

    def __init__(self, shards: Sequence[Path], header: str) -> None:
        self.header, self.groups, sizes = header, list[tuple[Path, Any, int]](), [0]
        for shard in shards:
            with reading(shard):
                layout = parquet.read_metadata(shard)
            self.groups += [(shard, layout, group) for group in range(layout.num_row_groups)]
            sizes += [layout.row_group(group).num_rows for group in range(layout.num_row_groups)]
        self.starts = np.cumsum(sizes)

    def __len__(self) -> int:
        return int(self.starts[-1])

    def are_there(self) -> bool:
        """Else the table has only their paths."""
        first = int(np.searchsorted(self.starts, 0, side="right")) - 1
        return bool(_group(self, first).null_count < self.starts[first + 1])

    def __getitem__(self, row: int) -> bytes:
        group = int(np.searchsorted(self.starts, row, side="right")) - 1
        return _group(self, group)[row - int(self.starts[group])].as_py() or b""


@lru_cache(maxsize=4)
def _group(images: EmbeddedImages, position: int) -> Any:
    shard, layout, group = images.groups[position]
    # No threads, since this may run in a forked process.
    with reading(shard), parquet.ParquetFile(shard, metadata=layout, pre_buffer=False) as file:
        column = file.read_row_group(group, [images.header], use_threads=False)[0]
    return column.flatten()[column.type.get_field_index("bytes")] if pa.types.is_struct(column.type) else column
