"""Made-up slides: patches of three kinds of tissue, and a fourth that marks the tumours."""

import h5py
import numpy as np

import oodbench

WIDTH = 8
KINDS = 4 * np.eye(WIDTH, dtype=np.float32) + 1
MARKS = {"normal": 0, "ductal": 3, "lobular": 4}


def patches(rng, count, label="normal"):
    kinds = rng.integers(3, size=count)
    kinds[: max(1, count // 4)] = MARKS[label]
    return KINDS[kinds] + rng.normal(0, 0.3, (count, WIDTH)).astype(np.float32)


def foreign_patches(rng, count):
    return KINDS[-1] + rng.normal(0, 0.3, (count, WIDTH)).astype(np.float32)


def grid(count):
    return 256 * np.column_stack(np.divmod(np.arange(count), 300))


def write_h5(path, features, encoder=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["features"], file["coords"] = features, grid(len(features))
        if encoder:
            file["features"].attrs["encoder"] = encoder


def write_cohort(folder):
    """A spec for 90 slides. Those of site B hold two foreign patches each."""
    rng, lines = np.random.default_rng(0), ["slide,patient,label,split,site"]
    sets = [("train", "A")] * 42 + [("val", "A")] * 18 + [("test", "A")] * 18 + [("test", "B")] * 12
    for number, (split, site) in enumerate(sets):
        label = list(MARKS)[number % 3]
        features = patches(rng, rng.integers(20, 60), label)
        if site == "B":
            features[-2:] = foreign_patches(rng, 2)
        write_h5(folder / "slides" / f"{number:03}.h5", features)
        lines.append(f"{number:03},p{number // 2},{label},{split},{site}")
    (folder / "slides.csv").write_text("\n".join(lines))
    slides = {"dataset": "slides", "path": str(folder / "slides"), "table": str(folder / "slides.csv")}
    return {
        "name": "cohort",
        "id": {split: slides | {"split": split, "where": {"site": "A"}} for split in ("train", "val", "test")},
        "ood": {"site": {"b": slides | {"where": {"site": "B"}}}},
        "models": {"none": {"model": "identity"}},
        "postprocessors": ["instance-knn"],
    }


def rows_by_method(spec):
    return {row["postprocessor"]: row for row in oodbench.run(spec).rows}
