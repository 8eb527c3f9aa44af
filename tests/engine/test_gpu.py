"""The same code on a GPU gives the CPU's results."""

import pytest
import torch

from oodbench import Results
from oodbench.inference.hardware import Hardware
from tests import world

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def test_every_method_agrees_with_the_cpu(tmp_path):
    spec = world.images(tmp_path, scale=8) | {"postprocessors": ["all"]}
    cpu, gpu = (world.run(spec, device=device) for device in ("cpu", "auto"))
    assert gpu.provenance["device"].startswith("cuda")
    compared = 0
    for ours, theirs in zip(gpu.rows, cpu.rows, strict=True):
        assert ours["status"] == theirs["status"], ours
        if ours["status"] == "ok" and not ours["postprocessor"].startswith("toy"):
            assert ours["auroc"] == pytest.approx(theirs["auroc"], abs=0.5), ours["postprocessor"]
            compared += 1
    assert compared > 70


@pytest.mark.parametrize("model", ["small-cnn", "flat-head", "grouped-head", "pepr-head", "attention-mil"])
def test_every_trained_model_runs_with_every_method(tmp_path, cli, write_spec, model):
    spec, entry = world.images(tmp_path) | {"postprocessors": "all"}, {"model": model, "epochs": 3}
    if model.endswith("head"):
        entry |= {"backbone": {"model": "small-cnn"}, "steps": 100}
        entry |= {} if model == "flat-head" else {"groups": {"a": [0], "b": [1, 2]}}
    if model == "attention-mil":
        spec, entry = world.in_bags(spec), entry | {"preprocess": {"size": 28}}
    cli("run", write_spec(spec | {"models": {model: entry}}), "--plugin", world.TOYS)
    entries = [entry for entry in Results.load("results").entries if not entry.postprocessor.startswith("toy")]
    assert [entry.reason for entry in entries if entry.status == "failed"] == []
    assert sum(entry.status == "ok" for entry in entries) >= 5


def test_convolutions_are_true_float32():
    maps, kernel = torch.randn(8, 256, 16, 16).cuda(), torch.randn(256, 256, 3, 3).cuda()
    exact, errors = torch.conv2d(maps.double(), kernel.double()), {}
    for precision in ("fp32", "tf32"):
        with Hardware.choose("cuda", precision).in_use():
            errors[precision] = float((torch.conv2d(maps, kernel) - exact).abs().max())
    assert errors["fp32"] < 2e-3 < errors["tf32"]
