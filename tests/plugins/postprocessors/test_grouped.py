import pytest
import torch

from oodbench import Batch, Skip
from oodbench_plugins.postprocessors.grouped import EPOW, MOS, PEPR, CombinedPEPR

BATCH = Batch(
    group_logits=torch.tensor([[[7, 1 / 3], [1, 3]]]).log(),  # p(others): 1/8 and 3/4, then 1/2 and 1/4
    predicted_power=torch.tensor([[0.5, 1.5]]),
    features=torch.tensor([[3.0, -4]]),
)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        (MOS(), -1 / 8),
        (MOS(members=2), -(1 / 8 + 1 / 4) / 2),
        (PEPR(), 0.5),
        (PEPR(members=2), 1),
        (EPOW(), 0.125),
        (CombinedPEPR(), 0.625),
        (CombinedPEPR(members=2, psi=0.1), 2.25),
    ],
)
def test_scores_by_hand(method, expected):
    assert method.score(BATCH).tolist() == pytest.approx([expected])


def test_mos_does_not_saturate():
    scores = MOS().score(Batch(group_logits=torch.tensor([-25.0, -20, 120, 130]).view(4, 1, 1)))
    assert (scores.diff() > 0).all()


def test_more_members_than_the_head_has_is_a_skip():
    with pytest.raises(Skip, match="needs 10 members, and the head has 2"):
        PEPR(members=10).score(BATCH)
