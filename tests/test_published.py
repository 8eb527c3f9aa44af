"""The published tables, from their authors' checkpoints."""

import pickle

import numpy as np
import pytest
import torch

import oodbench
from oodbench_plugins.models.networks import DenseNetBC


def test_the_mnist_table_of_outlier_exposure_is_reproduced(real_data, tmp_path):
    if not (real_data / "checkpoints/oe-mnist").is_dir():
        pytest.skip("the folder of real images lacks checkpoints/oe-mnist")
    (tmp_path / "MNIST").mkdir()
    (tmp_path / "MNIST/raw").symlink_to(real_data / "mnist")
    (tmp_path / "checkpoints").symlink_to(real_data / "checkpoints")
    (tmp_path / "cifar-10-batches-py").mkdir()
    with np.load(real_data / "cifar10/test.npz") as cifar:
        batch = {"data": cifar["images"].transpose(0, 3, 1, 2).reshape(-1, 3072), "labels": cifar["labels"].tolist()}
    (tmp_path / "cifar-10-batches-py/test_batch").write_bytes(pickle.dumps(batch, protocol=4))

    # The folder has no Fashion-MNIST.
    results = oodbench.run("published/oe-mnist", data_root=tmp_path, only=["msp"], skip_missing=True)
    rows = {(row["model"], row["ood"]): row for row in results.rows}
    published = {
        "baseline": ({"gaussian": 99.96, "bernoulli": 99.81, "cifar10": 99.87, "inverted-mnist": 98.55}, 98.45, 99.06),
        "exposed": ({"gaussian": 100, "bernoulli": 100, "cifar10": 100, "inverted-mnist": 99.90}, 98.69, 99.08),
    }
    for model, (aurocs, misclassification, accuracy) in published.items():
        assert {name: rows[model, name]["auroc"] for name in aurocs} == pytest.approx(aurocs, abs=0.15)
        assert rows[model, "cifar10"]["misclassification_auroc"] == pytest.approx(misclassification, abs=0.15)
        assert rows[model, "cifar10"]["id_accuracy"] == pytest.approx(accuracy)


def test_the_densenet_takes_its_authors_weights_and_classifies_with_them(real_data):
    if not (checkpoint := real_data / "checkpoints/odin-densenet/densenet_cifar10.pth").exists():
        pytest.skip("the folder of real images lacks checkpoints/odin-densenet")
    oodbench.load_weights(network := DenseNetBC().eval(), oodbench.read_checkpoint(checkpoint), checkpoint)
    with np.load(real_data / "cifar10/test.npz") as cifar, torch.no_grad():
        pixels = (cifar["images"][::100] - [125.3, 123.0, 113.9]) / [63.0, 62.1, 66.7]
        predicted = network(torch.tensor(pixels).permute(0, 3, 1, 2).float()).argmax(1).numpy()
        assert (predicted == cifar["labels"][::100]).mean() >= 0.9
