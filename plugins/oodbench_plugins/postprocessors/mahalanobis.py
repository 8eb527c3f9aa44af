"""Mahalanobis distances to the class means."""

from typing import ClassVar

from torch import Tensor

from oodbench import Batch, Moments, Postprocessor, Reference, Skip, product
from oodbench_plugins.postprocessors.features import unit_features
from oodbench_plugins.postprocessors.whitening import Ridge, default_ridge, squared_distances, whitening, with_ridge


class MDS(Postprocessor):
    """Minus the squared Mahalanobis distance to the nearest class mean, under the pooled covariance."""

    paper = "Lee et al. 2018"
    needs = ("features", "train")
    samples_per_direction: ClassVar[int] = 2  # with fewer, the default is a ridge

    ridge: Ridge | None = None

    def fit(self, data: Reference) -> None:
        moments = data.moments()
        if not (spare := moments.count - len(moments.classes)):
            raise Skip("needs features that vary within a class, and each class has one training sample")
        within, largest = moments.within, moments.covariance.diagonal().max()
        if self.ridge is None:
            self.ridge = default_ridge(within, largest, spare, self.samples_per_direction)
        self.fit_gaussians(moments, within, self.ridge * within.diagonal().mean())

    def fit_gaussians(self, moments: Moments, within: Tensor, added: Tensor) -> None:
        self.classes = _gaussians(moments, with_ridge(within, added), moments.class_means)

    def score(self, batch: Batch) -> Tensor:
        return -squared_distances(batch.features, **self.classes).amin(1)


class RMDS(MDS):
    """Mahalanobis distance to the nearest class, relative to the distance under one Gaussian for all classes."""

    paper = "Ren et al. 2021"
    samples_per_direction = 4  # a difference of two distances is the less certain

    def fit_gaussians(self, moments: Moments, within: Tensor, added: Tensor) -> None:
        if len(moments.classes) < 2:
            raise Skip("needs labelled ID data with two or more classes")
        super().fit_gaussians(moments, within, added)
        # Under one ridge, the directions that no sample spans cancel between the two distances.
        self.background = _gaussians(moments, with_ridge(moments.covariance, added), moments.mean[None])

    def score(self, batch: Batch) -> Tensor:
        return super().score(batch) + squared_distances(batch.features, **self.background)[:, 0]


class MDSPlusPlus(MDS):
    """`mds` on features of length 1."""

    paper = "Müller and Hein 2025"

    def fit(self, data: Reference) -> None:
        super().fit(data.derive(features=unit_features))

    def score(self, batch: Batch) -> Tensor:
        return super().score(batch.replace(features=unit_features(batch)))


class RMDSPlusPlus(MDSPlusPlus, RMDS):
    """`rmds` on features of length 1."""


def _gaussians(moments: Moments, covariance: Tensor, means: Tensor) -> dict[str, Tensor]:
    """Gaussians with one covariance, as the map that whitens them and their means under it."""
    whiten = whitening(covariance, moments.covariance.diagonal().max())
    return {"origin": moments.mean, "whiten": whiten, "means": product(means - moments.mean, whiten)}
