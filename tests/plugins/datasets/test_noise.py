import numpy as np
import pytest

from oodbench_plugins.datasets.distorted import Distorted
from oodbench_plugins.datasets.noise import Noise
from tests.plugins.datasets.pictures import pixels


def drawn(**parameters):
    return Noise(count=20, **parameters).open(None)


@pytest.mark.parametrize(
    ("kind", "black", "std"), [("gaussian", 0.16, 0.359), ("bernoulli", 0.5, 0.5), ("uniform", 1 / 256, 0.29)]
)
def test_noise_has_its_distribution(kind, black, std):
    values = pixels(drawn(kind=kind)) / 255
    assert values.shape == (20, 32, 32, 3)
    assert (values.mean(), np.mean(values == 0), values.std()) == pytest.approx((0.5, black, std), abs=0.01)


def test_each_parameter_gives_other_images_and_digests():
    sets = [drawn(), drawn(seed=1), drawn(std=0.25), drawn(kind="uniform"), drawn(size=(8, 6), channels=1)]
    assert len({digest for samples in sets for digest in samples.digests}) == 100
    assert len({image.tobytes() for samples in sets for image in pixels(samples)}) == 100
    assert pixels(sets[-1]).shape == (20, 8, 6)
    assert np.array_equal(pixels(Noise(count=5).open(None)), pixels(sets[0])[:5])


def test_images_can_be_inverted_and_resized():
    wide = Noise(count=2, size=(16, 32))
    images = wide.open(None)
    assert np.array_equal(pixels(Distorted(of=wide, invert=True).open(None)), 255 - pixels(images))
    expected = images.read(0).resize((8, 8), 2, box=(8, 0, 24, 16))
    assert np.abs(pixels(Distorted(of=wide, resize=8).open(None))[0] - np.asarray(expected, int)).max() <= 1
