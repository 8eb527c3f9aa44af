"""Small inputs on which other tools have gone wrong."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch

from oodbench import Batch, Head, Outputs, Reference, Skip
from oodbench.contract import neighbours
from tests.plugins.postprocessors.support import (
    HEAD,
    LABELS,
    QUERIES,
    TRAIN,
    assert_close,
    columns,
    fitted,
    method,
    reference,
    scores,
)


def identity(width):
    return Head(torch.eye(width), torch.zeros(width))


def test_the_subspace_follows_its_dimension():
    axes = torch.diag(torch.tensor([3.0, 2, 1]))
    data = reference(torch.cat([axes, -axes]), None, identity(3))
    assert_close([scores("residual", data, [[0, 2, 0]], dim=dim)[0] for dim in (1, 2)], [-2, 0])
    for dim in (3, 1000):
        with pytest.raises(Skip, match=f"dim = {dim} is not below the 3 dimensions"):
            fitted("vim", data, dim=dim)


@pytest.mark.parametrize(
    ("name", "parameter", "first", "second"),
    [
        ("openmax", "tail", 20, 5),
        ("dice", "percentile", 90, 30),
        ("react", "percentile", 90, 70),
        ("vim", "dim", 5, 20),
        ("neco", "dim", 5, 20),
        ("knn", "k", 5, 200),
        ("nnguide", "fraction", 0.1, 0.5),
        ("weiper", "repeats", 2, 3),
    ],
)
def test_shared_statistics_are_never_stale(name, parameter, first, second):
    data = reference()
    found = [scores(name, data, **{parameter: value}) for value in (first, second, first)]
    assert torch.equal(found[0], found[2]) and not torch.equal(found[0], found[1])
    assert torch.equal(found[1], scores(name, **{parameter: second}))


@pytest.mark.parametrize("percentile", [90, 92.5])
def test_react_has_a_threshold_without_tuning(percentile):
    data = reference(torch.arange(101.0)[:, None], None, identity(1))
    assert_close(scores("react", data, [[1000]], percentile=percentile), [percentile])


def test_mahalanobis_ignores_directions_that_never_varied():
    data = reference([[0, 0, 0], [2, 0, 0], [10, 0, 0], [12, 0, 0]], [0, 0, 1, 1], None)
    assert_close(scores("mds", data, [[1, 0, 0], [4, 0, 0], [1, 5, 0]]), [0, -9, 0])


def test_mahalanobis_ignores_the_direction_that_a_layer_norm_removes():
    features = torch.nn.functional.layer_norm(torch.randn(2000, 96, generator=torch.Generator().manual_seed(0)), [96])
    data = reference(features, None, None)
    assert_close(scores("mds", data, features[:5] + 0.01), scores("mds", data, features[:5]))


def test_mahalanobis_skips_what_it_cannot_measure():
    with pytest.raises(Skip, match="features that vary"):
        fitted("mds", reference(TRAIN[:6], torch.arange(6)))
    with pytest.raises(Skip, match="two or more classes"):
        fitted("rmds", reference(labels=None))


@pytest.mark.parametrize(
    ("name", "params", "expected"),
    [
        ("ash", {"variant": "p"}, [0, 0, 3, 4]),
        ("ash", {}, [0, 0, 5, 5]),
        ("ash", {"variant": "s"}, [0, 0, 12.518, 16.691]),
        ("scale", {}, [4.173, 8.345, 12.518, 16.691]),
    ],
)
def test_shaping_worked_by_hand(name, params, expected):
    batch = Batch(columns([[1, 2, 3, 4]], identity(4)))
    shaped = fitted(name, Reference.of(head=identity(4)), percentile=50, **params).shape(batch)
    assert_close(shaped.features[0], expected, atol=1e-3)
    assert_close(shaped.logits[0], expected, atol=1e-3)
    assert batch.features.tolist() == [[1, 2, 3, 4]]


def test_vim_needs_no_bias():
    bare, zeroed = torch.nn.Linear(64, 6, bias=False), torch.nn.Linear(64, 6)
    bare.weight.data = zeroed.weight.data = HEAD.weight
    zeroed.bias.data.zero_()
    assert torch.equal(*(scores("vim", reference(head=Head.of(layer))) for layer in (bare, zeroed)))


@dataclass
class Watched:
    """A column that notes the most rows read from it at once."""

    values: torch.Tensor
    most: int = 0

    def ensure(self, rows):
        pass

    def read(self, name, rows):
        self.most = max(self.most, len(rows))
        return self.values[rows]


@pytest.mark.parametrize(
    "name",
    ["temp-scaling", "klm", "openmax", "react", "dice", "she", "vim", "neco", "pnml", "rmds++", "knn", "relation"],
)
def test_the_training_set_is_read_in_chunks(name):
    watched = {key: Watched(values) for key, values in columns(TRAIN.repeat(5, 1), labels=LABELS.repeat(5)).items()}
    scores(name, Reference.of(Outputs(watched, np.arange(15_000), torch.device("cpu")), head=HEAD), QUERIES[:5])
    assert 0 < max(column.most for column in watched.values()) <= 4096


def test_nnguide_is_the_same_for_any_chunk_size(monkeypatch):
    whole = scores("nnguide", fraction=1)
    monkeypatch.setattr(neighbours, "CHUNK_ROWS", 17)
    assert_close(scores("nnguide", fraction=1), whole, rtol=1e-6)


def test_nnguide_samples_every_class_of_a_sorted_list():
    order = LABELS.argsort()
    made = fitted("nnguide", reference(TRAIN[order], LABELS[order]), k=5, fraction=0.02)
    assert made.neighbours.bank.outputs.load("labels").unique().tolist() == list(range(6))


@pytest.mark.parametrize("name", ["msp", "entropy", "gen"])
def test_confident_predictions_do_not_tie(name):
    logits = torch.tensor([[margin, 0.0] for margin in (18, 20, 25, 30, 200, 300)])
    assert (method(name).score(Batch(logits=logits)).diff() > 0).all()


def test_tied_logits():
    assert_close(method("msp").score(Batch(logits=torch.zeros(1, 4))).sigmoid(), [0.25])
    assert_close(method("entropy").score(Batch(logits=torch.zeros(1, 4))), [-np.log(4)])


def test_klm_tells_confident_predictions_apart():
    data = reference([[3, 0], [0, 3]], None, identity(2))
    assert (scores("klm", data, [[18, 0], [20, 0], [25, 0]]).diff() < 0).all()


@pytest.mark.parametrize("name", ["knn", "nnguide"])
def test_k_above_the_bank_is_skipped(name):
    with pytest.raises(Skip, match="k = 100 is above the bank's 50 samples"):
        fitted(name, reference(TRAIN[:50], LABELS[:50]), k=100)


class TestAClassThatIsNeverPredictedCorrectly:
    DATA = reference(
        [[4, 0, 0], [2, 0, 0], [5, 1, 0], [0, 3, 0], [0, 5, 0], [1, 0, 0]], [0, 0, 0, 1, 1, 2], identity(3)
    )

    def test_she_uses_the_likeliest_class_that_has_a_pattern(self):
        assert_close(scores("she", self.DATA, [[1, 2, 9]]), [8])

    def test_openmax_gives_its_logit_to_the_unknown_class(self):
        assert_close(scores("openmax", self.DATA, [[0, 0, 9]]), [np.log(3) - 9])

    def test_openmax_is_skipped_if_no_class_has_a_tail(self):
        with pytest.raises(Skip, match="three or more"):
            fitted("openmax", reference(TRAIN[:2], LABELS[:2]))

    def test_klm_has_no_template_for_it(self):
        assert len(fitted("klm", self.DATA).log_templates) == 2
