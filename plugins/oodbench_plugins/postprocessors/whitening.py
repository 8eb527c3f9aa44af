"""Mahalanobis distances under a pseudo-inverse or a ridge, without an eigendecomposition."""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from scipy.linalg import lapack
from torch import Tensor

from oodbench import Skip, product

# A direction with less than this share of the largest variance holds only the rounding of float32 features.
NOISE = 1e-9

Ridge = Annotated[float, Field(ge=0)]  # added to every variance, in units of their mean


def default_ridge(covariance: Tensor, largest: Tensor, samples: int, per_direction: int) -> float:
    """0, unless there are fewer samples than so many for each direction that varies.

    The smallest variances are then far too small, and their inverses would rule the distance.
    """
    width = len(covariance)
    if samples >= per_direction * width or samples >= per_direction * whitening(covariance, largest).shape[1]:
        return 0.0
    return float(f"{width / samples:.3g}")


def with_ridge(covariance: Tensor, variance: Tensor) -> Tensor:
    return covariance.diagonal_scatter(covariance.diagonal() + variance) if variance else covariance


def whitening(covariance: Tensor, largest: Tensor) -> Tensor:
    """A width × rank matrix A with A·Aᵀ = Σ⁺. Variances that are noise beside `largest` count as zero."""
    floor = NOISE * float(largest)
    if covariance.diagonal().max() <= floor:
        raise Skip("needs training features that vary")
    # Cholesky with pivoting gives Σ = R·Rᵀ, where R has a column for each direction that varies.
    factor, pivots, rank, _ = lapack.dpstrf(covariance.cpu().numpy().T, tol=floor, lower=True)
    root = np.tril(factor[:, :rank])
    if rank == len(root):
        inverse = torch.from_numpy(lapack.dtrtri(root.T, overwrite_c=True)[0])
    else:
        tall = torch.from_numpy(root)
        inverse = product(tall, torch.cholesky_inverse(torch.linalg.cholesky(product(tall.T, tall))))
    return inverse[torch.from_numpy(pivots.argsort())].to(covariance.device)


def squared_distances(features: Tensor, origin: Tensor, whiten: Tensor, means: Tensor) -> Tensor:
    """From each feature to each of the means, which are whitened already."""
    white = product(features - origin, whiten)
    return product(white, means.T).mul_(-2).add_(means.square().sum(1)).add_(white.square().sum(1, keepdim=True))
