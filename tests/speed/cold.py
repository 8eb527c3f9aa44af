"""A whole benchmark from files to metrics, each side in a new process with nothing cached."""

import json
from functools import partial

import yaml
from torch import nn

from tests.speed import photographs
from tests.speed.peer import pairs
from tests.speed.tools import python, show, timed

METHODS = [
    *("msp", "mls", "ebo", "entropy", "gen", "klm", "react", "ash", "scale"),
    *("lts", "dice", "knn", "nnguide", "mds", "rmds", "vim", "fdbd", "nci"),
]
# With 2,797 samples in 1,000 classes the covariance is singular, where the peer adds a ridge and we do not.
SINGULAR = {"mds", "rmds"}
TOLERANCE = 0.1
TARGETS = {"benchmark": 10, "script": 3}


def report(folder, device, share):
    ours = pairs(nn.Linear(1, 1))
    spec = photographs.spec(folder, share) | {"postprocessors": [{name: ours[name][0]} for name in METHODS]}
    (path := folder / "spec.yaml").write_text(yaml.safe_dump(spec))

    def run():
        return python("oodbench", "run", path, "--device", device, "--out", folder / "out", "--format", "json")

    peers = {way: timed(partial(python, "tests.speed.peer", way, path, device)) for way in TARGETS}
    seconds, printed = timed(run)
    aurocs = {f"{row['postprocessor']} {row['ood']}": row["auroc"] for row in json.loads(printed)}
    print(f"{len(METHODS)} methods. oodbench: {seconds:.1f} s, and {timed(run)[0]:.2f} s again.\n")
    rows = []
    for way, (theirs, printed) in peers.items():
        found = json.loads(printed.splitlines()[-1])
        gaps = {key: abs(aurocs[key] - found[key]) for key in aurocs if key.split()[0] not in SINGULAR}
        worst = max(gaps, key=gaps.get)
        verdict = f"{gaps[worst]:.3f} ({worst})" + ("" if gaps[worst] <= TOLERANCE else " DISAGREE")
        rows.append((way, round(theirs), theirs / seconds, TARGETS[way], verdict))
    show(rows, "pytorch-ood", "s", "ratio", "target", "largest AUROC gap")
