"""Classifiers of the torchvision library."""

import math
import sys
import warnings
from collections import OrderedDict
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torchvision import models

from oodbench import Classifier, Encoder, Recipe, Task, UserError, suggest, watch
from oodbench_plugins.models.checkpoints import (
    USUAL_CLASSES,
    Restorable,
    Uninitialised,
    first_convolution,
    implied_channels,
)
from oodbench_plugins.models.hub import not_downloaded
from oodbench_plugins.models.imagenet_classes import with_wordnet_ids

# Where the families keep their blocks, if not at the top.
TRUNKS = ("features", "encoder.layers", "trunk_output", "layers", "blocks")


class Torchvision(Restorable):
    """Any classifier of torchvision, with its pretrained weights or a checkpoint."""

    name: str
    weights: str = "DEFAULT"  # such as IMAGENET1K_V1; with a checkpoint, it picks only the preprocessing

    def build(self, task: Task) -> Encoder:
        weights = self._weights()
        preset = weights.transforms()
        own = Recipe(
            size=preset.crop_size[0],
            resize=preset.resize_size[0],
            interpolation=preset.interpolation.value,
            mean=tuple(preset.mean),
            std=tuple(preset.std),
        )
        if self.checkpoint:
            return self._restored(self.checkpoint, own)
        self.refuse_checkpoint_options()
        recipe = own.changed(self.preprocess)
        if self.name.startswith(("vit_", "maxvit_")) and recipe.size != own.size:
            raise UserError(f"These weights of {self.name} read only {own.size} pixels. Leave out preprocess.size.")
        return stage_of(self._pretrained(weights), recipe)

    def _weights(self) -> Any:
        if self.name not in (names := models.list_models(models)):
            raise UserError(f"torchvision has no classifier '{self.name}'. {suggest(self.name, names)}")
        choices = models.get_model_weights(self.name).__members__
        if self.weights.upper() not in choices:
            raise UserError(f"{self.name} has no weights '{self.weights}'. Choose from: {', '.join(choices)}.")
        return choices[self.weights.upper()]

    def _restored(self, path: Path, own: Recipe) -> Encoder:
        network, classes = self.restore(path, self._make, self._implied)
        channels, size = first_convolution(network)[1].in_channels, getattr(network, "image_size", None)
        return stage_of(network, self.recipe_for(own, channels, size), classifies=classes > 0)

    def _make(self, classes: int, channels: int | None = None, old_stem: bool = False, **options: Any) -> nn.Module:
        if self.name in ("googlenet", "inception_v3"):
            # What torchvision itself sets when it loads the pretrained weights that such a checkpoint starts from.
            options |= {"transform_input": channels is None, "init_weights": False}
        network: nn.Module = models.get_model(self.name, num_classes=classes or USUAL_CLASSES, **options)
        if old_stem:
            _use_first_version(network)
        if channels:
            name, layer = first_convolution(network)
            shape = layer.out_channels, layer.kernel_size, layer.stride, layer.padding
            network.set_submodule(name, nn.Conv2d(channels, *shape, bias=layer.bias is not None))
        return network

    def _implied(self, network: Any, weights: dict[str, Tensor]) -> dict[str, Any]:
        options: dict[str, Any] = {}
        if channels := implied_channels(network, weights):
            options["channels"] = channels
        if isinstance(network, models.GoogLeNet | models.Inception3):
            options["aux_logits"] = any(name.lower().startswith("aux") for name in weights)
        if isinstance(network, models.MNASNet) and "layers.0.weight" in weights:
            options["old_stem"] = len(weights["layers.0.weight"]) == 32 != network.layers[0].out_channels
        if isinstance(network, models.VisionTransformer) and "encoder.pos_embedding" in weights:
            size = math.isqrt(weights["encoder.pos_embedding"].shape[1] - 1) * network.patch_size
            options["image_size"] = (self.preprocess and self.preprocess.size) or size
        return options

    def _pretrained(self, weights: Any) -> nn.Module:
        file = Path(torch.hub.get_dir(), "checkpoints", Path(weights.url).name)
        try:
            # torch announces a download on standard output, which is kept for results.
            with Uninitialised(), redirect_stdout(sys.stderr):
                network: nn.Module = models.get_model(self.name, weights=weights)
        except OSError as error:
            raise not_downloaded(self.name, file, error, "give a checkpoint") from error
        watch(file)
        return network


def _use_first_version(network: nn.Module) -> None:
    """MNASNet once had a stem of one width, as in its official file, and goes back to it when it loads that version."""
    empty: Any = OrderedDict()
    empty._metadata = {"": {"version": 1}}
    with warnings.catch_warnings(action="ignore"):
        network.load_state_dict(empty, strict=False)


def blocks_of(network: nn.Module) -> list[str]:
    parts = dict(network.named_modules())
    trunk = next((name for name in TRUNKS if name in parts), "")
    children = {f"{trunk}.{name}".lstrip("."): child for name, child in parts[trunk].named_children()}
    if isinstance(network, models.SwinTransformer | models.ConvNeXt):
        return list(children)[1::2]  # the others only shrink the map
    nested = [name for name, child in children.items() if any(True for _ in child.children())]
    if isinstance(network, models.ResNet):
        return ["maxpool", *nested]  # with the stem, as in OpenOOD
    pools = [name for name, child in children.items() if isinstance(child, nn.MaxPool2d)]
    return [name for name in nested if not name.lower().startswith("aux")] or pools


def stage_of(network: nn.Module, recipe: Recipe, classifies: bool = True) -> Encoder:
    options = {"layers": blocks_of(network), "channels_last": isinstance(network, models.SwinTransformer)}
    if classifies:
        return with_wordnet_ids(Classifier(network, recipe, **options))
    return Encoder(network, recipe, **options)
