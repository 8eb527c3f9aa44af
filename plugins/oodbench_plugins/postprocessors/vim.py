"""The part of a feature that lies outside the principal subspace of the ID features."""

from collections.abc import Mapping, Sequence

from scipy.linalg import lstsq
from torch import Tensor

from oodbench import Batch, Postprocessor, Reference, Split, product
from oodbench_plugins.postprocessors.needs import waive
from oodbench_plugins.postprocessors.sizes import PUBLISHED_SAMPLES
from oodbench_plugins.postprocessors.softmax import energy
from oodbench_plugins.postprocessors.spectrum import Dimension, Named, principal_axes, subspace_size


class Residual(Postprocessor):
    """Minus the length of the feature outside the principal subspace, about the point where all logits are zero."""

    paper = "Wang et al. 2022"
    needs = ("features", "head", "train")

    dim: Dimension | None = None  # by default 1000 from 2,048 features, 512 from 768, else half of them
    fit_on: Split = "train"

    def validate(self) -> None:
        if self.fit_on == "val":
            waive(self, "train")

    def fit(self, data: Reference) -> None:
        head = data.head

        def decompose() -> tuple[Tensor, Tensor, int]:
            weight, bias = head.weight.double(), head.bias.double()
            origin = weight.new_tensor(lstsq(weight.cpu(), -bias.cpu(), cond=1e-6, lapack_driver="gelsy")[0])
            return origin, *principal_axes(data.moments(self.fit_on).about(origin))

        origin, axes, rank = data.shared(Named("axes about the head's origin", decompose), data.split(self.fit_on))
        self.dim = subspace_size(self.dim, self.usual_dim(len(axes), len(data.split(self.fit_on))), rank)
        self.origin, self.outside = origin.float(), axes[:, self.dim :].float()

    def usual_dim(self, width: int, samples: int) -> int:
        return 1000 if width >= 2048 else 512 if width >= 768 else width // 2

    def residual(self, batch: Batch) -> Tensor:
        return product(batch.features.float() - self.origin, self.outside).square_().sum(1).double().sqrt()

    def score(self, batch: Batch) -> Tensor:
        return -self.residual(batch)


class ViM(Residual):
    """Energy less a virtual logit: the residual, scaled to the mean size of the largest logit."""

    grid = {"dim": [256, 1000]}

    def usual_dim(self, width: int, samples: int) -> int:
        """With many axes for the samples, these lie nearer the subspace than new ones, and the scale is overrated."""
        return min(super().usual_dim(width, samples), samples // 10)

    def grid_for(self, data: Reference) -> Mapping[str, Sequence[int]]:
        width, samples = data.shapes["features"][-1], len(data.split(self.fit_on))
        if samples >= PUBLISHED_SAMPLES and min(self.grid["dim"]) <= 0.75 * width:
            return self.grid
        usual = self.usual_dim(width, samples)
        return {"dim": sorted({max(1, round(usual * factor)) for factor in (0.25, 0.5, 1, 1.5)})}

    def fit(self, data: Reference) -> None:
        super().fit(data)
        logits = residuals = 0.0
        for batch in data.split(self.fit_on):
            logits += float(batch.logits.amax(1).double().sum())
            residuals += float(self.residual(batch).sum())
        # With its sign, a head whose logits are mostly negative would reward a large residual.
        self.alpha = abs(logits) / residuals

    def score(self, batch: Batch) -> Tensor:
        return energy(batch.logits) - self.alpha * self.residual(batch)
