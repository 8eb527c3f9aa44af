"""A Gaussian mixture over the leading principal components."""

from typing import Annotated

import torch
from pydantic import Field
from sklearn.mixture import GaussianMixture
from torch import Tensor

from oodbench import Batch, Postprocessor, Reference, Skip, product
from oodbench_plugins.postprocessors.softmax import energy
from oodbench_plugins.postprocessors.spectrum import Dimension, Named, principal_axes, subspace_size
from oodbench_plugins.postprocessors.whitening import squared_distances


class GMM(Postprocessor):
    """The log-density, up to a constant, of a mixture with one covariance, fitted to PCA-reduced features."""

    needs = ("features", "train")
    random = True

    dim: Dimension | None = None  # by default 50
    components: Annotated[int, Field(gt=0)] | None = None  # by default 50, or fewer for few samples
    samples: Annotated[int, Field(gt=1)] = 50_000  # the most training samples to fit the mixture on

    def fit(self, data: Reference) -> None:
        moments, chosen = data.moments(), data.train.sample(self.samples, data.seed)
        axes, rank = data.shared(
            Named("axes of the covariance", lambda: principal_axes(moments.covariance)), data.train
        )
        self.dim = subspace_size(self.dim, 50, rank)
        self.components = self.components or _default_components(len(chosen), len(moments.classes))
        if self.components >= len(chosen):
            raise Skip(f"components = {self.components} is not below the {len(chosen):,} samples")
        # At a fixed scale, the small ridge of the mixture means the same for any model.
        reduce = axes[:, : self.dim] / moments.covariance.trace().sqrt()
        reduced = torch.cat([product(batch.features - moments.mean, reduce) for batch in chosen])
        mixture = GaussianMixture(
            self.components, covariance_type="tied", reg_covar=1e-9, random_state=data.seed % 2**32
        )
        mixture.fit(reduced.cpu().numpy())
        weights, means, whiten = map(
            reduced.new_tensor, (mixture.weights_, mixture.means_, mixture.precisions_cholesky_)
        )
        self.log_weights = weights.log()
        self.gaussians = {"origin": moments.mean, "whiten": reduce @ whiten, "means": means @ whiten}

    def score(self, batch: Batch) -> Tensor:
        return energy(self.log_weights - squared_distances(batch.features, **self.gaussians) / 2)


def _default_components(samples: int, classes: int) -> int:
    """One for every 20 samples. One that spans several classes has its centre among outliers, so 4 do for a class."""
    return max(1, min(50, max(samples // 20, min(classes, samples // 4))))
