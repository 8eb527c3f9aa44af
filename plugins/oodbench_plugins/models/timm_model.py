"""Networks of the timm library."""

import math
import warnings
from pathlib import Path
from typing import Annotated, Any

import timm
import torch
from pydantic import AfterValidator
from timm.models import VisionTransformer
from torch import Tensor, nn

from oodbench import Classifier, DataError, Encoder, Recipe, Task, UserError, watch
from oodbench_plugins.models.checkpoints import Restorable, Uninitialised, implied_channels
from oodbench_plugins.models.hub import not_downloaded
from oodbench_plugins.models.imagenet_classes import with_wordnet_ids
from oodbench_plugins.models.timm_sources import Source, as_folder, find_source

# These would load other weights than the spec shows, or return something else than one row for each image.
RESERVED = {"pretrained", "pretrained_cfg", "pretrained_cfg_overlay", "checkpoint_path", "features_only"}


class Timm(Restorable):
    """Any network of timm, with its pretrained weights or a checkpoint."""

    # Such as resnet50.tv_in1k, hf-hub:OWNER/NAME or local-dir:FOLDER.
    name: Annotated[str | Path, AfterValidator(as_folder)]
    args: dict[str, Any] | None = None  # for timm.create_model; a layer is given by its name, as in act_layer: SiLU

    averages = ("state_dict_ema", "model_ema")

    def validate(self) -> None:
        for name in RESERVED.intersection(self.args or ()):
            raise ValueError(f"`args` cannot hold {name}. The weights are chosen by `name` and `checkpoint`")

    def build(self, task: Task) -> Encoder:
        source = find_source(as_folder(self.name))
        config = source.config
        if (config.crop_mode == "border" or len(set(config.input_size[1:])) > 1) and not self.preprocess:
            raise UserError(f"{self.name} pads its images or reads oblong ones. Choose a square with `preprocess`.")
        args = (self.args or {}).items()
        options = {name: _layer_named(value) if name.endswith("_layer") else value for name, value in args}
        # Position embeddings are made for one size.
        size = self.preprocess and self.preprocess.size
        if config.fixed_input_size and size not in (None, config.input_size[-1]):
            options.setdefault("img_size", size)
        if self.checkpoint:
            network, outputs = self._restored(self.checkpoint, source, options)
        else:
            self.refuse_checkpoint_options()
            network = self._pretrained(source, options)
            outputs = network.num_classes
        # Where the weights came from would otherwise count in the cache key.
        network.pretrained_cfg = network.default_cfg = source.settings
        size = options.get("img_size")
        channels = options.get("in_chans", config.input_size[0])
        recipe = self.recipe_for(recipe_of(config), channels, size[-1] if isinstance(size, list) else size)
        fine_tuned = bool(self.checkpoint) and outputs == len(task.classes)
        classifies = outputs > 0 and (fine_tuned or not source.projects(outputs))
        stage = stage_of(network, recipe, classifies)
        if classifies and not self.checkpoint and len(source.classes) == outputs:
            stage.classes = source.classes
        return stage

    def _restored(self, path: Path, source: Source, options: dict[str, Any]) -> tuple[Any, int]:
        """It adds to `options` what the weights imply."""
        wanted = options.pop("num_classes", None)

        def make(classes: int, **implied: Any) -> Any:
            return self._create(source, **options | implied, num_classes=0 if wanted == 0 else classes)

        def implied(network: Any, weights: dict[str, Tensor]) -> dict[str, Any]:
            found = {name: value for name, value in _implied(network, weights).items() if name not in options}
            if found:
                warnings.warn(f"the tensors of {path.name} call for the args {found}, which are used.", stacklevel=2)
            options.update(found)
            return found

        network, classes = self.restore(path, make, implied)
        if wanted not in (None, classes):
            raise UserError(f"args: num_classes is {wanted}, but {path} has {classes} classes. Leave it out.")
        return network, classes

    def _pretrained(self, source: Source, options: dict[str, Any]) -> Any:
        if not source.config.has_weights:
            raise UserError(f"timm has no pretrained weights for '{self.name}'. Give a checkpoint.")
        if options.get("num_classes") not in (None, 0, source.config.num_classes):
            raise UserError("args: another num_classes would leave the head untrained. Give 0, or a checkpoint.")
        try:
            with Uninitialised():
                network = self._create(source, pretrained=True, pretrained_cfg_overlay=source.overlay, **options)
        except OSError as error:
            raise not_downloaded(str(self.name), source.folder, error, "give a checkpoint") from error
        except RuntimeError as error:
            raise DataError(
                f"timm cannot load the weights of {self.name}: {' '.join(str(error).split())[:400]} "
                "If their authors pass arguments to create_model, give the same under `args`."
            ) from error
        watch(source.folder)
        return network

    def _create(self, source: Source, **options: Any) -> Any:
        try:
            return timm.create_model(source.name, **options)
        except (TypeError, KeyError, AssertionError) as error:
            if not self.args:
                raise
            raise UserError(f"args: timm cannot make {self.name} with {self.args}: {error!r}") from error


def _layer_named(name: Any) -> Any:
    """A class of timm.layers or torch.nn. timm itself reads names in lower case, such as `silu`."""
    found = (getattr(module, str(name).rpartition(".")[2], None) for module in (nn, timm.layers))
    layer = next((each for each in found if each is not None), None)
    return layer if isinstance(name, str) and not name.islower() and layer else name


def _implied(network: Any, weights: dict[str, Tensor]) -> dict[str, Any]:
    """The arguments that would give the network the tensors of a checkpoint."""
    options: dict[str, Any] = {}
    if channels := implied_channels(network, weights):
        options["in_chans"] = channels
    own = network.state_dict()
    added = weights.keys() - own.keys()
    registers = 0
    if isinstance(network, VisionTransformer):
        if "blocks.0.ls1.gamma" in added:
            options["init_values"] = 1e-5
        if "fc_norm.weight" in added:
            options["global_pool"] = "avg"
        if "reg_token" in added:
            options["reg_tokens"] = weights["reg_token"].shape[1]
            registers = 0 if network.no_embed_class else options["reg_tokens"]
    grid = getattr(getattr(network, "patch_embed", None), "grid_size", None)
    if grid and "pos_embed" in own and "pos_embed" in weights and own["pos_embed"].ndim == 3:
        patches = math.prod(grid) + weights["pos_embed"].shape[1] - own["pos_embed"].shape[1] - registers
        side = math.isqrt(max(patches, 0))
        if side**2 == patches != math.prod(grid):
            options["img_size"] = side * network.patch_embed.patch_size[0]
    return options


class PooledTokens(nn.Module):
    """The class token beside the mean of the patches, for a transformer that is published without pooling."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor) -> Tensor:
        tokens = self.model(pixels)
        patches = tokens[:, self.model.num_prefix_tokens :].mean(1)
        return torch.cat([tokens[:, 0], patches], dim=1) if self.model.has_class_token else patches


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
    if isinstance(network, VisionTransformer) and not network.global_pool:
        warnings.warn(
            "the network returns every token. Its features are the class token, if it has one, and the mean of the "
            "patches. For one alone, give `args: {global_pool: token}` or `{global_pool: avg, fc_norm: false}`.",
            stacklevel=2,
        )
        return Encoder(PooledTokens(network), recipe, layers=[f"model.{block}" for block in blocks])
    return Encoder(network, recipe, layers=blocks, channels_last=channels_last)
