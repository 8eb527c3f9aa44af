"""The outputs of one stage or probe, as memory-mapped shards of rows that are found by the digest of their sample."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from torch import Tensor

from oodbench.caching.cache import checksum, remove, touch, written
from oodbench.contract.batch import INSTANCES
from oodbench.data.samples import spans
from oodbench.data.sources import Rows

Digests = NDArray[np.uint64]
ABSENT = -1
_ROW_BITS = 24  # an address is a shard's number, then the row within it


class Store:
    """A shard is named by its checksum. Several processes may add shards at once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._paths: list[Path] = []
        self._digests: list[Digests] = []
        self._open: dict[int, Mapping[str, Tensor]] = {}
        self._index: tuple[Digests, Rows] | None = None

    def find(self, digests: Digests, verify: bool = True) -> Rows:
        """The address of each digest's row, or ABSENT. A damaged shard is removed, so its rows are computed again."""
        self._scan()
        while True:
            addresses = self._look_up(digests)
            shards = np.unique(addresses[addresses != ABSENT] >> _ROW_BITS).tolist() if verify else []
            if not [shard for shard in shards if not self._sound(shard)]:
                return addresses

    def add(self, digests: Digests, outputs: Mapping[str, Tensor], sizes: Tensor | None) -> None:
        """`sizes` gives the number of rows that each sample has in the outputs that are per instance."""
        tensors = {**outputs, ".digests": torch.from_numpy(digests.view(np.int64))}
        if sizes is not None:
            tensors[".offsets"] = torch.cat([sizes.new_zeros(1), sizes.cumsum(0)])
        written(self.folder, safetensors.torch.save(tensors), ".safetensors")

    def read(self, name: str, addresses: Rows) -> Tensor:
        shards, rows = addresses >> _ROW_BITS, addresses & ((1 << _ROW_BITS) - 1)
        if name.startswith(INSTANCES):
            runs = [(self._open[int(shards[run][0])], rows[run]) for run in _runs(shards)]
            return torch.cat([shard[name][spans(shard[".offsets"].numpy(), own)[0]] for shard, own in runs])
        order = np.argsort(shards, kind="stable")
        shards, picks, first = shards[order], torch.from_numpy(rows[order]), self._open[int(shards[0])][name]
        values = first.new_empty(len(picks), *first.shape[1:])
        for run in _runs(shards):
            torch.index_select(self._open[int(shards[run.start])][name], 0, picks[run], out=values[run])
        return values if (np.diff(order) == 1).all() else values[np.argsort(order)]

    def _scan(self) -> None:
        touch(self.folder)
        known = {path for path, digests in zip(self._paths, self._digests, strict=True) if len(digests)}
        for path in sorted(set(self.folder.glob("*.safetensors")) - known):
            try:
                with safe_open(path, "np") as file:
                    self._digests.append(file.get_tensor(".digests").astype(np.int64).view(np.uint64).ravel())
            except (SafetensorError, OSError, TypeError, ValueError):
                self._discard(path)
                continue
            self._paths.append(path)
            self._index = None

    def _look_up(self, digests: Digests) -> Rows:
        if not any(map(len, self._digests)):
            return np.full(len(digests), ABSENT)
        if self._index is None:
            held = np.concatenate(self._digests)
            addresses = np.concatenate([(i << _ROW_BITS) + np.arange(len(d)) for i, d in enumerate(self._digests)])
            order = np.argsort(held, kind="stable")
            self._index = held[order], addresses[order]
        held, addresses = self._index
        positions = np.minimum(np.searchsorted(held, digests), len(held) - 1)
        return np.where(held[positions] == digests, addresses[positions], ABSENT)

    def _sound(self, shard: int) -> bool:
        if shard not in self._open:
            path = self._paths[shard]
            with suppress(OSError):
                if checksum(path) == path.stem:
                    self._open[shard] = safetensors.torch.load_file(path)
                    return True
            self._discard(path)
            self._digests[shard], self._index = np.empty(0, np.uint64), None
        return shard in self._open

    @staticmethod
    def _discard(path: Path) -> None:
        with suppress(OSError):
            remove(path)


def _runs(values: Rows) -> list[slice]:
    """The stretches of equal values."""
    return [slice(*ends) for ends in pairwise([0, *(np.flatnonzero(np.diff(values)) + 1).tolist(), len(values)])]
