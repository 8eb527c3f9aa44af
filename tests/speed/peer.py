"""pytorch-ood's side of the comparisons: python -m tests.speed.peer benchmark|script SPEC DEVICE"""

import json
import sys
from pathlib import Path

import timm
import torch
import yaml
from PIL import Image
from pytorch_ood import detector as peer
from pytorch_ood.api import FeatureMapsDetector, LogitsDetector
from pytorch_ood.benchmark import Benchmark
from pytorch_ood.metrics import OODMetrics
from torch.utils.data import ConcatDataset, DataLoader

from oodbench.inference.hardware import cores

NETWORK = "resnet50.tv_in1k"


def pairs(head, model=None, encoder=None):
    """For each shared method: our parameters, and what makes pytorch-ood's detector with the same settings."""

    def as_maps(inputs):
        return encoder(inputs)[..., None, None]

    def head_of_maps(maps):
        return head(maps.flatten(1))

    weight, bias = head.weight.data, head.bias.data
    return {
        "msp": ({}, lambda: peer.MaxSoftmax(model)),
        "mls": ({}, lambda: peer.MaxLogit(model)),
        "ebo": ({}, lambda: peer.EnergyBased(model)),
        "entropy": ({}, lambda: peer.Entropy(model)),
        "gen": ({"gamma": 0.1, "top": 100}, lambda: peer.GEN(model, 0.1, 100)),
        "klm": ({}, lambda: peer.KLMatching(model)),
        "temp-scaling": ({}, lambda: peer.TemperatureScaling(model)),
        "openmax": ({}, lambda: peer.OpenMax(model, 20, 3)),
        "react": ({"percentile": 90}, lambda: peer.ReAct(as_maps, head_of_maps, percentile=0.9)),
        "vra": ({"low": 10, "high": 90}, lambda: peer.VRA(as_maps, head_of_maps, 0.1, 0.9)),
        "ash": ({"percentile": 90}, lambda: peer.ASH(as_maps, head_of_maps, "ash-b", 0.9)),
        "scale": ({"percentile": 85}, lambda: peer.SCALE(as_maps, head_of_maps, 0.85)),
        "lts": ({}, lambda: peer.LTS(encoder, head)),
        "dice": ({"percentile": 70}, lambda: peer.DICE(encoder, weight, bias, 0.7)),
        "knn": ({"k": 50}, lambda: peer.KNN(encoder, 50)),
        "nnguide": ({"k": 10, "fraction": 1.0}, lambda: peer.NNGuide(encoder, head, 10)),
        "mds": ({}, lambda: peer.Mahalanobis(encoder)),
        "rmds": ({}, lambda: peer.RMD(encoder)),
        "vim": ({"dim": 1000}, lambda: peer.ViM(encoder, 1000, weight, bias)),
        "she": ({}, lambda: peer.SHE(encoder, head)),
        "fdbd": ({}, lambda: peer.fDBD(encoder, head)),
        "nci": ({"alpha": 0.001}, lambda: peer.NCI(encoder, head, 0.001)),
        "pnml": ({}, lambda: peer.PNML(encoder, head)),
    }


# These take the same name for another formula, so their figures are not compared. The peer's GMM is left out
# altogether: its 1,000 covariances alone would take 16 GB.
OTHER_FORMULA = {"vra", "openmax", "temp-scaling"}


def _form(detector, features, logits):
    if isinstance(detector, LogitsDetector):
        return "logits", logits
    if isinstance(detector, FeatureMapsDetector):
        return "feature_maps", features[..., None, None]
    return "features", features


def fit(detector, features, logits, labels):
    """From outputs that were extracted once, which is the quickest way that its documentation gives."""
    if detector.requires_fit:
        name, values = _form(detector, features, logits)
        if isinstance(detector, peer.KNN):
            values, labels = values.cpu(), labels.cpu()
        with torch.enable_grad():
            getattr(detector, f"fit_{name}")(values, labels)
        detector.to(features.device)  # VRA leaves its thresholds on the CPU
    return detector


def predict(detector, features, logits):
    """Higher is OOD. In batches, since DICE builds a batch × classes × width tensor."""
    name, values = _form(detector, features, logits)
    step = 64 if isinstance(detector, peer.DICE) else 2048
    return torch.cat([getattr(detector, f"predict_{name}")(part) for part in values.split(step)])


class Pictures(torch.utils.data.Dataset):
    def __init__(self, entry, transform, known=True):
        lines = [line.rpartition(" ") for line in Path(entry["path"]).read_text().splitlines()]
        self.items = [(Path(entry["root"], name), int(label) if known else -1) for name, _, label in lines]
        self.transform = transform

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        path, label = self.items[index]
        return self.transform(Image.open(path).convert("RGB")), label


def best_batch(device):
    """An eager network on a CPU is quickest while its maps fit the cache."""
    return 4 * torch.get_num_threads() if torch.device(device).type == "cpu" else 64


class Network:
    def __init__(self, device, batch_size):
        # Like oodbench, in true float32.
        torch.backends.cudnn.allow_tf32 = False
        self.device, self.model = device, timm.create_model(NETWORK, pretrained=True).eval().to(device)
        self.transform = timm.data.create_transform(**timm.data.resolve_data_config(model=self.model))
        gpu = torch.device(device).type == "cuda"
        self.loading = {"batch_size": batch_size, "num_workers": cores() - 1 if gpu else 2, "pin_memory": gpu}

    def encoder(self, inputs):
        return self.model.forward_head(self.model.forward_features(inputs), pre_logits=True)

    @torch.no_grad()
    def outputs(self, pictures):
        """Features, logits and labels, by a plain eager loop."""
        batches = [
            (self.encoder(inputs.to(self.device)), labels) for inputs, labels in DataLoader(pictures, **self.loading)
        ]
        features, labels = map(torch.cat, zip(*batches, strict=True))
        return features, self.model.fc(features), labels.to(self.device)


class Folders(Benchmark):
    def __init__(self, spec, transform):
        self.train, self.test = (Pictures(spec["id"][role], transform) for role in ("train", "test"))
        self.outliers = [Pictures(entry, transform, known=False) for entry in spec["ood"]["far"].values()]
        self.ood_names = list(spec["ood"]["far"])

    def train_set(self):
        return self.train

    def test_sets(self, known=True, unknown=True):
        return [ConcatDataset([self.test, outliers]) for outliers in self.outliers]


@torch.no_grad()
def main(way, path, device):
    spec, network = yaml.safe_load(Path(path).read_text()), Network(device, best_batch(device))
    data, encoder = Folders(spec, network.transform), network.encoder
    train, makers = network.outputs(data.train), pairs(network.model.fc, network.model, encoder)
    names = [name for entry in spec["postprocessors"] for name in entry]
    detectors = {name: fit(makers[name][1]().to(device), *train) for name in names}
    found = {}
    if way == "benchmark":
        for name, detector in detectors.items():
            for row in data.evaluate(detector, network.loading, device, cache=True):
                found[f"{name} {row['Dataset']}"] = 100 * row["AUROC"]
    else:
        sets = [network.outputs(pictures) for pictures in (data.test, *data.outliers)]
        for name, detector in detectors.items():
            inside, *others = [(predict(detector, *outputs[:2]).cpu(), outputs[2].cpu()) for outputs in sets]
            for ood, outside in zip(data.ood_names, others, strict=True):
                metrics = OODMetrics()
                metrics.update(*inside)
                metrics.update(*outside)
                found[f"{name} {ood}"] = 100 * metrics.compute()["AUROC"]
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
