"""The part of a feature that lies outside the principal subspace of the ID features."""

from scipy.linalg import lstsq
from torch import Tensor

from oodbench import Batch, Postprocessor, Reference, Split, product
from oodbench_plugins.postprocessors.needs import waive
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
        usual = 1000 if len(axes) >= 2048 else 512 if len(axes) >= 768 else len(axes) // 2
        self.origin, self.outside = origin.float(), axes[:, subspace_size(self.dim, usual, rank) :].float()

    def residual(self, batch: Batch) -> Tensor:
        return product(batch.features.float() - self.origin, self.outside).square_().sum(1).double().sqrt()

    def score(self, batch: Batch) -> Tensor:
        return -self.residual(batch)


class ViM(Residual):
    """Energy less a virtual logit: the residual, scaled to the mean size of the largest logit."""

    grid = {"dim": [256, 1000]}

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
