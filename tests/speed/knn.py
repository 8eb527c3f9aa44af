"""Exact nearest neighbours beside faiss and scikit-learn, and the cost of a whole grid."""

import faiss
import numpy as np
import torch
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

import oodbench
from oodbench import Batch, Outputs, Reference
from oodbench_plugins.postprocessors.knn import KNN
from tests.speed.tools import WIDTH, Generated, show, timed

K = 50


def report(folder, device, share):
    source = Generated()
    bank, queries = source.draw(max(2000, round(share * 50_000)))[0], source.draw(round(share * 2000))[0]

    def ours():
        method = KNN(k=K)
        method.fit(Reference.of(Outputs.of(features=torch.from_numpy(bank).to(device))))
        return -method.score(Batch(features=torch.from_numpy(queries).to(device))).cpu().numpy()

    def with_faiss():
        index = faiss.IndexFlatL2(WIDTH)
        index.add(normalize(bank))
        return index.search(normalize(queries), K)[0][:, -1]

    def with_sklearn():
        return NearestNeighbors(n_neighbors=K).fit(normalize(bank)).kneighbors(normalize(queries))[0][:, -1] ** 2

    (seconds, exact), rows = timed(ours, at_least=5), []
    for name, search in {"faiss": with_faiss, "scikit-learn": with_sklearn}.items():
        theirs, distances = timed(search, at_least=5)
        np.testing.assert_allclose(exact, distances, atol=1e-4)
        rows.append((name, seconds, theirs, theirs / seconds, 2))
    rate = 2 * bank.size * len(queries) / seconds / 1e9
    show(
        rows, f"{len(bank):,} × {len(queries):,}, ours at {rate:.0f} GFLOP/s", "ours, s", "theirs, s", "ratio", "target"
    )

    spec = source.spec(folder, len(bank), 20, val=len(queries) // 2)
    # A lone value would not be searched at all, so the single k is two neighbouring ones.
    grids = {"one": {"k": [K, K + 1]}, "all": {}}
    entries = oodbench.run(
        spec | {"postprocessors": [{n: {"use": "knn", **g}} for n, g in grids.items()]}, device=device
    ).entries
    one, whole = (entry.seconds["tune"] for entry in entries)
    show(
        [(f"{len(entries[1].sweep)} values to 1,000", one, whole, whole / one, "at most 1.5")],
        "grid",
        "k = 50, s",
        "grid, s",
        "ratio",
        "target",
    )
