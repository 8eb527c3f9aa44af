"""A model's weights, for saving and for telling them from others."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from oodbench.cache.serialization import bytes_of


def digest_weights(stages: Iterable[nn.Module]) -> str:
    """Covers the values alone, whatever a library calls them. Detectors store it, so it stays the same."""
    digests = set()
    for stage in stages:
        loose = (value for part in stage.modules() for value in vars(part).values())
        tensors = (value for value in (*stage.state_dict().values(), *loose) if isinstance(value, Tensor))
        digests |= {hashlib.sha256(bytes_of(tensor)).digest() for tensor in tensors}
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()


def state_of(module: nn.Module) -> list[dict[str, Any]]:
    """Its state dictionary, and for each part what that leaves out: plain attributes and unsaved buffers."""

    def loose(part: nn.Module) -> dict[str, Any]:
        held = vars(part) | {name: part._buffers[name] for name in part._non_persistent_buffers_set}
        return {name: value for name, value in held.items() if type(value) in (bool, int, float, str, Tensor)}

    return [module.state_dict(), *map(loose, module.modules())]


def load_state(module: nn.Module, state: Sequence[dict[str, Any]]) -> None:
    device = next(module.parameters(), torch.empty(0)).device
    for part, loose in zip(module.modules(), state[1:], strict=False):
        for name, value in loose.items():
            setattr(part, name, value.to(device) if isinstance(value, Tensor) else value)
    module.load_state_dict(state[0])
