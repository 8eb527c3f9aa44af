"""What a data set gives by itself: a network's inputs, or outputs that were computed elsewhere."""

import multiprocessing
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from oodbench.cache.dependencies import recording
from oodbench.contract.batch import INSTANCES, Batch
from oodbench.contract.network import Stage
from oodbench.contract.outputs import Column, InMemory, Membership, Outputs
from oodbench.data.samples import Samples, spans
from oodbench.data.sources import Rows
from oodbench.errors import DataError, UserError
from oodbench.inference.hardware import Hardware

# Fewer samples than this are decoded sooner than processes are started.
WORTH_LOADERS = 256


@dataclass(frozen=True)
class Given(Column):
    samples: Samples

    def read(self, name: str, rows: Rows) -> Tensor:
        with recording(None):  # the samples' digests stand for their files
            values = self.samples.source.column(name, self.samples.rows[rows])
        return torch.from_numpy(np.require(values, np.float32, ["C", "W"]))


@dataclass(frozen=True)
class Inputs(Column, Dataset[Mapping[str, Tensor] | UserError]):
    """Raw samples, prepared by a model's first stage. A view above 0 is augmented, the same way every time."""

    samples: Samples
    stage: Stage
    view: int
    hardware: Hardware

    def read(self, name: str, rows: Rows) -> Tensor:
        return self.on_device(self[rows])[name]

    def __getitem__(self, rows: Rows) -> Mapping[str, Tensor] | UserError:
        """An error is returned, since one that a loader process raises comes back wrapped in a traceback."""
        try:
            return self._collate(rows, [self._prepare(row) for row in rows.tolist()])
        except UserError as error:
            return error

    def _collate(self, rows: Rows, prepared: list[object]) -> Mapping[str, Tensor]:
        try:
            return self.stage.collate(prepared)
        except DataError as error:
            ids = self.samples.ids[rows]
            raise DataError(f"Among the samples from '{ids[0]}' to '{ids[-1]}': {error}") from error

    def _prepare(self, row: int) -> object:
        with recording(None):
            sample = self.samples.read(row)
        rng = np.random.default_rng([int(self.samples.digests[row]), self.view]) if self.view else None
        return self.stage.prepare(sample, rng)

    def on_device(self, collated: Mapping[str, Tensor] | UserError) -> dict[str, Tensor]:
        if isinstance(collated, UserError):
            raise collated
        moved = {name: rows.to(self.hardware.device, non_blocking=rows.is_pinned()) for name, rows in collated.items()}
        return moved | {"inputs": self.stage.normalize(moved["inputs"])}


def inputs_of(samples: Samples, stage: Stage | None, names: Sequence[str], view: int, hardware: Hardware) -> Outputs:
    """`names` are those of the inputs that the first stage makes of a raw sample."""
    columns: dict[str, Column] = {"digests": InMemory(torch.from_numpy(samples.digests.view(np.int64)))}
    membership = None
    if bags := samples.bags:
        membership = Membership(inputs_of(bags.instances, stage, names, view, hardware), bags.members, bags.offsets)
    elif stage is not None and names:
        columns |= dict.fromkeys(names, Inputs(samples, stage, view, hardware))
    else:
        columns |= dict.fromkeys(samples.source.shapes, Given(samples))
    return Outputs(columns, np.arange(len(samples)), hardware.device, membership)


def load(outputs: Outputs, chunks: Sequence[Rows], decode: bool, repeated: bool = False) -> Iterator[Batch]:
    """The batches at these positions. With `decode`, other processes prepare their inputs while the network works."""
    if not decode:
        yield from map(outputs.batch, chunks)
        return
    bags = outputs.membership
    flat, wanted = bags.instances if bags else outputs, [outputs.rows[chunk] for chunk in chunks]
    inputs = flat.columns["inputs"]
    assert isinstance(inputs, Inputs)
    rows = [flat.rows[bags.members[spans(bags.offsets, own)[0]]] for own in wanted] if bags else wanted
    forks = "fork" in multiprocessing.get_all_start_methods() and not multiprocessing.current_process().daemon
    # Training starts its processes anew for each epoch.
    worthwhile = sum(map(len, rows)) >= WORTH_LOADERS * (16 if repeated else 1)
    workers = min(inputs.hardware.loaders, len(rows)) if forks and worthwhile else 0
    with warnings.catch_warnings(action="ignore"):
        loader = DataLoader(
            inputs,
            batch_size=None,
            sampler=rows,
            num_workers=workers,
            pin_memory=inputs.hardware.device.type == "cuda",
            multiprocessing_context="fork" if workers else None,
            generator=torch.Generator(),
        )
        loaded = iter(loader)
    for chunk, collated in zip(chunks, loaded, strict=True):
        named = {INSTANCES * bool(bags) + name: values for name, values in inputs.on_device(collated).items()}
        yield outputs.batch(chunk).replace(named)
