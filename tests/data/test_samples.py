import numpy as np
import pytest
import torch

import oodbench
from oodbench import DataError, Samples
from oodbench.adapters.data import Loaded

TEXTS = ["good", "", "très bon", "good"]
CLASSES = [2, 0, 1, 2]
HOT = np.eye(3)[CLASSES]


def test_texts_are_read_as_strings_and_known_by_their_content():
    samples = Samples.from_texts(np.array(TEXTS), list("abca"))
    assert [(type(text), text) for text in map(samples.read, range(4))] == [(str, text) for text in TEXTS]
    assert len(set(samples.digests)) == 3
    assert samples.content == "texts"


def test_a_missing_text_is_named():
    with pytest.raises(DataError, match="Text 1 is not a string but nan"):
        Samples.from_texts(["a", float("nan")])


def test_texts_and_images_do_not_mix():
    texts, images = Samples.from_texts(TEXTS), Samples.from_images(np.zeros((2, 4, 4), np.uint8))
    spec = {"id": {"test": Loaded(texts)}, "ood": {"far": {"o": Loaded(images)}}, "models": {"m": "small-cnn"}}
    with pytest.raises(DataError, match=r"holds images, but id\.test texts"):
        oodbench.run(spec | {"postprocessors": ["msp"]})
    with pytest.raises(DataError, match="texts and images"):
        Samples.join([texts, images])


@pytest.mark.parametrize(
    "labels",
    [
        HOT,
        HOT.astype(bool),
        HOT.tolist(),
        list(torch.tensor(HOT)),
        HOT * 0.9 + 0.1 / 3,
        HOT * 0.1 + 0.3,
        HOT * 2 - 1,
        np.array(CLASSES)[:, None],
    ],
)
def test_one_hot_rows_are_class_numbers(labels):
    samples = Samples.from_texts(TEXTS, labels)
    assert samples.fingerprint == Samples.from_texts(TEXTS, CLASSES).fingerprint
    assert "label_rows" not in samples.extras


@pytest.mark.parametrize("first", [[1, 0, 1], [0, 0, 0]])
def test_multi_hot_rows_are_kept_and_give_no_class(first):
    rows = [first, *HOT[1:].tolist()]
    samples = Samples.from_texts(TEXTS, rows)
    assert (samples.labels.tolist(), samples.classes) == ([-1] * 4, ())
    assert samples.take([3, 0]).extras["label_rows"].tolist() == [rows[3], first]


@pytest.mark.parametrize("labels", [[[3, 7]] * 4, [[1], [0, 1], [1], [1]], [1, [0, 1], 1, 1], [["a", "b"]] * 4])
def test_other_rows_are_refused(labels):
    with pytest.raises(DataError, match=r"[Ll]abels"):
        Samples.from_texts(TEXTS, labels)
