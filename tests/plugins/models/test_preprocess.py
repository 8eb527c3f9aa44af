import numpy as np
import pytest
import timm
import torch
from PIL import Image
from torchvision import models

from oodbench import ImageStage, Preprocess, Recipe, UserError
from oodbench_plugins.models.timm_model import recipe_of
from tests.plugins.models.common import inputs_of, picture

SHAPES = [picture(*size) for size in ((500, 375), (333, 500), (257, 256), (259, 256), (40, 31), (224, 224))]


@pytest.mark.parametrize(
    "name",
    [
        "resnet50.tv_in1k",
        "vit_base_patch16_224.augreg_in1k",
        "convnext_base.fb_in22k_ft_in1k_384",  # squashed
        "volo_d4_448.sail_in1k",  # padded
    ],
)
def test_pixels_are_those_of_timm(name):
    config = timm.get_pretrained_cfg(name)
    transform = timm.data.create_transform(**timm.data.resolve_data_config(pretrained_cfg=config.to_dict()))
    images = [*SHAPES, SHAPES[0].convert("L")]
    expected = torch.stack([transform(image.convert("RGB")) for image in images])
    assert torch.equal(inputs_of(ImageStage(recipe_of(config)), images), expected)


def test_pixels_are_those_of_torchvision():
    transform = models.ResNet50_Weights.IMAGENET1K_V1.transforms()
    assert torch.equal(inputs_of(ImageStage(Recipe()), SHAPES), torch.stack([transform(image) for image in SHAPES]))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"size": 112}, Recipe(size=112, resize=128)),
        ({"resize": 232}, Recipe(resize=232)),
        ({"size": 96, "squash": True}, Recipe(size=96, resize=96, squash=True)),
        ({"mean": 0.5, "std": (1, 2, 3)}, Recipe(mean=(0.5, 0.5, 0.5), std=(1, 2, 3))),
    ],
)
def test_a_spec_changes_only_what_it_gives(given, expected):
    assert Recipe().changed(Preprocess(**given)) == expected


@pytest.mark.parametrize(("given", "message"), [({"resize": 100}, "at least size"), ({"mean": (0, 1)}, "3 channels")])
def test_impossible_changes_are_named(given, message):
    with pytest.raises(UserError, match=message):
        Recipe().changed(Preprocess(**given))


def test_the_recipe_shows_in_what_the_cache_keys():
    assert repr(ImageStage(Recipe())) != repr(ImageStage(Recipe(mean=(0, 0, 0))))


def views(recipe, image, count):
    return [recipe.pixels(image, np.random.default_rng(seed)).numpy() for seed in range(count)]


def test_crop_flip_cuts_any_window_from_a_little_more_and_mirrors_it():
    pixels = np.arange(256, dtype=np.uint8).reshape(16, 16)
    recipe = Recipe(size=15, resize=15, squash=True, mean=(0,), std=(1,))
    windows = [pixels[top : top + 15, left : left + 15] for top in (0, 1) for left in (0, 1)]
    expected = {window[:, ::step].tobytes() for window in windows for step in (1, -1)}
    assert {view.tobytes() for view in views(recipe, Image.fromarray(pixels), 80)} == expected


def test_rotate_flip_gives_the_eight_symmetries():
    pixels = np.arange(16, dtype=np.uint8).reshape(4, 4)
    recipe = Recipe(size=4, resize=4, mean=(0,), std=(1,), augment="rotate-flip")
    expected = {np.rot90(side, turns).tobytes() for side in (pixels, pixels.T) for turns in range(4)}
    assert {view.tobytes() for view in views(recipe, Image.fromarray(pixels), 80)} == expected


def test_a_view_depends_on_its_generator_alone():
    assert np.array_equal(views(Recipe(), SHAPES[0], 3), views(Recipe(), SHAPES[0], 3))
