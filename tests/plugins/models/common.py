"""Pictures, tasks and files for the tests of models."""

import numpy as np
import torch
from PIL import Image

from oodbench import Batch, Task


def picture(width, height, seed=0):
    coarse = np.random.default_rng(seed).integers(256, size=(9, 11, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


PICTURES = [picture(301, 250, 1), picture(180, 333, 2)]
IMAGES = Task(("a", "b"), {}, PICTURES[0], False)


def features_task(width, classes=("a", "b"), **shapes):
    return Task(tuple(classes), {"features": (width,), **shapes}, None, False)


def inputs_of(stage, pictures=PICTURES):
    return stage.normalize(torch.stack([stage.prepare(image, None) for image in pictures]))


@torch.no_grad()
def outputs_of(stage, pictures=PICTURES):
    outputs = stage.eval()(Batch(inputs=inputs_of(stage, pictures)))
    assert {name: tuple(values.shape[1:]) for name, values in outputs.items()} == stage.shapes
    return outputs


def saved(network, path):
    torch.save(network.state_dict(), path)
    return path


def write_bit(path, depths=(1, 1, 1, 1), classes=1000):
    """Random weights under the names, and in the layout, of BiT's own files. Returns the arrays."""
    rng, arrays = np.random.default_rng(0), {}

    def convolution(name, side, inputs, outputs):
        arrays[f"resnet/{name}/kernel"] = 0.05 * rng.standard_normal((side, side, inputs, outputs), np.float32)

    def norm(place, width):
        arrays[f"resnet/{place}group_norm/gamma"] = 0.5 + rng.random(width, np.float32)
        arrays[f"resnet/{place}group_norm/beta"] = 0.1 * rng.standard_normal(width, np.float32)

    convolution("root_block/standardized_conv2d", 7, 3, width := 64)
    for block, depth in enumerate(depths):
        middle = 64 << block
        for unit in range(depth):
            place = f"block{block + 1}/unit{unit + 1:02d}/"
            if unit == 0:
                convolution(f"{place}a/proj/standardized_conv2d", 1, width, 4 * middle)
            for part, side, outputs in (("a", 1, middle), ("b", 3, middle), ("c", 1, 4 * middle)):
                norm(f"{place}{part}/", width)
                convolution(f"{place}{part}/standardized_conv2d", side, width, width := outputs)
    norm("", width)
    convolution("head/conv2d", 1, width, classes)
    arrays["resnet/head/conv2d/bias"] = rng.standard_normal(classes, np.float32)
    np.savez(path, **arrays)
    return arrays
