"""Do the intervals cover the truth, and does the paired test keep its level?

python -m tests.results.simulation [REPEATS]
"""

import sys
from collections import defaultdict
from statistics import NormalDist

import numpy as np
from tabulate import tabulate

from oodbench.results.intervals import critical_value
from oodbench.results.measurement import measure
from oodbench.results.ranking import Ranking
from oodbench.results.results import Entry, Results, SetInfo

NORMAL = NormalDist()
AUROCS = (70, 90, 99)
SIZES = ((400, 400), (400, 2000), (2000, 400))  # of ID, and of each OOD set
KEYS = ("id.test", "ood.group.a", "ood.group.b", "ood.group.c")
CORRELATION = 0.8  # between the scores of two equally good methods


def draw(rng, auroc, sizes, patients=None):
    """Two equally good methods with normal scores. With `patients`, half the variance is shared within each."""
    sets, scores = {}, ({}, {})
    for key in KEYS:
        count, role = (sizes[0], "test") if key == "id.test" else (sizes[1], "ood")
        sets[key] = SetInfo(key, role, key, "group", count, str(rng.integers(1 << 62)), {})
        noise = rng.normal(size=(3, count))
        if patients:
            owners = np.arange(count) % patients
            sets[key].arrays["units"] = np.char.add(key, owners.astype(str))
            noise = (noise + rng.normal(size=(3, patients))[:, owners]) / np.sqrt(2)
        for method, own in zip(scores, noise[1:], strict=True):
            method[key] = np.sqrt(CORRELATION) * noise[0] + np.sqrt(1 - CORRELATION) * own
            method[key] -= shift(auroc) * (role == "ood")
    entries = [Entry("net", name, 0, False, scores=own) for name, own in zip("ab", scores, strict=True)]
    results = Results("simulated", "", [], sets, entries, [], {})
    measure(results)
    return Ranking.of(results)


def shift(auroc):
    return np.sqrt(2) * NORMAL.inv_cdf(auroc / 100)


def simulate(auroc, sizes, repeats, patients=None):
    """How often, in percent, each interval covered the truth and each test rejected a true null."""
    rng = np.random.default_rng([auroc, *sizes, patients or 0])
    fpr95 = 100 * NORMAL.cdf(NORMAL.inv_cdf(0.95) - shift(auroc))
    outcomes = defaultdict(list)
    for _ in range(repeats):
        ranking = draw(rng, auroc, sizes, patients)
        first, second = ranking.entries
        for scope, weights in {"set": np.array([1.0, 0, 0]), "group": ranking.weights()}.items():
            for metric, truth in {"auroc": auroc, "fpr95_in": fpr95, "fpr95_out": fpr95}.items():
                mean = ranking.mean(first, metric, weights)
                outcomes[f"{scope} {metric}"].append(mean.low <= truth <= mean.high)
            lead = ranking.difference(first, second, "auroc", weights)
            outcomes[f"{scope} rejected"].append(abs(lead.value) > critical_value() * lead.error)
    return {name: 100 * np.mean(found) for name, found in outcomes.items()}


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if sys.argv[1:] else 2000
    cases = [*((auroc, sizes, None) for auroc in AUROCS for sizes in SIZES), (90, SIZES[0], 40)]
    table = [
        {"AUROC": auroc, "ID": sizes[0], "OOD": sizes[1], "patients": patients}
        | simulate(auroc, sizes, repeats, patients)
        for auroc, sizes, patients in cases
    ]
    print(tabulate(table, "keys", "pipe", floatfmt=".1f"))
