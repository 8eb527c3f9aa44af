"""Other networks than ResNet-50, untrained, from inputs in memory to outputs, beside a plain eager loop."""

import timm
import torch

import oodbench
from tests.speed.tools import show, timed

NAMES = ("resnet18", "regnety_016", "efficientnet_b0", "densenet121", "convnext_tiny", "vit_small_patch16_224")


@torch.no_grad()
def report(folder, device, share):
    torch.backends.cudnn.allow_tf32 = False
    inputs = torch.randn(round(share * (320 if device.type == "cpu" else 4096)), 3, 224, 224)

    def compare(name):
        model = timm.create_model(name).eval().to(device)
        model(inputs[:2].to(device))  # neither side pays for starting the device's libraries
        theirs, _ = timed(lambda: [model(part.to(device)) for part in inputs.split(64)])
        results = oodbench.evaluate(model, test=inputs[8:], ood=inputs[:8], postprocessors=["mls"], device=device)
        ours = results.provenance["seconds"]["extract"]
        return name, len(inputs) / theirs, len(inputs) / ours, theirs / ours

    show(map(compare, NAMES), f"{len(inputs):,} images", "plain loop, images/s", "ours", "ratio")
