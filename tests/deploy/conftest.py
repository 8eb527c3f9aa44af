import numpy as np
import pytest

import oodbench


@pytest.fixture
def features_spec(tmp_path):
    """Three classes of features, with a linear head in a file."""
    rng, means = np.random.default_rng(0), 4 * np.eye(3, 8)
    spec = {"id": {}, "models": {"linear": {"model": "linear-head", "path": str(tmp_path / "head.npz")}}}
    for role, count in {"train": 90, "calibration": 100, "test": 30, "ood": 30}.items():
        labels = np.arange(count) % 3
        features = rng.random((count, 8)) + means[labels] * (role != "ood")
        np.savez(tmp_path / f"{role}.npz", features=features.astype(np.float32), labels=np.array(list("abc"))[labels])
        spec["id"][role] = {"dataset": "features", "path": str(tmp_path / f"{role}.npz")}
    np.savez(tmp_path / "head.npz", weight=means)
    return spec | {"ood": {"far": {"flat": spec["id"].pop("ood")}}, "postprocessors": ["ebo", "knn"]}


@pytest.fixture(scope="session")
def digits_spec():
    known = {"dataset": "digits", "classes": [0, 1, 2]}
    parts = {"train": [0, 0.5], "calibration": [0.5, 0.8], "test": [0.8, 1]}
    return {
        "id": {role: known | {"part": part} for role, part in parts.items()},
        "ood": {"near": {"fours": {"dataset": "digits", "classes": [4], "cap": 20}}},
        "models": {"cnn": {"model": "small-cnn", "epochs": 8, "width": 8, "preprocess": {"mean": 0.3}}},
        "postprocessors": ["odin"],
    }


@pytest.fixture(scope="session")
def digits_detector(digits_spec, tmp_path_factory):
    folder = tmp_path_factory.mktemp("detector")
    return oodbench.export(digits_spec, "odin", folder / "digits.ood", cache_dir=folder / "cache")
