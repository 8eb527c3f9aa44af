"""A model's stages, and the network that they form."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from oodbench.contract.batch import Batch
from oodbench.contract.linalg import product
from oodbench.errors import DataError, Skip, UserError

LogitForm = Literal["logits", "probabilities", "log-probabilities", "sigmoids"]


@dataclass(frozen=True)
class Task:
    """What a model may know when it is built."""

    classes: tuple[str, ...]  # the ID class names; `labels` are positions here
    shapes: Mapping[str, tuple[int, ...]]  # the outputs of the base model or of the data, with the shape of one row
    example: Any  # one raw ID sample (for bags, an instance), or None if the data holds outputs
    bags: bool
    # What the data's own `logits` hold. With None, a model's logits are also left as they are.
    logit_form: LogitForm | None = None

    def feature_width(self, remedy: str = "Give it a `backbone`, or data sets that hold features.") -> int:
        if len(self.shapes.get("features", ())) != 1:
            raise UserError(f"This model reads one vector of features per sample, and gets none. {remedy}")
        return self.shapes["features"][0]


@dataclass(frozen=True)
class Head:
    """The linear map from `features` to `logits`."""

    weight: Tensor  # classes × width
    bias: Tensor

    @classmethod
    def of(cls, layer: nn.Linear | nn.Conv2d) -> Head:
        weight = layer.weight.detach().flatten(1)
        return cls(weight, weight.new_zeros(len(weight)) if layer.bias is None else layer.bias.detach())

    def __call__(self, features: Tensor) -> Tensor:
        return product(features, self.weight.to(features.dtype).T) + self.bias.to(features.dtype)


class Stage(nn.Module):
    """One differentiable step of a model. `forward` takes a Batch and returns named tensors.

    The first stage reads `batch.inputs`; later ones read the outputs of those before. An output hides an earlier one
    of the same name. The prediction is the output `predictions` if there is one, else the largest of `logits`.
    """

    # The outputs of `forward` that are stored, with the shape of one row. Any other stays on the device, for the
    # model's next stages alone. An empty batch is never passed.
    shapes: Mapping[str, tuple[int, ...]] = {}
    # A pooling stage reads `batch.instances` and `batch.sizes`, and returns a row per bag, or a row per instance under
    # a name such as "instances.attention". On bags, the stages before it see each distinct instance once.
    pools: bool = False
    # The names of the classes that it predicts, in order, where they are known.
    classes: Sequence[str] | None = None
    # Whether its `logits` are just those that came with the data, which may be probabilities.
    keeps_logits: bool = False
    # What `normalize` divides by, so that a step in pixels can be taken on `inputs`.
    input_std: Tensor | float = 1.0

    def forward(self, batch: Batch) -> Mapping[str, Tensor]:
        raise NotImplementedError

    def prepare(self, sample: Any, rng: np.random.Generator | None) -> Any:
        """First stage only: one raw sample as a tensor of a fixed shape, best kept as uint8, or as `collate` wants it.

        It runs on the CPU, maybe in a forked process. With `rng`, return an augmented view, drawn from it alone.
        """
        raise NotImplementedError

    def collate(self, prepared: list[Any]) -> Mapping[str, Tensor]:
        """First stage only: some results of `prepare` as `inputs`, with any further inputs, such as a padding mask."""
        if len({sample.shape for sample in prepared}) > 1:
            raise DataError("some differ in size, and the model does not resize them.")
        return {"inputs": torch.stack(prepared)}

    def normalize(self, prepared: Tensor) -> Tensor:
        """First stage only: the collated `inputs`, on the device, as `forward` reads them."""
        return prepared.float()

    def head(self) -> Head | None:
        """The linear map from `features` to this stage's `logits`. It is checked against them before it is used."""
        return None

    def layers(self) -> Mapping[str, nn.Module]:
        """The inner blocks that probes may read, from shallow to deep. Maps are N×C×H×W or N×tokens×C."""
        return {}

    def for_inference(self, count: int) -> Stage:
        """A stage with the same outputs and layers, up to rounding, that is quicker over `count` samples.

        It need not give gradients.
        """
        return self


class Network(nn.Module):
    """All of a model's stages, as a probe gets it: a copy of its own, in evaluation mode."""

    def __init__(
        self,
        stages: Sequence[Stage],
        hidden: Collection[str] = (),
        quicker: Callable[[], Network | None] = lambda: None,
    ) -> None:
        super().__init__()
        self.hidden = hidden  # outputs of a base model that do not speak for this one
        self.stages = list(stages)
        self.registered = nn.ModuleList(stages)
        self._quicker = quicker

    @property
    def quick(self) -> Network:
        """For passes without gradients. It may be another copy, with all but `layers()` and dropout merged."""
        return self._quicker() or self

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: shape for stage in self.stages for name, shape in stage.shapes.items() if name not in self.hidden}

    @property
    def input_std(self) -> Tensor | float:
        std = self.stages[0].input_std
        return std.to(next(self.parameters(), std).device) if isinstance(std, Tensor) else std

    def layers(self) -> dict[str, nn.Module]:
        return {name: layer for stage in self.stages for name, layer in stage.layers().items()}

    def inputs(self, batch: Batch, name: str = "inputs") -> Tensor:
        """What the first stage reads. For bags it has a row per instance."""
        return (batch.instances if "instances" in batch else batch)[name]

    def forward(self, batch: Batch, **changed: Tensor) -> Batch:
        """Run every stage, with `inputs=...` in place of the batch's own if it is given.

        The name of any other output may be given too; the stages up to the last unpooled one that yields it are then
        left out.
        """
        bags = "instances" in batch
        flat, pooled = (batch.instances if bags else batch).replace(changed), None
        unpooled = next((i for i, stage in enumerate(self.stages) if stage.pools), len(self.stages))
        start = max((i + 1 for i in range(unpooled) if changed.keys() & self.stages[i].shapes.keys()), default=0)
        for stage in self.stages[start:]:
            if stage.pools:
                pooled = batch.replace(instances=flat)
            if pooled is None:
                flat = flat.replace(stage(flat))
            else:
                pooled = pooled.replace(stage(pooled))
        if pooled is not None:
            return pooled.without(self.hidden)
        return batch.replace(instances=flat) if bags else flat.without(self.hidden)

    @contextmanager
    def recording(self, names: Sequence[str] | None = None) -> Iterator[dict[str, Tensor]]:
        """Inside, each forward pass leaves the outputs of the named layers (by default all) in the dict."""
        layers, seen = self.layers(), dict[str, Tensor]()

        def keep(name: str, _module: nn.Module, _inputs: Any, output: Any) -> None:
            # A copy, since the next layer may work in place.
            seen[name] = torch.clone(output[0] if isinstance(output, tuple) else output)

        with ExitStack() as hooks:
            for name in layers if names is None else names:
                if name not in layers:
                    raise Skip(f"needs the layer '{name}'; the model has {', '.join(layers) or 'none'}")
                hooks.enter_context(layers[name].register_forward_hook(partial(keep, name)))
            yield seen
