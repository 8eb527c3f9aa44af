import numpy as np
import pytest

from oodbench import DataError, Dataset, Samples
from oodbench_plugins.datasets.bags import Bags


class Numbers(Dataset):
    start: int = 0

    def load(self, root):
        values = np.arange(self.start, self.start + 5000)
        return Samples.from_outputs({"features": values[:, None]}, values % 10)


def contents(samples):
    bags = samples.bags
    values = bags.instances.source.column("features", bags.instances.rows)[:, 0]
    return np.split(values[bags.members], bags.offsets[1:-1])


def test_the_defaults_are_the_papers_recipe():
    samples = Bags(of=Numbers(), positive=[5], count=4000).open(None)
    bags = contents(samples)
    sizes, fives = np.array([len(bag) for bag in bags]), np.array([(bag % 10 == 5).sum() for bag in bags])
    positive = samples.of_classes(["positive"])
    assert (sizes.mean(), sizes.std()) == pytest.approx((10, 2), abs=0.1)
    assert positive.sum() == 2000
    assert np.array_equal(fives > 0, positive)
    assert (fives <= np.maximum(1, np.rint(0.4 * sizes))).all()
    assert (fives / sizes)[positive].mean() == pytest.approx(0.215, abs=0.01)


def test_bags_share_no_instance_while_there_are_enough():
    values = np.concatenate(contents(Bags(of=Numbers(), count=400).open(None)))
    assert len(set(values)) == len(values)


def test_the_seed_alone_decides_the_bags():
    first, again, other = (Bags(of=Numbers(), positive=[5], seed=seed).open(None) for seed in (1, 1, 2))
    assert first.fingerprint == again.fingerprint != other.fingerprint


@pytest.mark.parametrize(
    ("amount", "expected"),
    [({"foreign_count": 1}, 1), ({"foreign_share": 0.5}, 5), ({"foreign_share": 0.01}, 1), ({"foreign_count": 99}, 10)],
)
def test_foreign_instances_take_the_place_of_others_and_are_marked(amount, expected):
    samples = Bags(of=Numbers(), spread=0, foreign=Numbers(start=5000), **amount).open(None)
    foreign = np.stack(contents(samples)) >= 5000
    assert foreign.shape == (400, 10)
    assert (foreign.sum(1) == expected).all()
    assert np.array_equal(samples.bags.instances.extras["foreign"][samples.bags.members], foreign.ravel())


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"of": Numbers(), "positive": [11]}, "no class '11'"),
        ({"of": Numbers(classes=[5]), "positive": [5]}, "no negative instances"),
        ({"of": Bags(of=Numbers())}, "holds bags already"),
        ({"of": Numbers(), "foreign": Numbers()}, "foreign_count or foreign_share"),
        ({"of": Numbers(), "positive_share": (0.5, 0.1)}, "rising range"),
    ],
)
def test_impossible_bags_are_refused(parameters, message):
    with pytest.raises((DataError, ValueError), match=message):
        Bags(**parameters).open(None)
