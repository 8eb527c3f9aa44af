import numpy as np
import pytest

from oodbench import DataError, Dataset, Samples
from oodbench_plugins.datasets.bags import Bags
from oodbench_plugins.datasets.distorted import HAEMATOXYLIN, Distorted

STRENGTHS = {"tiles": 3, "warp": 2, "stain": 1.5, "blur": 1, "noise": 0.1}


class Images(Dataset):
    pixels: np.ndarray = np.random.default_rng(0).integers(256, size=(4, 20, 16, 3), dtype=np.uint8)

    def load(self, root):
        return Samples.from_images(self.pixels, np.arange(len(self.pixels)))


def first(dataset):
    return np.asarray(dataset.open(None).read(0)).astype(float)


@pytest.mark.parametrize("name", STRENGTHS)
@pytest.mark.parametrize("pixels", [Images.pixels, Images.pixels[..., 0]], ids=["colour", "grey"])
def test_a_distortion_depends_on_the_image_and_not_on_its_place(name, pixels):
    distorted, backwards = (
        Distorted(of=Images(pixels=images), **{name: STRENGTHS[name]}).open(None) for images in (pixels, pixels[::-1])
    )
    assert distorted.read(0) == backwards.read(3)
    assert distorted.read(0).size == (16, 20)
    assert not np.array_equal(distorted.read(0), pixels[0])
    assert distorted.labels.tolist() == [0, 1, 2, 3]


def test_the_cache_tells_every_distortion_apart():
    changes = [{"blur": 1}, {"blur": 2}, {"noise": 1}, {"noise": 1, "seed": 1}]
    sets = [Images(), *(Distorted(of=Images(), **change) for change in changes)]
    assert len({digest for dataset in sets for digest in dataset.open(None).digests}) == 4 * len(sets)


def test_stain_multiplies_the_density_of_haematoxylin():
    def stained(amount):
        return np.rint(255 * np.exp(-amount * np.array(HAEMATOXYLIN))).astype(np.uint8).reshape(1, 1, 1, 3)

    assert first(Distorted(of=Images(pixels=stained(0.5)), stain=2)) == pytest.approx(stained(1)[0], abs=2)


def test_blur_spreads_a_line_by_its_standard_deviation():
    line = np.zeros((1, 5, 21), np.uint8)
    line[..., 10] = 255
    profile = first(Distorted(of=Images(pixels=line), blur=2))[0]
    assert np.average((np.arange(21) - 10) ** 2, weights=profile) == pytest.approx(4, abs=0.1)


def test_it_needs_single_images_and_a_distortion():
    with pytest.raises(DataError, match="needs single images"):
        Distorted(of=Bags(of=Images()), blur=1).open(None)
    with pytest.raises(ValueError, match="at least one of"):
        Distorted(of=Images())
