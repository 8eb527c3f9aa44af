"""Image classifiers and encoders of the transformers library."""

import inspect
from typing import Any

from torch import Tensor, nn

from oodbench import Classifier, Encoder, Preprocess, refuse_mismatch
from oodbench_plugins.models.image_processors import recipe_of, size_of
from oodbench_plugins.models.imagenet_classes import wordnet_ids
from oodbench_plugins.models.transformers_files import Files, classes_of


def read_vision_model(files: Files) -> tuple[Any, Any]:
    """The image processor and the model."""
    processor = files.load(files.library.AutoImageProcessor)
    kind, config = _architecture(files.library, files.load(files.library.AutoConfig))
    model, unused = files.model(kind, config, optional=("pooler.dense.",))
    # ViT's pooler is a further layer, often never trained; the embedding in common use is the class token under it.
    if hasattr(getattr(model, "pooler", None), "dense"):
        model.pooler = None
    if _classifies(config):  # an encoder is one part of what was saved, beside a text tower or a decoder
        refuse_mismatch(files.source, unexpected=unused)
    return processor, model


def vision_stage(processor: Any, model: Any, changes: Preprocess | None) -> Encoder:
    recipe = recipe_of(processor, changes)
    network = PlainOutput(model, resized=recipe.size != size_of(processor))
    trunks = ((name, part) for name, part in network.named_modules() if isinstance(part, nn.ModuleList))
    trunk, parts = next(trunks, ("", ()))
    blocks = [f"{trunk}.{position}" for position in range(len(parts))]
    if not _classifies(model.config):
        return Encoder(network, recipe, layers=blocks)
    stage = Classifier(network, recipe, layers=blocks)
    stage.classes = classes_of(model.config) or wordnet_ids(model.config.num_labels)
    return stage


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
