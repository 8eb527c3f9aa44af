import numpy as np
import pytest

from oodbench import DataError, MissingError
from oodbench_plugins.datasets.arrays import Features, ImageArrays
from tests.plugins.datasets.pictures import class_names, noise, pixels, write

FEATURES = noise(5, 4).astype(np.float32) / 4
LABELS = np.array([0, 1, 10, -1, 1])


def saved(tmp_path, plugin=Features, **arrays):
    np.savez(tmp_path / "set.npz", **arrays)
    return plugin(path=tmp_path / "set.npz").open(tmp_path)


@pytest.mark.parametrize("dtype", ["float16", "float64", ">f4"])
@pytest.mark.parametrize("order", "CF")
def test_features_of_any_precision_and_order_are_the_same(tmp_path, dtype, order):
    clean = saved(tmp_path, features=FEATURES, labels=LABELS).fingerprint
    other = saved(tmp_path, features=FEATURES.astype(dtype, order=order), labels=LABELS[:, None].astype(dtype))
    assert other.fingerprint == clean
    assert np.array_equal(other.source.column("features", other.rows), FEATURES)
    assert class_names(other) == ["0", "1", "10", None, "1"]


def test_a_folder_of_npy_files_equals_the_npz_and_stays_on_disk(tmp_path):
    arrays = {"features": FEATURES, "logits": FEATURES[:, :2], "labels": LABELS}
    for name, array in arrays.items():
        np.save(tmp_path / f"{name}.npy", array)
    samples = Features(path=tmp_path).open(tmp_path)
    assert samples.source.shapes == {"features": (4,), "logits": (2,)}
    assert isinstance(samples.source.arrays["features"], np.memmap)
    assert samples.fingerprint == saved(tmp_path, **arrays).fingerprint
    assert Features(path=tmp_path / "features.npy").open(tmp_path).source.shapes == {"features": (4,)}


@pytest.mark.parametrize(
    "arrays, message",
    [
        ({"features": np.where(np.arange(5)[:, None] == 3, np.nan, FEATURES)}, "row 3 of 'features' holds NaN"),
        ({"features": FEATURES, "logits": FEATURES + np.inf}, "row 0 of 'logits'"),
        ({"features": FEATURES[:0]}, "is empty"),
        ({"features": FEATURES[0]}, r"must be N×D.*\(4,\)"),
        ({"features": FEATURES[None]}, "must be N×D"),
        ({"features": FEATURES.astype(str)}, "must be N×D numbers"),
        ({"features": FEATURES.astype(object)}, "cannot be read as arrays"),
        ({"feats": FEATURES}, "no array named 'features'. It holds: feats"),
        ({"features": FEATURES, "labels": LABELS[:2]}, "5 samples but 2 labels"),
        ({"features": FEATURES, "labels": np.eye(5) * 3}, "a 0 or 1 for every class"),
        ({"features": FEATURES, "labels": LABELS / 3}, "whole number"),
        ({"features": FEATURES, "logits": FEATURES[:2]}, "differ in length"),
    ],
)
def test_bad_features_are_named_with_their_file(tmp_path, arrays, message):
    with pytest.raises(DataError, match=rf"set\.npz.*{message}"):
        _ = saved(tmp_path, **arrays).fingerprint


def test_an_absent_or_damaged_file_is_named(tmp_path):
    with pytest.raises(MissingError, match=r"set\.npz"):
        Features(path=tmp_path / "set.npz").open(tmp_path)
    saved(tmp_path, features=FEATURES)
    for content in ((tmp_path / "set.npz").read_bytes()[:100], b""):
        with pytest.raises(DataError, match=r"set\.npz cannot be read"):
            Features(path=write(tmp_path / "set.npz", content)).open(tmp_path)


@pytest.mark.parametrize("shape", [(2, 6, 8), (2, 6, 8, 3)])
def test_images_keep_their_pixels(tmp_path, shape):
    samples = saved(tmp_path, ImageArrays, images=noise(*shape), labels=["dog", "cat"])
    assert np.array_equal(pixels(samples), noise(*shape))
    assert class_names(samples) == ["dog", "cat"]


@pytest.mark.parametrize("images", [noise(2, 3, 8, 8), noise(2, 8, 8) / 255, noise(2, 64)])
def test_images_of_another_type_or_shape_are_refused(tmp_path, images):
    with pytest.raises(DataError, match=r"set\.npz: images must be uint8"):
        saved(tmp_path, ImageArrays, images=images)


@pytest.mark.parametrize("name", ["label", "y", "targets", "Labels", "y_test", "train_labels"])
def test_labels_under_a_usual_name_are_found(tmp_path, name):
    np.savez(tmp_path / "usual.npz", features=FEATURES, labels=LABELS)
    np.savez(tmp_path / "other.npz", features=FEATURES, **{name: LABELS})
    usual, other = (Features(path=tmp_path / f"{file}.npz").open(tmp_path) for file in ("usual", "other"))
    assert other.fingerprint == usual.fingerprint


def test_any_other_array_is_named_and_can_be_the_labels(tmp_path):
    np.savez(path := tmp_path / "set.npz", features=FEATURES, species=LABELS)
    with pytest.warns(UserWarning, match="not read: species. If one has the labels"):
        assert not Features(path=path).open(tmp_path).classes
    assert Features(path=path, labels="species").open(tmp_path).classes
    np.savez(path, features=FEATURES, y=LABELS, target=LABELS)
    with pytest.raises(DataError, match="both 'y' and 'target' may be the labels"):
        Features(path=path).open(tmp_path)
