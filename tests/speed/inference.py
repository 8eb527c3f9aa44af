"""From files to features with ResNet-50, beside a plain eager loop."""

import torch

import oodbench
from oodbench.inference.hardware import cpu_has_bfloat16
from tests.speed import photographs
from tests.speed.peer import Network, Pictures
from tests.speed.tools import show, timed


def report(folder, device, share):
    spec = photographs.spec(folder, share) | {"postprocessors": ["msp", "mls", "ebo"]}
    del spec["id"]["train"]
    network = Network(device, batch_size=64)
    sets = [Pictures(entry, network.transform) for entry in (spec["id"]["test"], *spec["ood"]["far"].values())]
    # Neither side pays for starting the device's libraries.
    network.encoder(torch.zeros(2, 3, 224, 224, device=device))
    count, theirs = sum(map(len, sets)), timed(lambda: [network.outputs(pictures) for pictures in sets])[0]
    rows, exact = [("plain loop", count / theirs, 1, None, None)], None
    native = device.type != "cpu" or cpu_has_bfloat16()
    for precision, target in {"fp32": 2, **({"bf16": 4} if native else {})}.items():
        results = oodbench.run(spec, device=device, precision=precision)
        ours, exact = results.provenance["seconds"]["extract"], exact or results.rows
        change = max(abs(row["auroc"] - base["auroc"]) for row, base in zip(results.rows, exact, strict=True))
        rows.append((precision, count / ours, theirs / ours, target, change))
    show(rows, f"{count:,} files", "images/s", "ratio", "target", "largest AUROC change")
    if not native:
        print("bf16 is left out: this CPU has no instructions for it.")
