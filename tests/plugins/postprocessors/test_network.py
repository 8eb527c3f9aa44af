"""Methods that run the network, against plain versions that take one sample at a time."""

import numpy as np
import pytest
import torch
from torch import nn

from oodbench import Batch, Classifier, Head, Network, Recipe, Skip, Stage
from tests.plugins.postprocessors.support import ConvNet, assert_close, images, method, probed, through

(TRAIN, LABELS), (QUERIES, _) = images(120), images(8, seed=1)


class MeanPool(Stage):
    pools = True
    shapes = {"features": (40,), "logits": (4,)}

    def __init__(self, dropout=0.0):
        super().__init__()
        self.linear, self.each, self.pooled = ConvNet().linear, nn.Dropout(dropout), nn.Dropout(dropout)
        self.eval()

    def forward(self, batch):
        bags = self.each(batch.instances.features).split(batch.sizes.tolist())
        features = self.pooled(torch.stack([bag.mean(0) for bag in bags]))
        return {"features": features, "logits": self.linear(features)}

    def head(self):
        return Head.of(self.linear)


def bags(inputs, sizes, **more):
    return Batch(sizes=torch.tensor(sizes), instances=Batch(inputs=inputs), **more)


@pytest.fixture(params=["images", "bags"])
def case(request):
    """A network, batches to fit on and to score, and the inputs of each of their samples."""
    if request.param == "images":
        return Network([ConvNet()]), Batch(inputs=TRAIN), Batch(inputs=QUERIES), TRAIN.split(1), QUERIES.split(1)
    sizes = [3, 1, 4]
    network = Network([ConvNet(), MeanPool()])
    return network, bags(TRAIN, [2] * 60), bags(QUERIES, sizes), TRAIN.split(2), QUERIES.split(sizes)


def slope(objective, point):
    leaf = point.clone().requires_grad_()
    objective(leaf).backward()
    return leaf.grad


@pytest.mark.parametrize("name", ["odin", "iodin"])
def test_odin(name, case):
    network, _, batch, _, samples = case
    stage, expected = ConvNet(), []
    for sample in samples:
        grad = slope(lambda x: (stage.logits(x).mean(0) / 10).log_softmax(0).max(), sample)
        moved = grad.abs() == grad.abs().max() if name == "iodin" else 1
        stepped = sample + 0.1 * moved * grad.sign() / stage.input_std
        expected.append((stage.logits(stepped).mean(0) / 10).softmax(0).max())
    assert_close(through(method(name, temperature=10, epsilon=0.1), network, batch).sigmoid(), expected, rtol=1e-6)


def test_odin_on_features(case):
    network, _, batch, _, samples = case
    stage, expected = ConvNet(), []
    for features in map(stage.features, samples):
        grad = slope(lambda h: stage.linear(h.mean(0)).log_softmax(0).max(), features)
        expected.append(stage.linear((features + 0.01 * grad.sign()).mean(0)).softmax(0).max())
    made = method("odin", temperature=1, epsilon=0.01, perturb="features")
    assert_close(through(made, network, batch).sigmoid(), expected, rtol=1e-6)


def test_odin_still_steps_where_the_softmax_rounds_to_one():
    stage = ConvNet()
    stage.linear.weight *= 1000
    still, moved = (
        through(method("odin", temperature=1, epsilon=epsilon), Network([stage]), Batch(inputs=QUERIES))
        for epsilon in (0, 0.001)
    )
    assert still.max() > 100
    assert (moved > still).all()


@pytest.mark.parametrize("variant", "al")
def test_adascale(variant, case):
    network, train, batch, train_samples, samples = case
    stage = ConvNet()

    def feature_and_instability(sample):
        grad = slope(lambda x: stage.logits(x).mean(0).max(), sample).flatten()
        step = torch.zeros_like(grad)
        least = grad.abs().argsort()[: int(0.05 * len(grad))]
        step[least] = 0.5 * grad[least].sign()
        h, nudged = stage.features(sample).mean(0), stage.features(sample + step.view_as(sample)).mean(0)
        order = h.argsort(descending=True)
        return h, float(10 * (nudged - h).abs()[order[:1]].sum() + nudged.relu()[order[:2]].sum())

    usual, expected = np.array([feature_and_instability(sample)[1] for sample in train_samples]), []
    for h, instability in map(feature_and_instability, samples):
        percentile = 60 + (1 - (usual <= instability).mean()) * 35
        r = h.sum() / h.sort().values[round(40 * percentile / 100) :].sum()
        expected.append((stage.linear(h * r.exp()) if variant == "a" else r**2 * stage.linear(h)).logsumexp(0))
    made = method(f"adascale-{variant}", low=60, high=95, **({"offset": 0} if variant == "l" else {}))
    assert_close(through(made, network, batch, train), expected)


def test_adascale_has_one_probe_for_both_variants_and_the_whole_grid():
    assert repr(method("adascale-a", low=60, high=65).probes()) == repr(method("adascale-l").probes())


def test_rankfeat_averages_the_logits_of_two_blocks():
    stage, logits = ConvNet(), 0
    for depth in (2, 3):
        maps = stage.blocks[:depth](QUERIES)
        u, s, vh = torch.linalg.svd(maps.flatten(2).double(), full_matrices=False)
        rest = (u[..., 1:] * s[:, None, 1:] @ vh[:, 1:]).float().view_as(maps)
        logits += stage.linear(stage.pool(stage.blocks[depth:](rest))) / 2
    assert_close(through(method("rankfeat"), Network([stage]), Batch(inputs=QUERIES)), logits.logsumexp(1))


def test_gram():
    stage = ConvNet()

    def row_sums(inputs, depth):
        maps = stage.blocks[:depth](inputs).flatten(2).double()
        return torch.cat([(maps**p @ (maps**p).mT).sum(2) ** (1 / p) for p in (1, 2, 3)], dim=1)

    def deviation(inputs, depth):
        found, known = [], row_sums(TRAIN[kept], depth)
        for sums, predicted in zip(row_sums(inputs, depth), stage.logits(inputs).argmax(1), strict=True):
            low, high = known[LABELS[kept] == predicted].aminmax(dim=0)
            found.append(((low - sums).relu() / (low + 1e-6) + (sums - high).relu() / (high + 1e-6)).sum())
        return torch.stack(found)

    held, kept = np.split(np.random.default_rng(0).permutation(120), [12])
    total = sum(deviation(QUERIES, depth) / deviation(TRAIN[held], depth).mean() for depth in (1, 2, 3))
    found = through(method("gram", powers=3), Network([stage]), Batch(inputs=QUERIES), Batch(inputs=TRAIN), LABELS)
    assert_close(found, -total / stage.logits(QUERIES).softmax(1).amax(1), rtol=1e-3)


def test_gram_does_not_overflow():
    network, made = Network([ConvNet()]), method("gram")
    assert probed(made, network, Batch(inputs=1e6 * QUERIES))["gram.block2"].isfinite().all()


@pytest.mark.parametrize("name", ["gram", "mds-ensemble"])
def test_layer_statistics_skip_bags(name):
    with pytest.raises(Skip, match="not a bag"):
        method(name).probes()[0].outputs(Network([ConvNet(), MeanPool()]))


class TestDropout:
    DIGESTS = torch.arange(16).view(8, 2)

    def test_it_nears_the_mean_of_many_passes_in_training_mode(self):
        stage, made = ConvNet(dropout=0.5), method("mc-dropout", passes=1000, average="probabilities")
        stage.linear.weight *= 3
        found = through(made, Network([stage]), Batch(inputs=QUERIES, digests=self.DIGESTS)).sigmoid()
        dropped = nn.functional.dropout(stage.features(QUERIES).expand(20_000, -1, -1), 0.5)
        expected = stage.linear(dropped).softmax(2).mean(0).amax(1)
        assert_close(found, expected, atol=0.04)
        assert (stage.logits(QUERIES).softmax(1).amax(1) - expected).abs().max() > 0.1

    def test_a_sample_has_the_same_masks_in_any_batch(self):
        def score(rows):
            batch = Batch(inputs=QUERIES[rows], digests=self.DIGESTS[rows])
            return through(method("mc-dropout"), Network([ConvNet(dropout=0.5)]), batch)

        assert_close(score([5, 2]), score(list(range(8)))[[5, 2]])

    def test_so_does_a_bag(self):
        def score(inputs, sizes, digests):
            network = Network([ConvNet(dropout=0.5), MeanPool(dropout=0.5)])
            return through(method("mc-dropout"), network, bags(inputs, sizes, digests=digests))

        assert_close(score(QUERIES[4:], [4], self.DIGESTS[2:3]), score(QUERIES, [3, 1, 4], self.DIGESTS[:3])[2:])

    def test_a_model_without_dropout_is_skipped(self):
        with pytest.raises(Skip, match="needs dropout"):
            self.score(ConvNet())

    def score(self, stage, quick=None):
        network = Network([stage], quicker=lambda: quick and Network([quick]))
        return through(method("mc-dropout"), network, Batch(inputs=QUERIES, digests=self.DIGESTS))

    @pytest.mark.parametrize(
        ("function", "layer", "shape"),
        [
            (nn.functional.dropout, nn.Dropout, (12, 4, 4)),
            (nn.functional.dropout1d, nn.Dropout1d, (12, 16)),
            (nn.functional.dropout2d, nn.Dropout2d, (12, 4, 4)),
            (nn.functional.dropout3d, nn.Dropout3d, (12, 4, 2, 2)),
        ],
    )
    def test_a_call_in_forward_acts_as_the_layer_does(self, function, layer, shape):
        def score(drop):
            stage = ConvNet()
            stage.blocks[1].register_forward_hook(lambda _, __, maps: drop(maps.view(-1, *shape)).view_as(maps))
            return self.score(stage)

        found = score(lambda maps: function(maps, 0.3, training=False))
        assert torch.equal(found, score(layer(0.3).eval()))
        assert (found - method("msp").score(Batch(logits=ConvNet().logits(QUERIES)))).abs().max() > 0.05

    def test_padding_changes_no_mask_of_a_text(self):
        class Words(Stage):
            shapes = {"logits": (4,)}

            def forward(self, batch):
                vectors = (batch.inputs[..., None] * torch.arange(4.0)).sin()
                return {"logits": nn.functional.dropout(vectors, training=False).sum(1)}

        def score(tokens):
            batch = Batch(inputs=torch.tensor([tokens]), digests=self.DIGESTS[:1])
            return through(method("mc-dropout"), Network([Words()]), batch)

        assert_close(score([3, 1, 2, 0, 0]), score([3, 1, 2]))

    def test_a_quick_form_that_lost_the_dropout_is_passed_over(self):
        assert torch.equal(self.score(ConvNet(dropout=0.5), quick=ConvNet()), self.score(ConvNet(dropout=0.5)))

    def test_a_fused_network_drops_what_the_plain_one_does(self):
        stage = Classifier(CallsDropout(), Recipe(size=8))
        quick = stage.for_inference(10**6)
        assert quick is not stage
        assert_close(self.score(stage, quick), self.score(stage), atol=1e-5)


class CallsDropout(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.fc = nn.Conv2d(3, 6, 3), nn.BatchNorm2d(6), nn.Linear(6, 4)

    def forward(self, images):
        maps = nn.functional.dropout2d(self.norm(self.conv(images)).relu(), 0.3, self.training)
        return self.fc(nn.functional.dropout(maps.mean((2, 3)), training=self.training))


@pytest.mark.parametrize("name", ["odin", "adascale-a", "rankfeat", "gram", "mds-ensemble", "mc-dropout"])
def test_a_probe_leaves_the_network_and_its_inputs_as_they_were(name):
    stage = ConvNet(dropout=0.5)
    stage.blocks[0].append(nn.BatchNorm2d(6).eval())
    before = {key: value.clone() for key, value in stage.state_dict().items()}
    batch = Batch(inputs=QUERIES.clone(), digests=TestDropout.DIGESTS)
    method(name).probes()[0].run(Network([stage]), batch)
    assert all(torch.equal(value, before[key]) for key, value in stage.state_dict().items())
    assert not any(layer.training or layer._forward_hooks for layer in stage.modules())
    assert all(weight.grad is None for weight in stage.parameters())
    assert torch.equal(batch.inputs, QUERIES) and not batch.inputs.requires_grad
