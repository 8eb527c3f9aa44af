"""Small plugins, written against the public API alone, that put each part of the contract to use."""

import os
import signal
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

from oodbench import Dataset, Head, Model, Postprocessor, Probe, Samples, Skip, Stage, hookimpl


def setting(name):
    """Read where the cache does not look, since these change no result."""
    return os.getenvb(name.encode(), b"").decode()


def note(event, count=1):
    """Leaves a record of work that outlives the process."""
    if log := setting("TOY_LOG"):
        with open(log, "a") as file:
            file.write(f"{event} {count}\n")
    time.sleep(float(setting("TOY_PAUSE") or 0))


class Net(Stage):
    def __init__(self, classes):
        super().__init__()
        self.block = nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU())
        self.embed, self.out = nn.Linear(144, 16), nn.Linear(16, classes)
        self.shapes = {"features": (16,), "logits": (classes,)}

    def prepare(self, sample, rng):
        if setting("TOY_LOADERS_DIE") and torch.utils.data.get_worker_info():
            os.kill(os.getpid(), signal.SIGKILL)
        pixels = np.array(sample.convert("L"))
        return torch.from_numpy(pixels if rng is None else pixels // 2 + rng.integers(9, size=(8, 8), dtype=np.uint8))

    def normalize(self, prepared):
        return prepared[:, None] / 255

    def forward(self, batch):
        if len(batch.inputs) > int(setting("TOY_MEMORY") or 10**9):
            raise torch.OutOfMemoryError
        note("probe" if batch.inputs.requires_grad else "forward", len(batch.inputs))
        features = self.embed(self.block(batch.inputs).flatten(1)).relu()
        return {"features": features, "logits": self.out(features)}

    def head(self):
        return Head.of(self.out)

    def layers(self):
        return {"block": self.block}


class Toy(Model):
    """A frozen random network."""

    outputs: int = 3
    checkpoint: Path | None = None
    watches_files = True

    def build(self, task):
        net = Net(self.outputs)
        if self.checkpoint:
            net.load_state_dict(torch.load(self.checkpoint, weights_only=True))
        return net


class Linear(Stage):
    def __init__(self, width, classes):
        super().__init__()
        self.layer, self.shapes = nn.Linear(width, classes), {"logits": (classes,)}

    def forward(self, batch):
        return {"logits": self.layer(batch.features)}

    def head(self):
        return Head.of(self.layer)


class Pool(Stage):
    pools = True

    def __init__(self, width):
        super().__init__()
        self.gate, self.shapes = nn.Linear(width, 1), {"features": (width,), "instances.attention": ()}

    def forward(self, batch):
        instances, sizes = batch.instances.features, batch.sizes.tolist()
        weights = [part.softmax(0) for part in self.gate(instances)[:, 0].split(sizes)]
        pooled = [weight @ part for weight, part in zip(weights, instances.split(sizes), strict=True)]
        return {"features": torch.stack(pooled), "instances.attention": torch.cat(weights)}


class ToyHead(Model):
    """A trained head over a backbone; for bags, with attention before it."""

    backbone: Model
    epochs: int = 6
    views: int = 0
    watches_files = True

    def base(self):
        return self.backbone

    def views_needed(self):
        return self.views

    def build(self, task):
        (width,) = task.shapes["features"]
        return [*([Pool(width)] if task.bags else []), Linear(width, len(task.classes))]

    def train(self, stages, training):
        sets = [training.train, *map(training.view, range(1, self.views + 1))]
        optimiser = torch.optim.Adam(nn.ModuleList(stages).parameters(), lr=0.2)
        for _ in training.epochs(self.epochs, optimiser):
            for outputs in sets:
                for positions in torch.randperm(len(outputs)).split(16):
                    batch = outputs.batch(positions)
                    for stage in stages:
                        batch = batch.replace(stage(batch))
                    optimiser.zero_grad()
                    nn.functional.cross_entropy(batch.logits, batch.labels).backward()
                    optimiser.step()
            note("epoch")


class ToyBags(Dataset):
    """Bags of one to four instances of a single class."""

    of: Dataset
    count: int = 60
    watches_files = True

    def load(self, root):
        pool, rng = self.of.open(root), np.random.default_rng(self.seed)
        labels, sizes = rng.choice(pool.labels, self.count), rng.integers(1, 5, self.count)
        bags = [rng.choice(np.flatnonzero(pool.labels == label), n) for label, n in zip(labels, sizes, strict=True)]
        return Samples.from_bags(pool, sizes, np.concatenate(bags), labels)


class Sensitivity(Probe):
    def outputs(self, network):
        return ["sensitivity"]

    def run(self, network, batch):
        with torch.enable_grad():
            inputs = network.inputs(batch).clone().requires_grad_()
            (gradient,) = torch.autograd.grad(network(batch, inputs=inputs).logits.amax(1).sum(), inputs)
        sizes = gradient.flatten(1).abs().sum(1)
        if "instances" in batch:
            sizes = sizes.new_zeros(len(batch)).index_add(0, batch.owners, sizes)
        return {"sensitivity": sizes}


class Gradient(Postprocessor):
    power: float = 1.0

    def probes(self):
        return [Sensitivity()]

    def score(self, batch):
        return batch.sensitivity**self.power


class BlockMean(Probe):
    per_instance = True

    def outputs(self, network):
        return ["block"]

    def run(self, network, batch):
        with network.recording() as seen:
            network(batch)
        return {"block": seen["block"].flatten(1).mean(1)}


class Inner(Postprocessor):
    def probes(self):
        return [BlockMean()]

    def score_instances(self, batch):
        return batch.instances.block

    def score(self, batch):
        if "instances" not in batch:
            return batch.block
        weighted = batch.instances.block * batch.instances.attention
        return weighted.new_zeros(len(batch)).index_add(0, batch.owners, weighted)


class Column(Postprocessor):
    """One feature, as it is."""

    index: int = 0
    sign: float = 1.0
    grid = {"index": [0, 1, 2, 99]}

    def fit(self, data):
        note("fit")
        if self.index >= len(data.mean()):
            raise Skip("there is no such feature")

    def score(self, batch):
        return self.sign * batch.features[:, self.index]


class Chance(Postprocessor):
    random = True

    def fit(self, data):
        self.direction = torch.randn(len(data.mean()))

    def score(self, batch):
        return batch.features @ self.direction.to(batch.features.device)


class Vandal(Postprocessor):
    """Writes into all that it is given."""

    def probes(self):
        return [Wrecker()]

    def fit(self, data):
        data.head.weight.zero_()
        data.moments().covariance.zero_()
        data.mean().zero_()
        for batch in data.train:
            batch.features.zero_()

    def score(self, batch):
        batch.features.zero_()
        return batch.logits.zero_().sum(1) + batch.wreck


class Wrecker(Probe):
    def outputs(self, network):
        return ["wreck"]

    def run(self, network, batch):
        for weight in network.train().parameters():
            weight.zero_()
        return {"wreck": network.inputs(batch).flatten(1).sum(1)}


class Peek(Postprocessor):
    def score(self, batch):
        return batch.labels


class Raises(Postprocessor):
    def score(self, batch):
        raise ZeroDivisionError("oops")


class Root(Postprocessor):
    def score(self, batch):
        return batch.features[:, 0].sqrt()


@hookimpl
def oodbench_models():
    return {"toy": Toy, "toy-head": ToyHead}


@hookimpl
def oodbench_datasets():
    return {"toy-bags": ToyBags}


@hookimpl
def oodbench_postprocessors():
    methods = Gradient, Inner, Column, Chance, Vandal, Peek, Raises, Root
    return {f"toy-{method.__name__.lower()}": method for method in methods}
