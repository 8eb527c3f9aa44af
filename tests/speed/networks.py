"""The shared methods that need the network, from inputs in memory to scores, on ResNet-18."""

import timm
import torch
from pytorch_ood import detector as peer
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import oodbench
from tests.speed.peer import best_batch
from tests.speed.tools import show, timed

CLASSES = 4


def report(folder, device, share):
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    model = timm.create_model("resnet18", num_classes=CLASSES, drop_rate=0.2, zero_init_last=False).eval().to(device)
    model.global_pool = nn.Sequential(model.global_pool, nn.Dropout(0.2)).eval()
    stem = nn.Sequential(model.conv1, model.bn1, model.act1, model.maxpool, model.layer1)
    blocks, head = [stem, model.layer2, model.layer3, model.layer4], nn.Sequential(model.global_pool, model.fc)
    count = max(8, round(share * (128 if device.type == "cpu" else 2048)))
    train, test, ood = (TensorDataset(torch.randn(count, 3, 224, 224), torch.arange(count) % CLASSES) for _ in range(3))
    shared = {
        "odin": ({}, lambda: peer.ODIN(model)),
        "gradnorm": ({}, lambda: peer.GradNorm(model, lambda name: name.startswith("fc"))),
        "rankfeat": ({"blocks": 1}, lambda: peer.RankFeat(nn.Sequential(*blocks), head)),
        "mds-ensemble": ({}, lambda: peer.MultiMahalanobis(blocks)),
        "gram": ({"powers": 5}, lambda: peer.Gram(head, blocks, CLASSES, [1, 2, 3, 4, 5])),
        "mc-dropout": ({"passes": 5}, lambda: peer.MCD(model, 5, "mean", batch_norm=False)),
    }

    def theirs(make):
        detector, size = make().to(device), best_batch(device)
        with torch.no_grad():
            if detector.requires_fit:
                detector.fit(DataLoader(train, size))
            return [detector(inputs.to(device)) for data in (test, ood) for inputs, _ in DataLoader(data, size)]

    def ours(name, params):
        options = {"postprocessors": [{name: params}], "device": device, "cache_dir": folder / name}
        # Without test labels, neither side computes an accuracy.
        results = oodbench.evaluate(model, test=test.tensors[0], ood={"noise": ood}, train=train, **options)
        [entry] = results.entries
        assert entry.status == "ok", entry.reason
        return results.provenance["seconds"]["extract"] + sum(entry.seconds.values())

    ours("msp", {})
    rows = [
        (name, ours(name, params), timed(lambda make=make: theirs(make))[0]) for name, (params, make) in shared.items()
    ]
    print(f"{count} images to fit and {2 * count} to score; seconds, with every pass that each needs.\n")
    show([(*row, row[2] / row[1]) for row in rows], "method", "ours", "peer's", "ratio")
