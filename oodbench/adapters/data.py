"""Torch data sets, loaders and arrays as a Dataset."""

import random
from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xxhash
from numpy.typing import NDArray
from torch import Tensor
from torch.utils import data as torch_data

from oodbench import progress
from oodbench.cache.serialization import bytes_of
from oodbench.contract.plugins import Dataset
from oodbench.data.samples import Samples
from oodbench.data.sources import Rows, Source
from oodbench.errors import DataError

LABEL_KEYS = ("labels", "label", "targets", "target", "y")
# These only shuffle, repeat or share out the samples. Any other sampler says which samples are meant.
SHUFFLERS = (torch_data.RandomSampler, torch_data.WeightedRandomSampler, torch_data.DistributedSampler)
TRIED_TWICE, READ_AT_ONCE = 8, 64


class Loaded(Dataset):
    """Samples that the caller holds."""

    def __init__(self, samples: Samples) -> None:
        super().__init__()
        self._samples = samples

    def load(self, root: Path) -> Samples:
        return self._samples


def digest_tensor(tensor: Tensor) -> int:
    seed = xxhash.xxh3_64_intdigest(f"{tuple(tensor.shape)}{tensor.dtype}".encode())
    return xxhash.xxh3_64_intdigest(bytes_of(tensor), seed)


def as_array(values: Any) -> NDArray[Any]:
    if not isinstance(values, Tensor):
        return np.asarray(values)
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)


def outputs_from(given: Any, labelled: bool) -> Samples:
    """`features`, `(features, labels)`, or a mapping of `features`, `logits` and `labels`."""
    if isinstance(given, torch_data.Dataset | torch_data.DataLoader):
        raise DataError("a torch data set needs a model. Without one, give arrays of features or logits.")
    parts = given if isinstance(given, tuple) else (given,)
    named = given if isinstance(given, Mapping) else dict(zip(("features", "labels"), parts, strict=False))
    arrays = {name: as_array(values) for name, values in named.items() if values is not None}
    labels = arrays.pop("labels", None)
    if not arrays or len(parts) > 2 or any(rows.ndim < 2 or rows.dtype.kind not in "fiu" for rows in arrays.values()):
        raise DataError("give N×D numbers: features, (features, labels), or a dict of features, logits and labels.")
    return Samples.from_outputs(arrays, labels if labelled else None)


@dataclass(frozen=True)
class Items(torch_data.Dataset[tuple[Tensor, Any]]):
    """Some rows of a data set, each as a network's input and its label."""

    dataset: Any
    rows: Sequence[int]
    collate: Callable[[list[Any]], Any] | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, position: int) -> tuple[Tensor, Any]:
        item = self.dataset[self.rows[position]]
        inputs, label = _split(self.collate([item]) if self.collate else item)
        if not isinstance(inputs, Tensor | np.ndarray):
            raise DataError(f"its samples are {type(inputs).__name__}s. Give the data set a transform to tensors.")
        if self.collate:
            inputs, label = inputs[0], None if label is None else label[0]
        inputs = inputs.detach().cpu() if isinstance(inputs, Tensor) else torch.from_numpy(inputs.copy())
        label = label.squeeze().tolist() if isinstance(label, Tensor | np.ndarray | np.generic) else label
        return inputs.float() if inputs.is_floating_point() else inputs, label


def _split(item: Any) -> tuple[Any, Any]:
    if isinstance(item, Mapping):
        tensors = [key for key in item if key not in LABEL_KEYS and getattr(item[key], "ndim", 0) > 0]
        if not tensors:
            raise DataError(f"a sample has the keys {', '.join(item)}, and no tensor for the network among them.")
        label = next((item[key] for key in LABEL_KEYS if key in item), None)
        return item[max(tensors, key=lambda key: item[key].ndim)], label
    inputs, label, *_ = (*item, None) if isinstance(item, list | tuple) else (item, None)
    return inputs, label


@dataclass(frozen=True)
class Paired:
    inputs: Any
    labels: Any

    def __getitem__(self, row: int) -> tuple[Any, Any]:
        return self.inputs[row], self.labels[row]


@dataclass(frozen=True, eq=False)
class Tensors(Source):
    items: Items
    known: NDArray[np.uint64]
    stable: bool

    def digests(self, rows: Rows) -> NDArray[np.uint64]:
        return self.known[rows]

    def read(self, row: int) -> Tensor:
        inputs = self.items[row][0]
        if self.stable and digest_tensor(inputs) != self.known[row]:
            raise DataError(f"Sample {row} of a data set changed between two reads. Turn off its random transforms.")
        return inputs


def inputs_from(given: Any, labelled: bool, name: str) -> tuple[Samples, bool]:
    """The samples, and whether reading one again gives the same. Each is read once here, for its digest and label."""
    items = _items(given)
    if not len(items):
        raise DataError("it holds no samples.")
    stable = _is_stable(items)
    workers = given.num_workers if isinstance(given, torch_data.DataLoader) else 0
    found: list[tuple[int, Any]] = []
    with progress.bar(f"Reading {name}", len(items), "samples") as advance:
        for some in torch_data.DataLoader(items, READ_AT_ONCE, num_workers=workers, collate_fn=_digested):
            found += some
            advance(len(some))
    digests, labels = zip(*found, strict=True)
    source = Tensors(items, np.array(digests, np.uint64), stable)
    return Samples.from_source(source, np.array(items.rows), labels if labelled else None), stable


def _digested(items: list[tuple[Tensor, Any]]) -> list[tuple[int, Any]]:
    return [(digest_tensor(inputs), label) for inputs, label in items]


def _items(given: Any) -> Items:
    loader = given if isinstance(given, torch_data.DataLoader) else None
    dataset: Any = given if loader is None else loader.dataset
    if isinstance(dataset, tuple) and len(dataset) == 2:
        if len(dataset[0]) != len(dataset[1]):
            raise DataError(f"there are {len(dataset[0]):,} samples but {len(dataset[1]):,} labels.")
        return Items(Paired(*dataset), range(len(dataset[0])))
    streams = isinstance(dataset, torch_data.IterableDataset)
    if streams:
        dataset = list(dataset)
    if isinstance(dataset, str | Mapping) or not (isinstance(dataset, Sized) and hasattr(dataset, "__getitem__")):
        raise DataError("give a torch Dataset or DataLoader, a tensor of inputs, or (inputs, labels).")
    if loader is None or loader.batch_sampler is None:
        return Items(dataset, range(len(dataset)))
    everything = streams or isinstance(getattr(loader.batch_sampler, "sampler", None), SHUFFLERS)
    if everything:
        return Items(dataset, range(len(dataset)), loader.collate_fn)
    plain = type(loader.batch_sampler) is torch_data.BatchSampler
    drawn = loader.batch_sampler.sampler if plain else (row for rows in loader.batch_sampler for row in rows)  # type: ignore[attr-defined]
    return Items(dataset, sorted(set(map(int, drawn))), loader.collate_fn)


def _is_stable(items: Items) -> bool:
    """A transform that rarely acts still draws a number every time, and one with its own generator soon shows."""

    def generators() -> str:
        return str([random.getstate(), np.random.get_state()[2:], digest_tensor(torch.get_rng_state())])  # type: ignore[index]

    before = generators()
    first, second = (_digested([items[row] for row in range(min(TRIED_TWICE, len(items)))]) for _ in range(2))
    return first == second and generators() == before
