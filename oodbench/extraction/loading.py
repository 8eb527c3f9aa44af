"""The columns that a data set gives by itself: a network's inputs, or outputs that were computed elsewhere."""

from __future__ import annotations

import multiprocessing
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from oodbench import progress
from oodbench.contract.network import Stage
from oodbench.data.samples import Samples
from oodbench.data.sources import Rows
from oodbench.errors import DataError, UserError
from oodbench.extraction.hardware import Hardware

# Fewer samples than this are decoded sooner than processes are started.
WORTH_LOADERS = 256


@dataclass(frozen=True)
class Given:
    samples: Samples
    name: str

    def ensure(self, rows: Rows) -> None:
        pass

    def read(self, rows: Rows) -> Tensor:
        values = self.samples.source.column(self.name, self.samples.rows[rows])
        return torch.from_numpy(np.require(values, np.float32, ["C", "W"]))


class _Prepared(Dataset[Any]):
    def __init__(self, prepare: Callable[[Rows], Tensor]) -> None:
        self.prepare = prepare

    def __getitem__(self, rows: Rows) -> Tensor | str:
        try:
            return self.prepare(rows)
        except UserError as error:
            return str(error)  # raised here, it would come back wrapped in a traceback


class Inputs:
    """Raw samples, prepared by a model's first stage. A view above 0 is augmented, the same way every time."""

    def __init__(self, samples: Samples, stage: Stage, view: int, hardware: Hardware) -> None:
        self.samples, self.stage, self.view, self.hardware = samples, stage, view, hardware
        self._planned: deque[Rows] = deque()
        self._loaded: Iterator[Tensor | str] = iter(())

    def ensure(self, rows: Rows) -> None:
        pass

    def read(self, rows: Rows) -> Tensor:
        prepared = self._next(rows) if self._planned and np.array_equal(self._planned[0], rows) else self.prepare(rows)
        return self.stage.normalize(prepared.to(self.hardware.device, non_blocking=prepared.is_pinned()))

    def prepare(self, rows: Rows) -> Tensor:
        tensors = []
        for row in rows.tolist():
            rng = np.random.default_rng([int(self.samples.digests[row]), self.view]) if self.view else None
            tensors.append(self.stage.prepare(self.samples.read(row), rng))
            if tensors[-1].shape != tensors[0].shape:
                ids = self.samples.ids
                raise DataError(
                    f"'{ids[rows[0]]}' and '{ids[row]}' differ in size, and the model does not resize them."
                )
        return torch.stack(tensors)

    @contextmanager
    def loading_ahead(self, batches: Sequence[Rows]) -> Iterator[None]:
        """Inside, other processes decode these batches while the network works."""
        forks = "fork" in multiprocessing.get_all_start_methods() and not multiprocessing.current_process().daemon
        if self.hardware.loaders and forks and sum(map(len, batches)) >= WORTH_LOADERS:
            with warnings.catch_warnings(action="ignore"):
                loader = DataLoader(
                    _Prepared(self.prepare),
                    batch_size=None,
                    sampler=batches,
                    num_workers=min(self.hardware.loaders, len(batches)),
                    pin_memory=self.hardware.device.type == "cuda",
                    multiprocessing_context="fork",
                    generator=torch.Generator(),
                )
                self._planned, self._loaded = deque(batches), iter(loader)
        try:
            yield
        finally:
            self._planned, self._loaded = deque(), iter(())

    def _next(self, rows: Rows) -> Tensor:
        self._planned.popleft()
        loaded = next(self._loaded)
        if isinstance(loaded, str):
            raise DataError(loaded)
        return loaded


def loader_died(error: BaseException) -> bool:
    """Torch reports it from a signal handler, at whatever line is running, and only by its words."""
    died = isinstance(error, RuntimeError) and "DataLoader worker" in str(error)
    if died or isinstance(error, ConnectionError | EOFError):
        progress.say("warning: a loader process died, so the images are decoded in this one.")
        return True
    return False
