"""Exact search by inner product, over a bank that may be larger than memory."""

from collections.abc import Iterator
from weakref import WeakSet

import torch
from torch import Tensor

from oodbench.contract.linalg import product
from oodbench.contract.outputs import Outputs

CHUNK_ROWS = 4096
RESIDENT_BYTES = 1 << 30  # a bank up to this size is read once and kept


class Bank:
    """The rows to search. It keeps its last answer, so the points of a grid share one query."""

    def __init__(self, outputs: Outputs) -> None:
        self.outputs = outputs
        self.users: WeakSet[Neighbours] = WeakSet()
        self.resident: list[Tensor] = []
        self.last: tuple[Tensor, Tensor] | None = None

    def chunks(self) -> Iterator[Tensor]:
        if self.resident:
            yield from self.resident
            return
        kept = []
        for batch in self.outputs.batches(CHUNK_ROWS):
            rows = batch.features.float()
            if rows[0].nbytes * len(self.outputs) <= RESIDENT_BYTES:
                kept.append(rows)
            yield rows
        self.resident = kept

    def search(self, queries: Tensor, k: int) -> Tensor:
        if self.last is None or self.last[1].shape[1] < k or not torch.equal(self.last[0], queries):
            depth = max(user.k for user in self.users)
            best = queries.new_empty(len(queries), 0)
            for rows in self.chunks():
                best = torch.cat([best, product(queries, rows.T)], dim=1)
                best = best.topk(min(depth, best.shape[1]), sorted=False).values
            self.last = queries.clone(), best.sort(descending=True).values
        return self.last[1][:, :k].clone()


class Neighbours:
    """Call it on queries for the k largest inner products of each with the bank, largest first."""

    def __init__(self, bank: Bank, k: int) -> None:
        self.bank, self.k = bank, k
        bank.users.add(self)

    def __call__(self, queries: Tensor) -> Tensor:
        return self.bank.search(queries.float(), self.k)
