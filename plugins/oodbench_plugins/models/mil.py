"""A classifier of bags, trained as in Le Bescond et al. (2023)."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from PIL import Image
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from oodbench import Model, Outputs, Preprocess, Recipe, Stage, Task, Training, UserError
from oodbench_plugins.models.mil_stages import Convolutions, Embedder, Pooling, PoolingKind
from oodbench_plugins.models.supervised import class_count, require_labels

BAGS_READ_AT_ONCE = 64
HELD_BYTES = 1 << 30


class AttentionMIL(Model):
    """Gated attention over a bag's instances, on a trained CNN, a frozen backbone or stored features."""

    backbone: Model | None = None
    pooling: PoolingKind = "attention"
    width: PositiveInt = 500
    attention_width: PositiveInt = 128
    epochs: PositiveInt = 10
    learning_rate: PositiveFloat = 5e-5
    weight_decay: NonNegativeFloat = 1e-5
    augment: bool = True
    views: PositiveInt = 4  # with a backbone: the augmented views of each image, which take turns epoch by epoch
    # Without one, for images:
    channels: tuple[PositiveInt, PositiveInt] = (20, 50)
    angles: PositiveInt = 4  # of rotation, evenly spaced: 4 gives quarter turns, 360 any whole degree
    preprocess: Preprocess | None = None  # by default the ID images' own size and channels

    watches_files = True

    def validate(self) -> None:
        if self.backbone and self.preprocess:
            raise ValueError("The backbone reads the images, so move preprocess into it.")

    def views_needed(self) -> int:
        return min(self.views, self.epochs) if self.backbone and self.augment else 0

    def base(self) -> Model | None:
        return self.backbone

    def build(self, task: Task) -> Sequence[Stage]:
        if not task.bags:
            raise UserError("attention-mil classifies bags. Give it data sets of the kind `bags` or `slides`.")
        stages: list[Stage] = []
        if self.backbone is None and isinstance(task.example, Image.Image):
            side, half = min(task.example.size), (0.5,) * len(task.example.getbands())
            recipe = Recipe(size=side, resize=side, squash=True, mean=half, std=half).changed(self.preprocess)
            stages.append(Convolutions(recipe, self.channels))
        stages.append(Embedder(stages[0].shapes["features"][0] if stages else task.feature_width(), self.width))
        stages.append(Pooling(self.pooling, self.width, self.attention_width, class_count(task)))
        stages[-1].classes = task.classes
        return stages

    def train(self, stages: Sequence[Stage], training: Training) -> None:
        *unpooled, pooling = stages
        assert isinstance(pooling, Pooling)
        embed = nn.Sequential(*(stage.get_submodule("transform") for stage in unpooled))
        reads = "inputs" if isinstance(stages[0], Convolutions) else "features"

        def losses(bags: Outputs, augment: bool) -> Iterator[Tensor]:
            change: Callable[[Tensor], Tensor] = self._turned if augment and reads == "inputs" else nn.Identity()
            for batch in _held(bags, reads).batches(BAGS_READ_AT_ONCE):
                each = change(batch.instances[reads]).split(batch.sizes.tolist())
                for instances, label in zip(each, batch.labels[:, None], strict=True):
                    yield functional.cross_entropy(pooling.pool(embed(instances))["logits"], label, ignore_index=-1)

        require_labels(training.train)
        network = nn.ModuleList(stages)
        optimiser = torch.optim.Adam(
            network.parameters(), self.learning_rate, weight_decay=self.weight_decay, fused=True
        )
        best: dict[str, Any] = {"loss": math.inf}
        for epoch in training.epochs(self.epochs, optimiser, best):
            bags = training.view(1 + epoch % self.views) if self.backbone and self.augment else training.train
            for loss in losses(bags.take(torch.randperm(len(bags)).numpy()), self.augment):
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
            if training.val is not None:
                with torch.no_grad():
                    # An unlabelled bag has a loss of NaN.
                    val_loss = float(torch.stack(list(losses(training.val, augment=False))).nanmean())
                if val_loss < best["loss"]:
                    best.update(loss=val_loss, weights=copy.deepcopy(network.state_dict()))
        if "weights" in best:
            network.load_state_dict(best["weights"])

    def _turned(self, images: Tensor) -> Tensor:
        """Each image at a random angle, mirrored along either axis or not."""
        angle = torch.randint(self.angles, [len(images)]) * (2 * math.pi / self.angles)
        rotation = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], dim=1).view(-1, 2, 2)
        mirror = torch.randint(2, [len(images), 2, 1]) * 2 - 1
        affine = functional.pad(mirror * rotation, [0, 1]).to(images.device)
        grid = functional.affine_grid(affine, list(images.shape), align_corners=False)
        return functional.grid_sample(images, grid, padding_mode="reflection", align_corners=False)


def _held(bags: Outputs, name: str) -> Outputs:
    """With this output of the instances in memory if it fits, so that one in many bags is read only once."""
    assert bags.membership
    instances = bags.membership.instances
    if len(instances) * instances.batch([0])[name].nbytes > HELD_BYTES:
        return bags
    return replace(bags, membership=replace(bags.membership, instances=Outputs.of(**{name: instances.load(name)})))
