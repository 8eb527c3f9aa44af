"""Mahalanobis distances to the class means."""

from torch import Tensor

from oodbench import Batch, Postprocessor, Reference, Skip, product
from oodbench_plugins.postprocessors.features import unit_features
from oodbench_plugins.postprocessors.whitening import squared_distances, whitening


class MDS(Postprocessor):
    """Minus the squared Mahalanobis distance to the nearest class mean, under the pooled covariance."""

    paper = "Lee et al. 2018"
    needs = ("features", "train")

    def fit(self, data: Reference) -> None:
        self.classes = _gaussians(data, per_class=True)

    def score(self, batch: Batch) -> Tensor:
        return -squared_distances(batch.features, **self.classes).amin(1)


class RMDS(MDS):
    """Mahalanobis distance to the nearest class, relative to the distance under one Gaussian for all classes."""

    paper = "Ren et al. 2021"

    def fit(self, data: Reference) -> None:
        super().fit(data)
        if len(self.classes["means"]) < 2:
            raise Skip("needs labelled ID data with two or more classes")
        self.background = _gaussians(data, per_class=False)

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


def _gaussians(data: Reference, per_class: bool) -> dict[str, Tensor]:
    """Gaussians with one covariance, as the map that whitens them and their means under it."""
    moments = data.moments()
    covariance, means = (moments.within, moments.class_means) if per_class else (moments.covariance, moments.mean[None])
    whiten = whitening(covariance, moments.covariance.diagonal().max())
    return {"origin": moments.mean, "whiten": whiten, "means": product(means - moments.mean, whiten)}
