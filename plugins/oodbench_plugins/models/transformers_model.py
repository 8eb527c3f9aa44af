"""Vision models of the transformers library."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from oodbench import (
    Classifier,
    DataError,
    Encoder,
    MissingError,
    Model,
    Preprocess,
    Task,
    UserError,
    refuse_mismatch,
    watch,
)
from oodbench_plugins.models.hub import hub_folder, not_downloaded
from oodbench_plugins.models.image_processors import recipe_of, require_match
from oodbench_plugins.models.imagenet_classes import wordnet_ids


class Transformers(Model):
    """An image classifier or encoder of the transformers library. An encoder gives only `features`."""

    name: str | None = None  # on the Hugging Face hub
    path: Path | None = None  # or the folder that `save_pretrained` wrote the model and its image processor to
    preprocess: Preprocess | None = None

    watches_files = True

    def validate(self) -> None:
        if (self.name is None) == (self.path is None):
            raise ValueError("give either `name`, on the Hugging Face hub, or `path`, a folder")

    def build(self, task: Task) -> Encoder:
        processor, model = self._load()
        own = recipe_of(processor)
        if self.preprocess is None or None in (self.preprocess.size, self.preprocess.mean, self.preprocess.std):
            require_match(own, processor)
        recipe = own.changed(self.preprocess)
        network = PlainOutput(model, resized=recipe.size != own.size)
        trunks = ((name, part) for name, part in network.named_modules() if isinstance(part, nn.ModuleList))
        trunk, parts = next(trunks, ("", ()))
        blocks = [f"{trunk}.{position}" for position in range(len(parts))]
        if not _classifies(model.config):
            return Encoder(network, recipe, layers=blocks)
        stage = Classifier(network, recipe, layers=blocks)
        stage.classes = _classes(model.config)
        return stage

    def _load(self) -> tuple[Any, Any]:
        if self.path:
            if not self.path.is_dir():
                raise MissingError(
                    "The model's folder", self.path, "Write it with save_pretrained, or correct the path."
                )
            try:
                return _read(str(self.path), local=True)
            except OSError as error:
                raise DataError(f"{self.path} must hold a model and its image processor. {error}") from error
        name = str(self.name)
        if Path(name).is_dir() or name.count("/") > 1:
            raise UserError(f"'{name}' is a folder, not a name on the Hugging Face hub. Give it as `path`.")
        try:
            loaded = _read(name, local=True)
        except OSError:
            try:
                loaded = _read(name, local=False)
            except OSError as error:
                raise not_downloaded(name, hub_folder(name), error, "give a `path`") from error
        watch(hub_folder(name))
        return loaded


class PlainOutput(nn.Module):
    """Returns one tensor: a classifier's logits, or else the embedding of the whole image."""

    def __init__(self, model: Any, resized: bool) -> None:
        super().__init__()
        self.model = model
        interpolates = resized and "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if interpolates else {}

    def forward(self, pixels: Tensor) -> Tensor:
        outputs = self.model(pixel_values=pixels, return_dict=True, **self.options)
        pooled = [outputs[name] for name in ("logits", "image_embeds", "pooler_output") if name in outputs]
        embedding: Tensor = pooled[0].flatten(1) if pooled else outputs.last_hidden_state[:, 0]
        return embedding


def _read(source: str, local: bool) -> tuple[Any, Any]:
    with _library() as transformers:
        options = {"local_files_only": local, "trust_remote_code": False}
        try:
            processor = transformers.AutoImageProcessor.from_pretrained(source, **options)
            kind, config = _architecture(transformers, transformers.AutoConfig.from_pretrained(source, **options))
            model, report = kind.from_pretrained(
                source, config=config, output_loading_info=True, ignore_mismatched_sizes=True, **options
            )
        except ValueError as error:
            reason = str(error).partition("\n")[0]
            raise UserError(f"transformers cannot load {source} as a vision model: {reason}") from error
    # ViT's pooler is a further layer, often never trained; the embedding in common use is the class token under it.
    if dropped := hasattr(getattr(model, "pooler", None), "dense"):
        model.pooler = None
    refuse_mismatch(
        source,
        missing=[name for name in report["missing_keys"] if not (dropped and name.startswith("pooler."))],
        # An encoder is one part of what was saved, beside a text tower or a decoder.
        unexpected=report["unexpected_keys"] if _classifies(config) else (),
        misshapen=[key if isinstance(key, str) else key[0] for key in report["mismatched_keys"]],
    )
    return processor, model.float()


@contextmanager
def _library() -> Iterator[Any]:
    """transformers, without its own reports and progress bars."""
    try:
        import transformers
    except ImportError as error:
        raise UserError("This model needs transformers. Install it: pip install 'oodbench[transformers]'.") from error
    logging = transformers.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield transformers
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _architecture(transformers: Any, config: Any) -> tuple[Any, Any]:
    """The class to load, and its configuration."""
    if _classifies(config):
        return transformers.AutoModelForImageClassification, config
    vision = getattr(config, "vision_config", config)
    if hasattr(vision, "mask_ratio"):
        vision.mask_ratio = 0.0  # a masked autoencoder would hide random patches
    if config.model_type == "clip" or "CLIPVisionModelWithProjection" in (config.architectures or ()):
        vision.projection_dim = config.projection_dim
        return transformers.CLIPVisionModelWithProjection, vision
    return transformers.AutoModel, vision


def _classifies(config: Any) -> bool:
    return any("ForImageClassification" in name for name in config.architectures or ())


def _classes(config: Any) -> tuple[str, ...] | None:
    names = tuple(str(config.id2label[column]) for column in range(config.num_labels))
    if names[0] == "LABEL_0":
        return wordnet_ids(len(names))
    if len(names) >= 1000 and names[-1000].startswith("tench"):  # ImageNet's first class, in some after "background"
        return (*names[:-1000], *(wordnet_ids(1000) or ()))
    return names
