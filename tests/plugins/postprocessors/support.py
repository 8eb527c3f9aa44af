"""What the tests of the postprocessors share: the reference features, small networks, and fitting without a run."""

from functools import cache, partial
from importlib import import_module
from pathlib import Path

import numpy as np
import torch
from torch import nn

from oodbench import Batch, Head, Outputs, Reference, Stage
from oodbench_plugins.postprocessors import CLASSES

REFERENCE = Path(__file__).parent / "reference"


def method(name, **params):
    module, _, attribute = CLASSES[name].partition(":")
    return getattr(import_module(f"oodbench_plugins.postprocessors.{module}"), attribute)(**params)


def arrays(name):
    with np.load(REFERENCE / f"{name}.npz") as content:
        return {key: torch.from_numpy(values) for key, values in content.items()}


HEAD = Head(**arrays("head"))
TRAIN, LABELS = arrays("train")["features"], arrays("train")["labels"]
VAL, VAL_LABELS = arrays("val")["features"], arrays("val")["labels"]
QUERIES = torch.cat([arrays("test")["features"][:100], arrays("ood")["features"][:100]])


def columns(features, head=HEAD, labels=None):
    features = torch.as_tensor(features, dtype=torch.float32)
    labelled = {} if labels is None else dict.fromkeys(["labels", "targets"], torch.as_tensor(labels))
    return {"features": features, **({"logits": head(features)} if head else {}), **labelled}


def reference(features=TRAIN, labels=LABELS, head=HEAD, val=None):
    return Reference.of(Outputs.of(**columns(features, head, labels)), val and Outputs.of(**val), head)


def fitted(name, data=None, /, **params):
    made = method(name, **params)
    made.fit(reference() if data is None else data)
    return made


def scores(name, data=None, queries=QUERIES, /, **params):
    data = reference() if data is None else data
    batch = Batch(columns(queries, data.head if "head" in data else None))
    return fitted(name, data, **params).score(batch).double()


def assert_close(found, expected, rtol=1e-4, atol=1e-6):
    np.testing.assert_allclose(np.asarray(found, float), np.asarray(expected, float), rtol=rtol, atol=atol)


class ConvNet(Stage):
    """Three blocks on 3×8×8 inputs, for four classes."""

    shapes = {"features": (40,), "logits": (4,)}
    input_std = torch.tensor([0.5, 0.25, 0.2])[:, None, None]

    def __init__(self, dropout=0.0):
        super().__init__()
        torch.manual_seed(0)
        widths = [(3, 6, 1), (6, 12, 2), (12, 40, 1)]
        self.blocks = nn.Sequential(*(nn.Sequential(nn.Conv2d(a, b, 3, step, 1), nn.ReLU()) for a, b, step in widths))
        self.pool = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.dropout, self.linear = nn.Dropout(dropout), nn.Linear(40, 4)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.kaiming_normal_(layer.weight)
        self.eval().requires_grad_(False)

    def features(self, inputs):
        return self.pool(self.blocks(inputs))

    def logits(self, inputs):
        return self.linear(self.features(inputs))

    def forward(self, batch):
        features = self.dropout(self.features(batch.inputs))
        return {"features": features, "logits": self.linear(features)}

    def head(self):
        return Head.of(self.linear)

    def layers(self):
        return {f"block{place}": block for place, block in enumerate(self.blocks)}


def images(count, seed=0):
    """Noise about four patterns, and the pattern of each image."""
    patterns = torch.randn(4, 3, 1, 1, generator=torch.Generator().manual_seed(99))
    labels = torch.arange(count) % 4
    return 2 * patterns[labels] + torch.randn(count, 3, 8, 8, generator=torch.Generator().manual_seed(seed)), labels


def _output(run, name):
    with torch.no_grad():
        return run()[name]


def probed(made, network, batch):
    """The network's outputs on a batch, with those of the method's probes."""
    with torch.no_grad():
        found = network(batch)
        for probe in made.probes():
            # As in a run, a probe runs only if its outputs are read.
            run = cache(partial(probe.run, network, batch))
            found = found.replace({name: partial(_output, run, name) for name in probe.outputs(network)})
    return found


def through(made, network, queries, train=None, labels=None):
    """Fit a method on one batch and score another, as a run would."""
    outputs = None
    if train is not None:
        found = probed(made, network, train)
        labelled = {} if labels is None else {"labels": labels, "targets": labels}
        outputs = Outputs.of(**{name: found[name] for name in found}, **labelled)
    made.fit(Reference.of(outputs, head=network.stages[-1].head()))
    return made.score(probed(made, network, queries)).double()
