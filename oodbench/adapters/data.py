"""Torch data sets, loaders and arrays as a Dataset."""

import random
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xxhash
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils import data as torch_data

from oodbench import progress
from oodbench.adapters.calling import LABEL_KEYS, Calling, parts_of
from oodbench.adapters.pixel_scale import pixel_std
from oodbench.cache.serialization import bytes_of
from oodbench.contract.plugins import Dataset
from oodbench.data.samples import Samples
from oodbench.data.sources import Rows, Source
from oodbench.errors import DataError

# These only shuffle, repeat or share out the samples. Any other sampler says which samples are meant.
SHUFFLERS = (torch_data.RandomSampler, torch_data.WeightedRandomSampler, torch_data.DistributedSampler)
TRIED_TWICE, READ_AT_ONCE = 8, 64
COLUMNS = Tensor, np.ndarray, list, tuple  # parts of a collated batch that have a row for each sample


class Loaded(Dataset):
    """Samples that the caller holds, and what is to be said of them."""

    def __init__(self, samples: Samples, notes: Sequence[str] = ()) -> None:
        super().__init__()
        self.samples, self.notes = samples, notes

    def load(self, root: Path) -> Samples:
        for note in self.notes:
            warnings.warn(note, stacklevel=1)
        return self.samples


def as_array(values: Any) -> NDArray[Any]:
    if not isinstance(values, Tensor):
        return np.asarray(values)
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)


def outputs_from(given: Any, labelled: bool) -> Loaded:
    """`features`, `(features, labels)`, or a mapping of `features`, `logits` and `labels`."""
    if isinstance(given, torch_data.Dataset | torch_data.DataLoader):
        raise DataError("a torch data set needs a model. Without one, give arrays of features or logits.")
    parts = given if isinstance(given, tuple) else (given,)
    named = given if isinstance(given, Mapping) else dict(zip(("features", "labels"), parts, strict=False))
    arrays = {name: as_array(values) for name, values in named.items() if values is not None}
    labels = next((arrays.pop(key) for key in LABEL_KEYS if key in arrays), None)
    if "logits" in arrays and arrays["logits"].ndim == 1:
        arrays["logits"] = arrays["logits"][:, None]
    if not arrays or len(parts) > 2 or any(rows.ndim < 2 or rows.dtype.kind not in "fiu" for rows in arrays.values()):
        raise DataError("give N×D numbers: features, (features, labels), or a dict of features, logits and labels.")
    return Loaded(Samples.from_outputs(arrays, labels if labelled else None))


@dataclass(frozen=True)
class Item:
    """One sample of torch data."""

    inputs: dict[str, Tensor]
    label: Any
    raw: Any
    items: "Items"

    @property
    def digest(self) -> int:
        first, *others = map(_digest_tensor, self.inputs.values())
        return xxhash.xxh3_64_intdigest(repr(others).encode(), first) if others else first

    @staticmethod
    def collate(batch: Sequence["Item"]) -> dict[str, Tensor]:
        """Samples of unequal shapes go through their loader's collator, which pads them."""
        first = batch[0]
        if all(item.inputs[name].shape == values.shape for item in batch for name, values in first.inputs.items()):
            return {name: torch.stack([item.inputs[name] for item in batch]) for name in first.inputs}
        if first.items.collate is None:
            raise DataError("some differ in shape. Give a DataLoader whose collate_fn pads them, or batch_size=1.")
        parts = parts_of(first.items.collate([item.raw for item in batch]))
        return {name: _tensor(parts[key]) for name, key in first.items.calling.inputs.items()}


@dataclass(frozen=True)
class Items(torch_data.Dataset[Item]):
    """Some rows of a data set."""

    dataset: Any
    rows: Sequence[int]
    collate: Callable[[list[Any]], Any] | None = None
    calling: Calling = Calling({})  # noqa: RUF009 (it is frozen)
    input_std: list[float] | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, position: int) -> Item:
        parts = self.parts(raw := self.dataset[self.rows[position]])
        label = parts.get(self.calling.label(parts))
        label = label.squeeze().tolist() if isinstance(label, Tensor | np.ndarray | np.generic) else label
        return Item({name: _tensor(parts[key]) for name, key in self.calling.inputs.items()}, label, raw, self)

    def parts(self, raw: Any) -> dict[Any, Any]:
        if self.collate:
            return {key: part[0] for key, part in parts_of(self.collate([raw])).items() if isinstance(part, COLUMNS)}
        # A tokenizer gives lists of numbers.
        numbers = {k: p for k, p in parts_of(raw).items() if type(p) is list and p and isinstance(p[0], int | float)}
        return parts_of(raw) | {key: torch.tensor(part) for key, part in numbers.items()}


def _tensor(values: Any) -> Tensor:
    tensor = values.detach().cpu() if isinstance(values, Tensor) else torch.from_numpy(np.array(values))
    return tensor.float() if tensor.is_floating_point() else tensor


def _digest_tensor(tensor: Tensor) -> int:
    seed = xxhash.xxh3_64_intdigest(f"{tuple(tensor.shape)}{tensor.dtype}".encode())
    return xxhash.xxh3_64_intdigest(bytes_of(tensor), seed)


@dataclass(frozen=True)
class Paired:
    """Arrays with a row for each sample, or a mapping of such."""

    columns: Any

    def __len__(self) -> int:
        first = next(iter(self.columns.values())) if isinstance(self.columns, Mapping) else self.columns[0]
        return len(Paired(first) if isinstance(first, Mapping) else first)

    def __getitem__(self, row: int) -> Any:
        if isinstance(self.columns, Mapping):
            return {key: column[row] for key, column in self.columns.items()}
        return tuple((Paired(column) if isinstance(column, Mapping) else column)[row] for column in self.columns)


@dataclass(frozen=True, eq=False)
class TorchData(Source):
    items: Items
    known: NDArray[np.uint64]
    stable: bool  # whether reading a sample again gives the same
    largest_batch: int | None  # where the samples differ in shape, so that their loader's batch size counts

    def digests(self, rows: Rows) -> NDArray[np.uint64]:
        return self.known[rows]

    def read(self, row: int) -> Item:
        item = self.items[row]
        if self.stable and item.digest != self.known[row]:
            raise DataError(f"Sample {row} of a data set changed between two reads. Turn off its random transforms.")
        return item


def inputs_from(given: Any, module: nn.Module, labelled: bool, name: str) -> Loaded:
    """Each sample is read once here, for its digest and label."""
    items, loader = _items(given), given if isinstance(given, torch_data.DataLoader) else None
    if not len(items):
        raise DataError("it holds no samples.")
    parts = items.parts(items.dataset[items.rows[0]])
    items = replace(items, calling=(calling := Calling.of(module, parts)))
    items, stable = replace(items, input_std=pixel_std(items.dataset, _first(items))), _is_stable(items)
    found: list[tuple[int, Any, Any]] = []
    with progress.bar(f"Reading {name}", len(items), "samples") as advance:
        workers = 0 if loader is None else loader.num_workers
        for some in torch_data.DataLoader(items, READ_AT_ONCE, num_workers=workers, collate_fn=_described):
            found += some
            advance(len(some))
    digests, labels, shapes = zip(*found, strict=True)
    largest = None if len(set(shapes)) == 1 else getattr(loader, "batch_size", None) or 1
    source = TorchData(items, np.array(digests, np.uint64), stable, largest)
    notes = [] if stable else ["it has random transforms, so the results will vary, and nothing is cached."]
    if unused := [repr(key) for key in parts if key not in (*calling.inputs.values(), calling.label(parts))]:
        notes.append(f"the module does not take a sample's {', '.join(unused)}. A label goes second, or under 'label'.")
    return Loaded(Samples.from_source(source, np.array(items.rows), labels if labelled else None), notes)


def _first(items: Items) -> Iterator[Tensor]:
    return (items[row].inputs["inputs"] for row in range(min(TRIED_TWICE, len(items))))


def _described(items: list[Item]) -> list[tuple[int, Any, Any]]:
    return [(item.digest, item.label, tuple(each.shape for each in item.inputs.values())) for item in items]


def _items(given: Any) -> Items:
    loader = given if isinstance(given, torch_data.DataLoader) else None
    dataset: Any = given if loader is None else loader.dataset
    if isinstance(dataset, tuple) and len(set(counts := [len(Paired([column])) for column in dataset])) > 1:
        raise DataError(f"there are {counts[0]:,} samples but {counts[-1]:,} labels.")
    streams = isinstance(dataset, torch_data.IterableDataset)
    dataset = list(dataset) if streams else Paired(dataset) if isinstance(dataset, tuple | Mapping) else dataset
    if isinstance(dataset, str) or not (isinstance(dataset, Sized) and hasattr(dataset, "__getitem__")):
        raise DataError("give a torch Dataset or DataLoader, a tensor of inputs, or (inputs, labels).")
    if loader is None or loader.batch_sampler is None:
        return Items(dataset, range(len(dataset)))
    if streams or isinstance(getattr(loader.batch_sampler, "sampler", None), SHUFFLERS):
        return Items(dataset, range(len(dataset)), loader.collate_fn)
    plain = type(loader.batch_sampler) is torch_data.BatchSampler
    drawn = loader.batch_sampler.sampler if plain else (row for rows in loader.batch_sampler for row in rows)  # type: ignore[attr-defined]
    return Items(dataset, sorted(set(map(int, drawn))), loader.collate_fn)


def _is_stable(items: Items) -> bool:
    """A transform that rarely acts still draws a number every time, and one with its own generator soon shows."""

    def generators() -> str:
        return str([random.getstate(), np.random.get_state()[2:], _digest_tensor(torch.get_rng_state())])  # type: ignore[index]

    before = generators()
    first, second = (list(map(_digest_tensor, _first(items))) for _ in range(2))
    return first == second and generators() == before
