"""The preprocessing that an image processor of transformers describes."""

from typing import Any

import numpy as np
import torch
from PIL import Image

from oodbench import ImageStage, Recipe, UserError

FILTERS: dict[int, Any] = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}
CONVNEXT_SQUASHES_FROM = 384


def recipe_of(processor: Any) -> Recipe:
    settings = processor.to_dict()
    sides, crop = settings.get("size") or {}, settings.get("crop_size") or {}
    size = resize = sides.get("shortest_edge") or sides.get("height") or Recipe.size
    squash = not sides.get("shortest_edge")
    if settings.get("do_center_crop") and crop.get("height"):
        size = crop["height"]
    elif settings.get("crop_pct") and not squash:
        squash = size >= CONVNEXT_SQUASHES_FROM
        resize = size if squash else int(size / settings["crop_pct"])
    mean, std = (settings["image_mean"], settings["image_std"]) if settings.get("do_normalize") else (0, 1)
    return Recipe(
        size=size,
        resize=resize,
        squash=squash,
        interpolation=FILTERS.get(settings.get("resample", 2), "bilinear"),
        mean=tuple(np.resize(mean, 3).tolist()),
        std=tuple(np.resize(std, 3).tolist()),
        crop_rounds_down=True,
    )


def require_match(recipe: Recipe, processor: Any) -> None:
    """Processors are code, and some do more than their settings show. Compare the two on one picture."""
    picture = Image.fromarray(np.random.default_rng(0).integers(256, size=(12, 17, 3), dtype=np.uint8))
    picture = picture.resize((417, 300), Image.Resampling.BICUBIC)
    stage = ImageStage(recipe)
    ours, theirs = (
        stage.normalize(stage.prepare(picture, None)),
        processor(picture, return_tensors="pt").pixel_values[0],
    )
    if ours.shape != theirs.shape or torch.mean((ours - theirs).abs() * stage.std) > 1 / 255:
        raise UserError(
            f"{type(processor).__name__} prepares images in a way that oodbench cannot read from its settings. "
            "State it under `preprocess` (size, resize, squash, mean, std), or write a model plugin."
        )
