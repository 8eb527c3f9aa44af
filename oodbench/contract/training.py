"""What a model's `train` gets."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from oodbench import progress
from oodbench.caching import state
from oodbench.caching.cache import Cache, key_of
from oodbench.contract.outputs import Outputs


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
    _stages: torch.nn.Module
    _cache: Cache
    _key: str
    _label: str

    def epochs(self, count: int, *kept: Any) -> Iterator[int]:
        """Count through the epochs. A killed run resumes after the last one finished, to the same weights.

        The stages are saved after each, along with `kept`: optimisers, schedulers, and dicts of tensors and JSON
        values. Torch's generator is seeded anew for each epoch, so draw all random numbers from it.
        """
        parts, start = [self._stages, *kept], 0
        if stored := self._cache.read("weights", self.checkpoint):
            start, states = state.loads(stored)
            for part, saved in zip(parts, states, strict=True):
                part.update(saved) if isinstance(part, dict) else part.load_state_dict(saved)
        with progress.bar(f"Training {self._label}", count - start, "epochs") as advance:
            for epoch in range(start, count):
                torch.manual_seed(int(key_of(self.seed, epoch)[:15], 16))
                yield epoch
                states = [part if isinstance(part, dict) else part.state_dict() for part in parts]
                self._cache.write("weights", self.checkpoint, state.dumps([epoch + 1, states]))
                advance(1)

    @property
    def checkpoint(self) -> str:
        return f"{self._key}-unfinished"
