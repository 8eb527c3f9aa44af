"""What probes share: checks on the network, and input gradients for images and for bags."""

from collections.abc import Callable

import torch
from torch import Tensor

from oodbench import Batch, Network, Skip


def require(network: Network, *names: str) -> None:
    for name in names:
        if name not in network.shapes:
            raise Skip(f"needs {name}, which the model does not give")


def gradient(objective: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
    """Of each sample's objective. Samples do not interact, so one backward pass through the sum gives them all."""
    with torch.enable_grad():
        leaf = inputs.detach().clone().requires_grad_()
        return torch.autograd.grad(objective(leaf).sum(), leaf)[0]


def largest(values: Tensor, batch: Batch, share: float) -> Tensor:
    """A mask of that share of each sample's values, and at least one. A bag's values span all its instances."""
    masks = []
    for sample in values.split(batch.sizes.tolist() if "instances" in batch else 1):
        flat = sample.flatten()
        chosen = flat.topk(max(1, int(share * len(flat))), sorted=False).indices
        masks.append(torch.zeros_like(flat).index_fill_(0, chosen, 1))
    return torch.cat(masks).view(values.shape)
