"""The outputs of one pass, as memory-mapped shards of rows that are found by the digest of their sample."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
import xxhash
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from torch import Tensor

from oodbench.cache.dependencies import Dependencies, inherit, unchanged
from oodbench.cache.digests import Digests
from oodbench.cache.files import aside, checksum
from oodbench.cache.store import Cache

Rows = NDArray[np.int64]
ABSENT = -1
_ROW_BITS = 24  # an address is a shard's number, then the row within it


class Shards:
    """A shard is named by its checksum. Several processes may add shards at once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.dependencies: Dependencies = {}  # of all that has been found or computed here
        self._scanned: set[Path] = set()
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
            if not [shard for shard in shards if not self._opens(shard)]:
                return addresses

    def add(self, digests: Digests, outputs: Mapping[str, Tensor], sizes: Tensor | None) -> None:
        """`sizes` gives the number of rows that each sample has in the outputs that are per instance."""
        tensors = {**outputs, ".digests": torch.from_numpy(digests.view(np.int64))}
        if sizes is not None:
            tensors[".offsets"] = torch.cat([sizes.new_zeros(1), sizes.cumsum(0)])
        content = safetensors.torch.save(tensors, {"dependencies": json.dumps(self.dependencies)})
        with aside(path := self.folder / f"{xxhash.xxh3_64_hexdigest(content)}.safetensors") as draft:
            draft.write_bytes(content)
        self._include(path, digests)

    def read(self, name: str, addresses: Rows, per_instance: bool = False) -> Tensor:
        inherit(self.dependencies)
        shards, rows = addresses >> _ROW_BITS, addresses & ((1 << _ROW_BITS) - 1)
        if per_instance:
            bags = zip((self._open[shard] for shard in shards.tolist()), rows.tolist(), strict=True)
            return torch.cat([shard[name][slice(*shard[".offsets"][row : row + 2])] for shard, row in bags])
        order = np.argsort(shards, kind="stable")
        shards, picks, first = shards[order], torch.from_numpy(rows[order]), self._open[int(shards[0])][name]
        values = first.new_empty(len(picks), *first.shape[1:])
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(shards)) + 1).tolist(), len(shards)]):
            torch.index_select(self._open[int(shards[start])][name], 0, picks[start:stop], out=values[start:stop])
        return values if (np.diff(order) == 1).all() else values[np.argsort(order)]

    def _scan(self) -> None:
        for path in sorted(set(self.folder.glob("*.safetensors")) - self._scanned):
            self._scanned.add(path)
            with _reading(path), safe_open(path, "np") as file:
                if unchanged(dependencies := json.loads(file.metadata()["dependencies"])):
                    self._include(path, file.get_tensor(".digests").astype(np.int64).view(np.uint64).ravel())
                    self.dependencies |= dependencies

    def _include(self, path: Path, digests: Digests) -> None:
        self._scanned.add(path)
        self._paths.append(path)
        self._digests.append(digests)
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

    def _opens(self, shard: int) -> bool:
        if shard not in self._open and _is_intact(path := self._paths[shard]):
            with _reading(path):
                self._open[shard] = safetensors.torch.load_file(path)
        if shard not in self._open:
            self._digests[shard], self._index = np.empty(0, np.uint64), None
        return shard in self._open


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, OSError, RuntimeError, KeyError, TypeError, ValueError) as error:
        if _is_intact(path):
            raise Cache.unusable(path, error) from error


def _is_intact(path: Path) -> bool:
    """A shard is removed only when its checksum proves it damaged."""
    try:
        if not (intact := checksum(path) == path.stem):
            path.unlink()
    except FileNotFoundError:
        return False
    except OSError as error:
        raise Cache.unusable(path, error) from error
    return intact
