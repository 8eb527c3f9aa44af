"""Networks of the timm library."""

import math
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import timm
from huggingface_hub import try_to_load_from_cache
from timm.models import get_pretrained_cfg
from torch import nn

from oodbench import (
    Classifier,
    Encoder,
    Model,
    Preprocess,
    Recipe,
    Task,
    UserError,
    load_weights,
    read_checkpoint,
    watch,
)
from oodbench_plugins.models.checkpoints import Uninitialised, restore
from oodbench_plugins.models.hub import hub_folder, not_downloaded
from oodbench_plugins.models.imagenet_classes import with_wordnet_ids, wordnet_ids


class Timm(Model):
    """Any network of timm, with its pretrained weights or a checkpoint."""

    name: str  # such as resnet50.tv_in1k; the part after the dot picks the weights and their preprocessing
    checkpoint: Path | None = None
    preprocess: Preprocess | None = None

    watches_files = True

    def build(self, task: Task) -> Encoder:
        config = self._config()
        if (config.crop_mode == "border" or len(set(config.input_size[1:])) > 1) and not self.preprocess:
            raise UserError(f"{self.name} pads its images or reads oblong ones. Choose a square with `preprocess`.")
        recipe = recipe_of(config).changed(self.preprocess)
        # Position embeddings are made for one size.
        options = {"img_size": recipe.size} if config.fixed_input_size and recipe.size != config.input_size[-1] else {}
        if self.checkpoint:
            network = self._restored(self.checkpoint, config, options)
        else:
            network = self._pretrained(config, options)
        # timm keeps CLIP's projection in the place of a classifier.
        outputs = network.num_classes
        projects = "clip" in self.name and outputs == config.num_classes and not wordnet_ids(outputs)
        return stage_of(network, recipe, classifies=outputs > 0 and not projects)

    def _config(self) -> Any:
        try:
            config = get_pretrained_cfg(self.name)
        except RuntimeError:  # a known architecture with an unknown tag
            config = None
        if config is None:
            names = timm.list_pretrained() if "." in self.name else timm.list_models()
            nearest = get_close_matches(self.name.lower(), names, n=1)
            step = f"Did you mean '{nearest[0]}'?" if nearest else "timm.list_pretrained() gives the names."
            raise UserError(f"timm has no model '{self.name}'. {step}")
        return config

    def _restored(self, path: Path, config: Any, options: dict[str, Any]) -> Any:
        def make(classes: int) -> Any:
            return timm.create_model(self.name, num_classes=classes, **options)

        weights = read_checkpoint(path)
        if config.num_classes == 0 and not any(name.startswith(config.classifier) for name in weights):
            with Uninitialised():
                network = make(0)
            load_weights(network, weights, path)
            return network
        return restore(make, weights, path)

    def _pretrained(self, config: Any, options: dict[str, Any]) -> Any:
        if not config.has_weights:
            raise UserError(f"timm has no pretrained weights for '{self.name}'. Give a checkpoint.")
        folder = hub_folder(config.hf_hub_id or self.name)
        # Left to itself, timm asks the hub even for a file that it has.
        cached = config.hf_hub_id and try_to_load_from_cache(config.hf_hub_id, "model.safetensors")
        overlay = {"file": cached, "custom_load": False} if isinstance(cached, str) else None
        try:
            with Uninitialised():
                network = timm.create_model(self.name, pretrained=True, pretrained_cfg_overlay=overlay, **options)
        except OSError as error:
            raise not_downloaded(self.name, folder, error, "give a checkpoint") from error
        watch(folder)
        # Where the weights came from would otherwise count in the cache key.
        network.pretrained_cfg = network.default_cfg = config.to_dict()
        return network


def recipe_of(config: Any) -> Recipe:
    size = config.input_size[-1]
    return Recipe(
        size=size,
        resize=math.floor(size / config.crop_pct),
        squash=config.crop_mode == "squash",
        interpolation=config.interpolation,
        mean=tuple(config.mean),
        std=tuple(config.std),
    )


def stage_of(network: Any, recipe: Recipe, classifies: bool = True) -> Encoder:
    called = {name for name, part in network.named_modules() if not isinstance(part, nn.ModuleList)}
    blocks = [block["module"] for block in getattr(network, "feature_info", ()) if block["module"] in called]
    channels_last = getattr(network, "output_fmt", None) == "NHWC"
    if classifies:
        return with_wordnet_ids(Classifier(network, recipe, layers=blocks, channels_last=channels_last))
    return Encoder(network, recipe, layers=blocks, channels_last=channels_last)
