"""Principal axes, found once in a run for all the methods and grid points that use them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Generic, TypeVar

import torch
from pydantic import Field
from torch import Tensor

from oodbench import Outputs, Skip
from oodbench_plugins.postprocessors.whitening import NOISE

T = TypeVar("T")
Dimension = Annotated[int, Field(gt=0)]


@dataclass(frozen=True)
class Named(Generic[T]):
    """Work for `Reference.shared` that builds on other shared statistics. Its name stands for it."""

    name: str
    compute: Callable[[], T] = field(compare=False, repr=False)

    def __call__(self, _outputs: Outputs) -> T:
        return self.compute()


def principal_axes(moment: Tensor) -> tuple[Tensor, int]:
    """The eigenvectors as columns, the largest first, and how many of them the data spans."""
    values, vectors = torch.linalg.eigh(moment)
    return vectors.flip(1), int((values > NOISE * values[-1]).sum())


def subspace_size(dim: int | None, usual: int, rank: int) -> int:
    """`dim` if it leaves some of the data outside the subspace. By default `usual`, up to half of the rank."""
    size = max(1, min(usual, rank // 2)) if dim is None else dim
    if size >= rank:
        raise Skip(f"dim = {size} is not below the {rank} dimensions that the ID features span")
    return size
