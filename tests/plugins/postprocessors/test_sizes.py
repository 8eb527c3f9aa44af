"""Defaults and grids on data that is smaller, wider or otherwise unlike what they were published for."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score

import oodbench
from oodbench import Batch, Head, Outputs, Reference, Skip
from oodbench_plugins.postprocessors import classes, geometry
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
from tests.plugins.postprocessors.test_every_method import CACHED


def auroc(found):
    """The first half are ID."""
    return 100 * roc_auc_score(np.arange(len(found)) < len(found) / 2, found)


def sized(count, classes, width=512):
    """Data of which only the sizes can be read."""
    shapes = {"features": (width,), "logits": (classes,)}
    return replace(Reference.of(Outputs.of(labels=torch.arange(count) % classes)), shapes=shapes)


def clusters(classes, count, width=64):
    """ID data, and queries of which the first 100 are ID. OOD ones lie between the classes."""
    generator = torch.Generator().manual_seed(0)
    centres = 3 * (torch.rand(classes, width, generator=generator) < 0.25).float()

    def draw(means):
        return (means + 0.4 * torch.randn(means.shape, generator=generator)).relu()

    weight = 0.1 * (centres - centres.mean(0))
    labels, between = torch.arange(count) % classes, 0.6 * centres.mean(0).expand(100, -1)
    queries = torch.cat([draw(centres[torch.arange(100) % classes]), draw(between)])
    return reference(draw(centres[labels]), labels, Head(weight, -weight @ centres.mean(0))), queries


@pytest.mark.parametrize("size", [(50_000, 10, 512), (45_000, 100, 512), (1_281_167, 1000, 2048)])
def test_published_settings_stay_at_published_sizes(size):
    data = sized(*size)
    assert fitted("knn", data).k == 50
    assert method("knn").grid_for(data) == {"k": [50, 100, 200, 500, 1000]}
    assert method("vim").grid_for(data) == {"dim": [256, 1000]}
    assert method("vim").usual_dim(size[2], size[0]) == {512: 256, 2048: 1000}[size[2]]


@pytest.mark.parametrize(
    ("name", "size", "parameter", "expected"),
    [
        ("knn", (200, 10), "k", [1, 2, 5, 10]),
        ("knn", (3, 3), "k", [1]),
        ("knn", (100_000, 20_000), "k", [1, 2]),
        ("vim", (400, 10), "dim", [10, 20, 40, 60]),
        ("vim", (50_000, 10, 64), "dim", [8, 16, 32, 48]),
        ("neco", (50_000, 10, 16), "dim", [2, 4, 8]),
        ("neco", (320, 10), "dim", [10, 30, 100]),
        ("gen", (200, 6), "top", [6]),
        ("gen", (200, 120), "top", [10, 50, 100, 120]),
    ],
)
def test_a_grid_suits_the_data(name, size, parameter, expected):
    assert method(name).grid_for(sized(*size))[parameter] == expected


@pytest.mark.parametrize("name", CACHED)
@pytest.mark.parametrize(("count", "classes"), [(60, 10), (200, 10), (40, 2), (600, 2)])
def test_every_default_is_sound_with_few_samples_and_with_two_classes(name, count, classes):
    data, queries = clusters(classes, count)
    # These outliers are short, which shortens their residual too.
    assert auroc(scores(name, data, queries)) > (55 if name == "residual" else 70)


@pytest.mark.parametrize("name", CACHED)
def test_the_chosen_values_give_the_same_scores_when_they_are_fixed(name):
    data = reference(TRAIN[:90], LABELS[:90])
    chosen = fitted(name, data).params
    assert torch.equal(scores(name, data, **chosen), scores(name, data))
    assert fitted(name, data, **chosen).params == chosen


def test_results_show_the_values_used_and_a_given_one_is_obeyed(tmp_path):
    def saved(name, features, **more):
        np.savez(tmp_path / name, features=features, logits=HEAD(features), **more)
        return {"dataset": "features", "path": str(tmp_path / f"{name}.npz")}

    np.savez(tmp_path / "head", **vars(HEAD))
    spec = {
        "id": {"train": saved("train", TRAIN[:200], labels=LABELS[:200]), "test": saved("test", QUERIES[:100])},
        "ood": {"far": {"other": saved("other", QUERIES[100:])}},
        "models": {"head": {"model": "linear-head", "path": str(tmp_path / "head.npz")}},
        "postprocessors": ["knn", {"far": {"use": "knn", "k": 150}}, "gen", "vim", {"react": {"score_with": "knn"}}],
    }
    for _ in ("cold", "warm"):
        knn, far, gen, vim, react = (entry.params for entry in oodbench.run(spec).entries)
        assert (knn["k"], far["k"], gen["top"], vim["dim"], react["score_with"]["knn"]["k"]) == (2, 150, 6, 20, 2)


@pytest.mark.parametrize("count", [60, 400, 530])
@pytest.mark.parametrize("name", ["rmds", "rmds++", "mds", "pnml"])
def test_with_about_as_many_samples_as_features_or_fewer_a_ridge_is_added(name, count):
    pixels, digits = load_digits(return_X_y=True)
    features = torch.tensor(pixels / 16 @ np.random.default_rng(0).normal(size=(64, 512))).float().relu()
    known, labels = features[digits < 6], digits[digits < 6]
    means = torch.stack([known[:count][labels[:count] == digit].mean(0) for digit in range(6)])
    data = reference(known[:count], labels[:count], Head(means / 20, means.square().sum(1) / -40))
    assert fitted(name, data).ridge > 0 == fitted(name).ridge
    assert auroc(scores(name, data, torch.cat([known[-500:], features[digits >= 6][:500]]))) > 70


def test_rmds_adds_one_ridge_to_both_covariances():
    features, labels, queries = TRAIN[:40].double(), LABELS[:40], QUERIES.double()
    means = torch.stack([features[labels == label].mean(0) for label in range(6)])
    within = (features - means[labels]).T.cov(correction=0)
    added = 0.5 * within.diagonal().mean() * torch.eye(64)

    def distance(mean, covariance):
        return ((queries - mean) @ (covariance + added).inverse() * (queries - mean)).sum(1)

    nearest = torch.stack([distance(mean, within) for mean in means]).amin(0)
    expected = distance(features.mean(0), features.T.cov(correction=0)) - nearest
    assert_close(scores("rmds", reference(features, labels), ridge=0.5), expected)


@pytest.mark.parametrize("name", ["openmax", "nnguide", "neco", "lts"])
def test_negative_logits_are_raised_before_they_are_multiplied(name):
    low, lower = (reference(head=Head(HEAD.weight, HEAD.bias - drop)) for drop in (30, 60))
    assert fitted(name).offset == 0 < fitted(name, low).offset
    assert_close(scores(name, low), scores(name, lower), rtol=1e-2, atol=0.05)
    assert auroc(scores(name, low)) > auroc(scores(name)) - 5


@pytest.mark.parametrize("name", ["ash", "scale"])
def test_negative_activations_do_not_cancel_the_sum(name):
    identity = Head(torch.eye(4), torch.zeros(4))
    batch, data = Batch(columns([[-7, 0, 3, 4]], identity)), Reference.of(head=identity)
    ours, plain = (fitted(name, data, percentile=50, positive_only=only).shape(batch) for only in (None, False))
    assert_close(ours.features[0, 3], {"ash": 3.5, "scale": 4 * np.e}[name])
    assert_close(plain.features[0, 3], {"ash": 0, "scale": 4}[name])


def test_relation_keeps_edges_where_the_softmax_is_flat():
    flat = Head(0.3 * HEAD.weight.repeat(100, 1), 0.3 * HEAD.bias.repeat(100))
    assert fitted("relation").weakest == 0.03
    assert not scores("relation", reference(head=flat), weakest=0.03).any()
    assert auroc(scores("relation", reference(head=flat))) > 60


@pytest.mark.parametrize("name", ["react", "vra"])
def test_clipping_that_would_leave_nothing_is_skipped(name):
    with pytest.raises(Skip, match="needs a higher percentile"):
        fitted(name, reference(torch.eye(64), None))


@pytest.mark.parametrize("name", ["fdbd", "klm", "openmax", "she"])
def test_many_classes_need_no_table_of_every_pair(name):
    weight = torch.cat([HEAD.weight, 0.01 * torch.randn(21_000, 64, generator=torch.Generator().manual_seed(0))])
    data = reference(TRAIN[:300], LABELS[:300], Head(weight, torch.cat([HEAD.bias, torch.full([21_000], -9.0)])))
    made = fitted(name, data)
    assert sum(value.nbytes for value in vars(made).values() if isinstance(value, torch.Tensor)) < 20e6
    assert made.score(Batch(columns(QUERIES, data.head))).isfinite().all()


@pytest.mark.parametrize("name", ["fdbd", "klm", "openmax", "she"])
def test_tables_are_the_same_when_made_in_pieces(name, monkeypatch):
    whole = scores(name)
    monkeypatch.setattr(geometry, "TABLED_CLASSES", 2)
    monkeypatch.setattr(classes, "SUMMED_AT_ONCE", 12)
    assert_close(scores(name), whole)
