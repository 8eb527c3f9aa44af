"""Matrix products through the quickest library at hand."""

import torch
from torch import Tensor

# Below this many multiplications, waking a second pool of threads costs more than it saves.
LARGE = 1 << 26
# Torch's BLAS leaves AVX-512 unused on AMD processors, where NumPy's is twice as fast.
NUMPY_IS_FASTER = torch.backends.cpu.get_cpu_capability() == "AVX512"


def product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`, through NumPy where that is quicker. It halves the work of `x.T @ x`, for one."""
    plain = all(
        side.ndim == 2 and side.is_cpu and side.dtype in (torch.float32, torch.float64) and not side.requires_grad
        for side in (left, right)
    )
    if plain and left.numel() * right.shape[1] >= LARGE and (NUMPY_IS_FASTER or left.data_ptr() == right.data_ptr()):
        return torch.from_numpy(left.numpy() @ right.numpy())
    return left @ right
