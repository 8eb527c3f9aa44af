import numpy as np
import pytest

from oodbench import DataError, Samples
from oodbench.data.selection import select, shuffled

SAMPLES = Samples.from_images(np.arange(100, dtype=np.uint8).reshape(-1, 1, 1), np.arange(100) // 25)


def chosen(samples=SAMPLES, classes=None, part=None, cap=None, seed=0):
    return set(select(samples, classes, part, cap, seed).ids.tolist())


def test_parts_are_disjoint_whatever_the_classes():
    first, second = chosen(part=(0, 0.8)), chosen(part=(0.8, 1))
    assert (len(first), len(second), len(first | second)) == (80, 20, 100)
    assert chosen(classes=[1, "3"], part=(0.8, 1)) == {i for i in second if i // 25 in (1, 3)}


def test_a_cap_is_seeded_and_reaches_every_class():
    assert chosen(cap=20) == chosen(cap=20) != chosen(cap=20, seed=1)
    assert {i // 25 for i in chosen(cap=20)} == {0, 1, 2, 3}


def test_a_part_keeps_a_patient_whole():
    patients = SAMPLES.with_extras(units=np.arange(100) // 5)
    assert not {i // 5 for i in chosen(patients, part=(0, 0.5))} & {i // 5 for i in chosen(patients, part=(0.5, 1))}


def test_the_shuffle_is_the_same_in_every_release():
    # Published results name their samples by seed, so this order is part of the format.
    assert shuffled(8, 0).tolist() == [1, 2, 4, 0, 6, 7, 3, 5]


@pytest.mark.parametrize("options", [{"classes": [7]}, {"part": (0.5, 0.2)}, {"part": (0, 80)}, {"cap": 0}])
def test_an_impossible_selection_is_an_error(options):
    with pytest.raises(DataError):
        chosen(**options)
