"""The network of Ilse et al. (2018): convolutions or a backbone, a linear embedder, pooling and a linear head."""

from typing import Literal

import torch
from torch import Tensor, nn

from oodbench import Batch, Head, ImageStage, Recipe, Stage, UserError

PoolingKind = Literal["attention", "mean", "max"]

KERNEL = 5
SMALLEST_SIDE = 16  # what two blocks bring down to one pixel


def _block(inputs: int, outputs: int) -> nn.Module:
    # ReLU and max-pooling commute, and this order leaves ReLU a quarter of the values.
    return nn.Sequential(nn.Conv2d(inputs, outputs, KERNEL), nn.MaxPool2d(2), nn.ReLU())


class Convolutions(ImageStage):
    """The trained stand-in for a backbone: an instance's `features` are its flattened maps."""

    def __init__(self, recipe: Recipe, channels: tuple[int, int]) -> None:
        super().__init__(recipe)
        if recipe.size < SMALLEST_SIDE:
            raise UserError(
                f"The convolutions need images of {SMALLEST_SIDE} pixels or more, and these have {recipe.size}. "
                f"Give the model preprocess: {{size: {SMALLEST_SIDE}}}."
            )
        self.transform = nn.Sequential(_block(recipe.channels, channels[0]), _block(*channels), nn.Flatten())
        side = ((recipe.size - KERNEL + 1) // 2 - KERNEL + 1) // 2
        self.shapes = {"features": (channels[1] * side**2,)}
        # On a CPU, a training step takes a quarter less time in this layout.
        self.to(memory_format=torch.channels_last)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        return {"features": self.transform(batch.inputs)}

    def layers(self) -> dict[str, nn.Module]:
        return {"block1": self.transform[0], "block2": self.transform[1]}


class Embedder(Stage):
    """From an instance's `features`, which stay in sight, to the `embedding` that is pooled."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.transform = nn.Sequential(nn.Linear(inputs, width), nn.ReLU())
        self.shapes = {"embedding": (width,)}

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        return {"embedding": self.transform(batch.features)}


class GatedAttention(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.value_and_gate = nn.Linear(width, 2 * hidden)
        self.weigh = nn.Linear(hidden, 1, bias=False)

    def forward(self, embedding: Tensor) -> Tensor:
        """One bag's weights, which sum to 1."""
        value, gate = self.value_and_gate(embedding).chunk(2, dim=1)
        return self.weigh(value.tanh() * gate.sigmoid()).squeeze(1).softmax(0)  # type: ignore[no-any-return]


class Pooling(Stage):
    """From the embeddings of a bag's instances to its `features` and `logits`."""

    pools = True

    def __init__(self, kind: PoolingKind, width: int, attention_width: int, classes: int) -> None:
        super().__init__()
        self.kind = kind
        self.attention = GatedAttention(width, attention_width) if kind == "attention" else None
        self.classifier = nn.Linear(width, classes)
        self.shapes = {"features": (width,), "logits": (classes,)}
        if self.attention:
            self.shapes = {**self.shapes, "instances.attention": ()}

    def pool(self, embedding: Tensor) -> dict[str, Tensor]:
        """The outputs for one bag."""
        if self.attention:
            weights = self.attention(embedding)
            outputs = {"features": weights[None] @ embedding, "instances.attention": weights}
        else:
            outputs = {"features": (torch.mean if self.kind == "mean" else torch.amax)(embedding, 0, keepdim=True)}
        return outputs | {"logits": self.classifier(outputs["features"])}

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        bags = [self.pool(embedding) for embedding in batch.instances.embedding.split(batch.sizes.tolist())]
        return {name: torch.cat([bag[name] for bag in bags]) for name in self.shapes}

    def head(self) -> Head:
        return Head.of(self.classifier)
