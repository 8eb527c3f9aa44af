"""What a model's `train` gets."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from oodbench.contract.batch import Batch
from oodbench.contract.outputs import Outputs
from oodbench.data.sources import Rows


@dataclass(frozen=True)
class Training:
    """The outputs of the base model on `id.train` and `id.val`. Without a base, batches hold `inputs`.

    The stages are on `device` and in training mode, and gradients are on.
    """

    train: Outputs
    val: Outputs | None
    seed: int
    device: torch.device
    # `view(n)` is `train` on the n-th augmented view of each image, from 1. It is the same for every model and seed.
    view: Callable[[int], Outputs]
    _load: Callable[[Outputs, Sequence[Rows]], Iterator[Batch]]
    _epochs: Callable[[int, Sequence[Any]], Iterator[int]]
    _autocast: Callable[[], AbstractContextManager[Any]]
    _scaler: torch.amp.GradScaler

    def epochs(self, count: int, *kept: Any) -> Iterator[int]:
        """Count through the epochs. A killed run resumes after the last one finished, to the same weights.

        The stages are saved after each, along with `kept`: optimisers, schedulers, and dicts of tensors and JSON
        values. The generators of torch, NumPy and Python are seeded anew for each epoch, so draw from those alone.
        """
        return self._epochs(count, [self._scaler, *kept])

    def batches(self, size: int, view: int = 0) -> Iterator[Batch]:
        """One shuffled pass over `train`, or over an augmented view of it. Images are decoded ahead."""
        outputs = self.view(view) if view else self.train
        chunks = torch.randperm(len(outputs)).tensor_split(math.ceil(len(outputs) / size))
        return self._load(outputs, [chunk.numpy() for chunk in chunks])

    def step(self, optimiser: torch.optim.Optimizer, loss: Callable[..., Tensor], *arguments: Any) -> None:
        """One step down `loss(*arguments)`, which is computed in the run's precision."""
        optimiser.zero_grad()
        with self._autocast():
            value = loss(*arguments)
        self._scaler.scale(value).backward()
        self._scaler.step(optimiser)
        self._scaler.update()
