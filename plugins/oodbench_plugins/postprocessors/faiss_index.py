"""Approximate search through faiss, which is imported only when an index is asked for."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from oodbench import Outputs, UserError

TRAINING_BYTES = 1 << 30


def build(bank: Outputs, factory: str) -> Tensor:
    """The bytes of an index that holds the bank's features."""
    import faiss

    width = bank.batch([0]).features.shape[1]
    with _explained(f"build the index '{factory}' on {len(bank):,} features of width {width}"):
        index = faiss.index_factory(width, factory)
        if not index.is_trained:
            index.train(_array(bank.sample(TRAINING_BYTES // (4 * width)).load("features")))
        for batch in bank:
            index.add(_array(batch.features))
    return torch.from_numpy(faiss.serialize_index(index))


def load(serialised: Tensor, settings: str) -> Any:
    import faiss

    index = faiss.deserialize_index(serialised.cpu().numpy())
    with _explained(f"apply the search settings '{settings}'"):
        faiss.ParameterSpace().set_index_parameters(index, settings)  # type: ignore[arg-type]
    return index


def kth_distance(index: Any, queries: Tensor, k: int) -> Tensor:
    """The squared distance, as the index reckons it."""
    distances, rows = index.search(_array(queries), k)
    if (rows < 0).any():
        raise UserError(f"The index found fewer than {k} neighbours. Widen its search, as with `search: nprobe=32`.")
    return queries.new_tensor(distances[:, -1])


def _array(rows: Tensor) -> Any:
    return rows.float().contiguous().cpu().numpy()


@contextmanager
def _explained(action: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise UserError(f"faiss could not {action}: {str(error).rpartition(': ')[2]}") from error
