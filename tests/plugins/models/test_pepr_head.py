from math import tanh

import pytest
import torch

from oodbench import Batch
from oodbench_plugins.models.pepr_head import PEPRHead, Regressors
from tests.plugins.models.common import features_task

FEATURES, LABELS = torch.randn(8, 6, generator=torch.Generator().manual_seed(0)), torch.arange(8) % 3


def build(**parameters):
    return PEPRHead(groups={"x": ["a", "b"], "y": ["c"]}, **parameters).build(features_task(6, "abc"))


def one_thread(gamma):
    """R(ŷ) is 2t in its first place, -0.4t in its second and 0 elsewhere, where t = tanh(tanh(ŷ₀)). θ₀ is 0."""
    regressors = Regressors(2, 1, gamma)
    for tensor in regressors.state_dict().values():
        tensor.zero_()
    regressors.first.weight.data[0, 0, 0] = regressors.second.weight.data[0, 0, 0] = 1
    regressors.third.weight.data[0, 0, :2] = torch.tensor([2, -4])
    return regressors


@pytest.mark.parametrize("gamma", [0, 0.03, 0.5])
def test_the_anchored_loss_by_hand(gamma):
    regressors, embeddings, t = one_thread(gamma), torch.zeros(2, 256), tanh(tanh(1))
    regressors.first.anchor[0, 0, 0] = 0.25
    regressors.first.bias.data[0, 0, 9] = 3  # in a unit that leads nowhere
    embeddings[0, 0], embeddings[1, 5] = 1, 2
    error, drift = (1 - 2 * t) ** 2 + (0.4 * t) ** 2 + 2**2, 0.75**2 + 1 + 2**2 + 4**2 + 3**2
    assert regressors.loss(torch.eye(2), embeddings).item() == pytest.approx((error + gamma**2 * drift) / 2)


def test_the_power_counts_only_the_positive_places():
    assert one_thread(0).power(torch.eye(2))[:, 0].tolist() == pytest.approx([(2 * tanh(tanh(1))) ** 2 / 256, 0])


def test_the_regressors_loss_leaves_no_gradient_on_the_embedder_or_classifier():
    stage = build()
    embeddings = stage.embedder(FEATURES)
    stage.regressors.loss(stage.classifier(embeddings)[:, 0].exp(), embeddings).backward()
    reached = {name for name, parameter in stage.named_parameters() if parameter.grad is not None}
    assert reached == {name for name, _ in stage.regressors.named_parameters("regressors")}


def test_the_whole_loss_trains_the_embedder_as_the_classifiers_alone_would():
    stage = build().eval()
    weights = [*stage.embedder.parameters(), *stage.classifier.parameters()]
    alone = stage.classifier.loss(stage.classifier(stage.embedder(FEATURES)), LABELS)
    whole = stage.loss(FEATURES, LABELS)
    assert whole > alone
    torch.testing.assert_close(torch.autograd.grad(whole, weights), torch.autograd.grad(alone, weights))


def test_a_regressor_learns_among_others_as_it_would_alone():
    together, alone = Regressors(6, 3, 0.5), Regressors(6, 1, 0.5)
    together.second.anchor.zero_()
    alone.load_state_dict({name: tensor[2:] for name, tensor in together.state_dict().items()})
    embeddings = torch.randn(8, 256)
    for regressors in (together, alone):
        regressors.loss(FEATURES, embeddings).backward()
    for shared, own in zip(together.parameters(), alone.parameters(), strict=True):
        torch.testing.assert_close(shared.grad[2:], own.grad)
    assert not torch.equal(together.first.anchor[0], together.first.anchor[1])


@pytest.mark.parametrize(
    ("parameters", "reads", "verdicts"),
    [
        ({}, 5, {"group_logits", "predictions"}),
        ({"others": False}, 3, {"group_logits", "predictions"}),
        ({"softmax": "flat"}, 3, {"logits"}),
    ],
)
def test_the_options_choose_what_is_read_and_given(parameters, reads, verdicts):
    stage = build(members=2, **parameters).eval()
    outputs = stage(Batch(features=FEATURES))
    assert {name: tuple(values.shape[1:]) for name, values in outputs.items()} == stage.shapes
    assert outputs.keys() == {"features", "predicted_power", *verdicts}
    assert stage.regressors.first.weight.shape == (2, reads, 512)
