"""Large matrix products."""

import torch
from torch import Tensor

# Below this many multiplications, waking a second pool of threads costs more than it saves.
LARGE = 1 << 26


def product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`. On a CPU it goes through NumPy, which is quicker on AMD processors and halves `x.T @ x`."""
    plain = all(
        side.ndim == 2 and side.is_cpu and side.dtype in (torch.float32, torch.float64) and not side.requires_grad
        for side in (left, right)
    )
    if plain and left.numel() * right.shape[1] >= LARGE:
        return torch.from_numpy(left.numpy() @ right.numpy())
    return left @ right
