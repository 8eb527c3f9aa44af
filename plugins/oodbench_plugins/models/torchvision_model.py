"""Classifiers of the torchvision library."""

import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torchvision import models

from oodbench import Classifier, Model, Preprocess, Recipe, Task, UserError, read_checkpoint, suggest, watch
from oodbench_plugins.models.checkpoints import Uninitialised, restore
from oodbench_plugins.models.hub import not_downloaded
from oodbench_plugins.models.imagenet_classes import with_wordnet_ids

# Where the families keep their blocks, if not at the top.
TRUNKS = ("features", "encoder.layers", "trunk_output", "layers", "blocks")


class Torchvision(Model):
    """Any classifier of torchvision, with its pretrained weights or a checkpoint."""

    name: str
    weights: str = "DEFAULT"  # such as IMAGENET1K_V1; with a checkpoint, it picks only the preprocessing
    checkpoint: Path | None = None
    preprocess: Preprocess | None = None

    watches_files = True

    def build(self, task: Task) -> Classifier:
        weights = self._weights()
        preset = weights.transforms()
        own = Recipe(
            size=preset.crop_size[0],
            resize=preset.resize_size[0],
            interpolation=preset.interpolation.value,
            mean=tuple(preset.mean),
            std=tuple(preset.std),
        )
        recipe = own.changed(self.preprocess)
        if self.checkpoint:
            return stage_of(self._restored(self.checkpoint, recipe), recipe)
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

    def _restored(self, path: Path, recipe: Recipe) -> nn.Module:
        weights = read_checkpoint(path)
        make = partial(models.get_model, self.name)
        # What torchvision itself sets when it loads the pretrained weights that such a checkpoint starts from.
        if self.name.startswith("vit_"):
            make = partial(make, image_size=recipe.size)
        elif self.name in ("googlenet", "inception_v3"):
            auxiliary = any(name.lower().startswith("aux") for name in weights)
            make = partial(make, aux_logits=auxiliary, transform_input=True, init_weights=False)
        network: nn.Module = restore(lambda classes: make(num_classes=classes), weights, path)
        return network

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


def stage_of(network: nn.Module, recipe: Recipe) -> Classifier:
    channels_last = isinstance(network, models.SwinTransformer)
    return with_wordnet_ids(Classifier(network, recipe, layers=blocks_of(network), channels_last=channels_last))
