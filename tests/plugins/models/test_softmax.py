from math import log, sqrt

import pytest
import torch

from oodbench_plugins.models.softmax import GroupedSoftmax, dense

# Classes 2 and 0 form the first group, class 1 the second. The columns: others, 2, 0; others, 1.
GROUPS = [[2, 0], [1]]
ODDS = torch.tensor([[1.0, 2, 5, 30, 10], [6, 3, 1, 1, 4]])  # 1/8, 2/8, 5/8; 3/4, 1/4 and .6, .3, .1; .2, .8


def passing_through(members=1):
    softmax = GroupedSoftmax(5, GROUPS, members)
    softmax.linear.weight.data = torch.eye(5).repeat(members, 1)
    return softmax


@pytest.mark.parametrize("members", [1, 3])
def test_the_loss_aims_at_others_in_every_group_but_the_true_one(members):
    softmax = passing_through(members)
    first, second = -log(5 / 8) - log(3 / 4), -log(0.6) - log(0.8)
    loss = softmax.loss(softmax(ODDS.log()), torch.tensor([0, 1]))
    assert loss.item() == pytest.approx(members * (first + second) / 2)


def test_the_prediction_is_the_most_probable_real_class_not_the_largest_logit():
    assert passing_through().outputs(ODDS.log())["predictions"].tolist() == [0, 1]


def test_group_logits_are_the_odds_against_others():
    odds = passing_through().outputs(ODDS.log())["group_logits"].exp()
    torch.testing.assert_close(odds, torch.tensor([[[7, 1 / 3]], [[4 / 6, 4]]]))


def test_each_member_starts_as_keras_starts_a_layer():
    layer = dense(200, 100, members=2)
    first, second = layer.weight.chunk(2)
    assert first.abs().max().item() == pytest.approx(sqrt(6 / 300), rel=0.01)
    assert not torch.equal(first, second) and not layer.bias.any()
