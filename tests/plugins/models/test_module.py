"""`model: module`, with a file of plain torch."""

import json
import runpy

import numpy as np
import pytest
import torch
from PIL import Image

import oodbench
from oodbench import UserError

CODE = """
import torch
from torch import nn


class Shades(nn.Module):
    def __init__(self, classes=2):
        super().__init__()
        self.conv, self.fc = nn.Conv2d(1, 1, 1), nn.Linear(1, classes)

    def forward(self, images):
        return self.fc(self.conv(images).mean((2, 3)))
"""
NUMBERS = [str(number) for number in range(12)]
WORDS = ["ant", "Bee", "cat", "Dog"]


def shade(name, names):
    return 20 + 18 * names.index(name)


@pytest.fixture
def build(tmp_path):
    """Class folders of a shade each, and a network whose logits come in the given order."""

    def build(names, order, **model):
        (code := tmp_path / "net.py").write_text(CODE)
        network = runpy.run_path(str(code))["Shades"](len(order))
        centres = torch.tensor([shade(name, names) / 255 for name in order])
        weights = {"conv.weight": torch.ones(1, 1, 1, 1), "conv.bias": torch.zeros(1)}
        network.load_state_dict(weights | {"fc.weight": 200 * centres[:, None], "fc.bias": -100 * centres**2})
        torch.save(network.state_dict(), tmp_path / "best.pt")
        rng = np.random.default_rng(0)
        for split, count in {"test": 3, "val": 6}.items():
            for name in names:
                (folder := tmp_path / split / name).mkdir(parents=True, exist_ok=True)
                for row in range(count):
                    pixels = shade(name, names) + rng.integers(-9, 10, (8, 8))
                    Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{row}.png")
        np.save(tmp_path / "noise.npy", rng.integers(256, size=(10, 8, 8), dtype=np.uint8))
        entry = {"model": "module", "name": "Shades", "args": {"classes": len(order)}, "preprocess": {"size": 8}}
        spec = {
            "id": {"test": {"dataset": "folder", "path": str(tmp_path / "test")}},
            "ood": {"far": {"noise": {"dataset": "arrays", "path": str(tmp_path / "noise.npy")}}},
            "models": {"mine": entry | {"checkpoint": str(tmp_path / "best.pt")} | model},
            "postprocessors": ["mls"],
        }
        return spec, [code], network

    return build


def plain_scores(network, images):
    return network(torch.tensor(np.array(images))[:, None] / 255).amax(1).tolist()


def test_it_gives_the_scores_of_a_plain_forward_pass_and_exports(build, tmp_path):
    spec, plugins, network = build(WORDS, WORDS, classes=WORDS)
    noise = np.load(tmp_path / "noise.npy")
    results = oodbench.run(spec, plugins=plugins)
    assert results.scores("mls", "noise") == pytest.approx(plain_scores(network, noise), abs=1e-4)

    spec["id"]["calibration"] = {"dataset": "folder", "path": str(tmp_path / "val")}
    oodbench.export(spec, "mls", tmp_path / "gate.ood", plugins=plugins)
    # A run would now prefer the averaged weights, and the detector must keep those that it was calibrated on.
    weights = network.state_dict()
    averaged = {name: 2 * values for name, values in weights.items()}
    torch.save({"state_dict": weights, "state_dict_ema": averaged}, tmp_path / "best.pt")
    detector = oodbench.Detector.load(tmp_path / "gate.ood", plugins=plugins)
    assert [verdict.score for verdict in detector.detect(*noise)] == pytest.approx(
        plain_scores(network, noise), abs=1e-4
    )


@pytest.mark.parametrize(
    "names, order",
    [(NUMBERS, NUMBERS), (NUMBERS, sorted(NUMBERS)), (WORDS, WORDS), (WORDS, sorted(WORDS))],
    ids=["by value", "as ImageFolder", "whatever the case", "capitals first"],
)
def test_the_order_that_the_labels_bear_out_is_taken_and_named(build, tmp_path, names, order):
    spec, plugins, _ = build(names, order)
    spec["id"]["val"] = {"dataset": "folder", "path": str(tmp_path / "val")}
    results = oodbench.run(spec, plugins=plugins)
    assert results.rows[0]["id_accuracy"] == 100
    assert any("classes are taken in order" in warning and "id.val" in warning for warning in results.warnings)


def test_an_order_that_nothing_bears_out_is_asked_for(build):
    spec, plugins, _ = build(WORDS, ["cat", "Dog", "Bee", "ant"])
    with pytest.raises(UserError, match="give `classes`"):
        oodbench.run(spec, plugins=plugins)


SHUFFLED = ["cat", "Dog", "Bee", "ant"]


@pytest.mark.parametrize(
    "name, content",
    [
        ("classes.txt", "\n".join(SHUFFLED)),
        ("windows.txt", "\ufeff" + " \r\n".join(SHUFFLED) + "\r\n\r\n"),
        ("list.json", json.dumps(SHUFFLED)),
        ("class_to_idx.json", json.dumps({name: SHUFFLED.index(name) for name in WORDS})),
        ("id2label.json", json.dumps(dict(reversed(list(enumerate(SHUFFLED)))))),
    ],
)
def test_classes_come_from_a_file(build, tmp_path, name, content):
    (tmp_path / name).write_text(content, encoding="utf-8", newline="")
    spec, plugins, _ = build(WORDS, SHUFFLED, classes=str(tmp_path / name))
    assert oodbench.run(spec, plugins=plugins).rows[0]["id_accuracy"] == 100


def test_a_name_may_stand_for_two_logits(build, tmp_path):
    spec, plugins, _ = build(WORDS, WORDS, classes=["ant", "Bee", "ant", "Dog"])
    for file in (tmp_path / "test/cat").iterdir():
        file.rename(tmp_path / "test/ant" / f"other-{file.name}")
    (tmp_path / "test/cat").rmdir()
    assert oodbench.run(spec, plugins=plugins).rows[0]["id_accuracy"] == 100


@pytest.mark.parametrize(
    "change, message",
    [
        ({"name": "Shade"}, "Did you mean.*Shades"),
        ({"args": {"width": 3}}, "cannot be called.*width"),
        ({"args": {"classes": 5}}, r"fc\.weight"),
        ({"classes": WORDS[:3]}, "names 3.*4 logits"),
    ],
)
def test_a_mistake_is_named(build, change, message):
    spec, plugins, _ = build(WORDS, WORDS, **change)
    with pytest.raises(UserError, match=message):
        oodbench.run(spec, plugins=plugins)
