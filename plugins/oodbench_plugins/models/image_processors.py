"""The preprocessing that an image processor of transformers describes."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from PIL import Image

from oodbench import ImageStage, Preprocess, Recipe, UserError

FILTERS: dict[int, Any] = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}
CONVNEXT_SQUASHES_FROM = 384


def recipe_of(processor: Any, changes: Preprocess | None) -> Recipe:
    """A `preprocess` with size, mean and std is a whole recipe, and takes only the common settings as defaults."""
    common = _common(processor)
    own = _with_own_steps(common, processor)
    if changes is None or None in (changes.size, changes.mean, changes.std):
        _require_match(own, processor)
        return own.changed(changes)
    stated, usual = common.changed(changes), own.changed(changes)
    names = [name for name in ("resize", "squash", "bgr") if getattr(stated, name) != getattr(usual, name)]
    if names:
        warnings.warn(
            f"`preprocess` gives size, mean and std, so it takes the place of {type(processor).__name__}, which would "
            f"also set {', '.join(f'{name}: {getattr(usual, name)}'.lower() for name in names)}.",
            stacklevel=2,
        )
    return stated


def size_of(processor: Any) -> int:
    return _common(processor).size


def _common(processor: Any) -> Recipe:
    """From the settings that all processors share."""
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


def _with_own_steps(recipe: Recipe, processor: Any) -> Recipe:
    settings, family = processor.to_dict(), type(processor).__name__
    sides = settings.get("size") or {}
    if family.startswith("Levit") and not recipe.squash:
        recipe = replace(recipe, resize=int(256 / 224 * recipe.resize))
    if family.startswith("PoolFormer") and settings.get("crop_pct") and settings.get("do_center_crop"):
        side = sides.get("shortest_edge") or sides["height"]
        recipe = replace(recipe, resize=int(side / settings["crop_pct"]), squash=False)
    mean, std = np.array(recipe.mean), np.array(recipe.std)
    if family.startswith("MobileViT"):
        mean, std = np.zeros(3), np.ones(3)
    if settings.get("include_top"):  # EfficientNet divides once more
        std = std * np.resize(settings["image_std"], 3)
    rescales = settings.get("do_rescale", True)
    white = round(255 * settings.get("rescale_factor", 1 / 255), 6) if rescales else 255
    mean = mean + bool(rescales and settings.get("rescale_offset"))
    return replace(
        recipe,
        mean=tuple((mean / white).tolist()),
        std=tuple((std / white).tolist()),
        bgr=bool(settings.get("do_flip_channel_order")),
    )


def _require_match(recipe: Recipe, processor: Any) -> None:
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
