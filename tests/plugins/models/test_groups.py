import csv

import pytest

from oodbench import UserError
from oodbench_plugins.models.groups import group_classes


def test_imagenets_groups_hold_every_class_once():
    groups = group_classes("imagenet", [str(index) for index in range(1000)])
    assert [len(group) for group in groups] == [398, 521, 9, 7, 52, 8, 3, 2]


def test_imagenets_groups_are_those_of_mos(real_data):
    with (real_data / "imagenet-meta/mos_groups.csv").open() as file:
        published = {row["wnid"]: int(row["group"]) for row in csv.DictReader(file)}
    names = list(published)
    groups = group_classes("imagenet", names)
    assert {names[position]: number for number, group in enumerate(groups) for position in group} == published


def test_empty_groups_are_dropped():
    assert group_classes("imagenet", ["n03000684", "n01440764", "n02102040"]) == [[1, 2], [0]]
    assert group_classes({"odd": [1, 3], "none": [9], "even": ["2"]}, ["1", "2", "3"]) == [[0, 2], [1]]


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ("imagenet", "such as '1', are in none of ImageNet's groups"),
        ({"a": [1]}, "such as '2', are in no group"),
        ({"a": [1, 2], "b": [2]}, "'2' is in both 'a' and 'b'"),
    ],
)
def test_each_class_needs_one_group(groups, message):
    with pytest.raises(UserError, match=message):
        group_classes(groups, ["1", "2"])
