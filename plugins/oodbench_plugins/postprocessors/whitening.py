"""Mahalanobis distances under a pseudo-inverse, without an eigendecomposition."""

import numpy as np
import torch
from scipy.linalg import lapack
from torch import Tensor

from oodbench import Skip, product

# A direction with less than this share of the largest variance holds only the rounding of float32 features.
NOISE = 1e-9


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
