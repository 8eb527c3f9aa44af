import numpy as np
import pandas as pd
import pytest
from PIL import Image

import oodbench
from tests.plugins.datasets.pictures import noise, write

LETTERS = """
import torch
from oodbench import Model, Stage, hookimpl

class Counts(Stage):
    shapes = {"features": (26,)}

    def prepare(self, sample, rng):
        return torch.tensor(list(sample.encode()))

    def collate(self, prepared):
        inputs = torch.nn.utils.rnn.pad_sequence(prepared, batch_first=True)
        return {"inputs": inputs, "mask": inputs > 0}

    def normalize(self, prepared):
        return prepared

    def forward(self, batch):
        letters = torch.nn.functional.one_hot(batch.inputs % 26, 26) * batch["mask"][..., None]
        return {"features": letters.sum(1).float()}

class Letters(Model):
    def build(self, task):
        return Counts()

@hookimpl
def oodbench_models():
    return {"letters": Letters}
"""
SPLITS = ["train"] * 40 + ["calibration"] * 40 + ["test"] * 10 + ["ood"] * 10


def exported(tmp_path, sets, model, plugins=()):
    """A detector, and the run's scores of id.test and of the OOD set."""
    ood = {"far": {"o": sets.pop("ood")}}
    spec = {"id": sets, "ood": ood, "models": {"m": model}, "postprocessors": [{"knn": {"k": 2}}]}
    scores = oodbench.run(spec, plugins=plugins).entries[0].scores
    return oodbench.export(spec, "knn", tmp_path / "d.ood", plugins=plugins), scores["id.test"], scores["ood.far.o"]


def splits_of(frame, path, **parameters):
    frame.assign(split=SPLITS).to_csv(path, index=False)
    return {split: {"dataset": "table", "path": str(path), "split": split, **parameters} for split in set(SPLITS)}


def scores_of(verdicts):
    return pytest.approx([verdict.score for verdict in verdicts], abs=1e-5)


def test_a_detector_of_texts_takes_strings_and_files(tmp_path, cli):
    rng, plugin = np.random.default_rng(0), write(tmp_path / "letters.py", LETTERS)
    texts = ["".join(rng.choice(list("xyz," if split == "ood" else "abcd"), rng.integers(20, 40))) for split in SPLITS]
    sets = splits_of(pd.DataFrame({"review": texts}), tmp_path / "all.csv", text="review")
    detector, _, expected = exported(tmp_path, sets, "letters", [plugin])
    lines = write(tmp_path / "new/a.txt", "\n\n".join(texts[90:]))
    pd.DataFrame({"stars": 1, "review": texts[90:]}).to_csv(table := tmp_path / "new/b.csv")
    for given in texts[90:], np.array(texts[90:]), pd.Series(texts[90:]), lines, table:
        assert expected == scores_of(detector.detect(given))
    assert [each.sample for each in detector.detect(str(lines), lines)][:3] == ["#0", f"{lines}:1", f"{lines}:3"]
    assert detector.detect(Image.new("L", (4, 4)))[0].error == "#0 holds images, and the detector reads texts."
    printed = cli("detect", detector.path, tmp_path / "new", "--plugin", plugin, "--format", "csv")
    assert (printed.exit_code, printed.stdout.count(",ood,")) == (0, 20)


def test_a_detector_of_a_table_reads_its_columns_in_any_order(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal([5, 1, -3], size=(100, 3)), columns=list("abc"))
    sets = splits_of(frame, tmp_path / "all.csv")
    sets["calibration"] = splits_of(frame[list("bca")], tmp_path / "turned.csv")["calibration"]
    detector, expected, _ = exported(tmp_path, sets, "identity")
    new = frame[80:90].assign(note="x", extra=2.5)[["c", "note", "a", "extra", "b"]]
    new.to_csv(tmp_path / "new.csv", sep=";", decimal=",")
    new.to_parquet(tmp_path / "new.parquet")
    np.save(tmp_path / "new.npy", frame[80:90].to_numpy())
    for given in *tmp_path.glob("new.*"), new, new.to_dict("records"), frame[80:90].to_numpy():
        assert expected == scores_of(detector.detect(given))
    verdicts = detector.detect(
        write(tmp_path / "gap.csv", "a,b,c\n5,1,-3\n5,,-3\n"), write(tmp_path / "few.csv", "a,b\n5,1")
    )
    assert [each.verdict for each in verdicts] == ["id", "error", "error"]
    assert "'b' is missing" in verdicts[1].error and "no column 'c'" in verdicts[2].error


def test_deep_images_are_read_on_the_scale_of_the_run(tmp_path):
    images = noise(100, 8, 8).astype(np.uint16) * 16
    images[80] //= 4  # alone, it would pass for 10 bits
    for number, (split, image) in enumerate(zip(SPLITS, images, strict=True)):
        (tmp_path / split / "ab"[number % 2 * (split == "train")]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(tmp_path / split / "ab"[number % 2 * (split == "train")] / f"{number}.png")
    sets = {split: {"dataset": "folder", "path": str(tmp_path / split)} for split in set(SPLITS)}
    detector, expected, _ = exported(tmp_path, sets, {"model": "small-cnn", "epochs": 1, "width": 8})
    assert expected == scores_of(detector.detect(tmp_path / "test"))
    for given in tmp_path / "test/a/80.png", Image.fromarray(images[80]):
        assert expected[:1] == scores_of(detector.detect(given))
    Image.fromarray(images[81] * 16).save(wide := tmp_path / "wide.png")
    assert "beyond the scale of 0 to 4095" in detector.detect(wide)[0].error
    assert expected[1:2] == scores_of(oodbench.Detector.load(detector.path, pixel_range=(0, 65535)).detect(wide))


def test_channels_may_come_first(tmp_path, digits_detector):
    images = noise(100, 8, 8, 3)
    for split in set(SPLITS):
        rows = np.array(SPLITS) == split
        np.savez(tmp_path / f"{split}.npz", images=images[rows], labels=np.arange(rows.sum()) % 2)
    sets = {split: {"dataset": "arrays", "path": str(tmp_path / f"{split}.npz")} for split in set(SPLITS)}
    detector, expected, _ = exported(tmp_path, sets, {"model": "small-cnn", "epochs": 1, "width": 8})
    turned = images[80:90].transpose(0, 3, 1, 2)
    np.save(tmp_path / "one.npy", turned[0])
    assert expected == scores_of(detector.detect(turned))
    assert expected[[0, 0]] == scores_of(detector.detect(turned[0], tmp_path / "one.npy"))
    assert len(digits_detector.detect(noise(3, 8, 8))) == 3
    for doubtful in noise(3, 20, 20), noise(1, 8, 8).repeat(3, 0):
        [verdict] = digits_detector.detect(doubtful)
        assert "one colour image or three grey ones" in verdict.error
