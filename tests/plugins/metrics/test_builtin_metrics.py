"""Each built-in metric against an independent source."""

from itertools import permutations

import numpy as np
import pytest
import torch
from sklearn.calibration import calibration_curve
from sklearn.metrics import auc, roc_auc_score, roc_curve

from oodbench import Scored, Skip
from oodbench.spec.registry import Registry


def figure(name, scores, correct, oods=None, confidence=None, **params):
    order = np.argsort(scores, kind="stable")
    columns = {"scores": scores, "predictions": np.ones(len(scores), int), "targets": np.asarray(correct, int)}
    columns |= {} if confidence is None else {"confidence": confidence}
    data = Scored(
        {key: np.asarray(each)[order] for key, each in columns.items()}, oods if oods is None else np.sort(oods)
    )
    return Registry().find("metrics", name).load()(**params).compute(data)


@pytest.fixture(params=[0, 1, 12], ids=["mostly tied", "often tied", "distinct"])
def sample(request):
    rng = np.random.default_rng(0)
    correct = rng.random(700) < 0.8
    return (rng.normal(size=700) + correct).round(request.param), correct, rng.normal(size=450).round(request.param)


@pytest.fixture
def peer():
    return pytest.importorskip("pytorch_ood.metrics.functional")


def test_oscr_and_autc_are_those_of_pytorch_ood(sample, peer):
    scores, correct, oods = sample
    negated, labels = -torch.tensor(np.r_[scores, oods]), torch.tensor(np.r_[correct, -np.ones(len(oods))]).long()
    assert figure("oscr", *sample) == pytest.approx(100 * peer.oscr_score(negated, torch.ones_like(labels), labels))
    assert figure("autc", *sample) == pytest.approx(100 * float(peer.autc(negated, labels)))


def test_detection_accuracy_is_the_best_point_of_the_roc_curve(sample):
    scores, correct, oods = sample
    for sign in (1, -1):
        accepted, kept, _ = roc_curve(np.arange(1150) < 700, sign * np.r_[scores, oods])
        expected = 50 * (kept + 1 - accepted).max()
        assert figure("detection_accuracy", sign * scores, correct, sign * oods) == pytest.approx(expected)


def test_errors_are_told_from_correct_predictions_as_in_scikit_learn(sample):
    scores, correct, _ = sample
    assert figure("misclassification_auroc", scores, correct) == pytest.approx(100 * roc_auc_score(correct, scores))
    rejected, caught, _ = roc_curve(~correct, -scores, drop_intermediate=False)
    assert figure("misclassification_fpr95_out", scores, correct) == pytest.approx(100 * rejected[caught >= 0.95][0])


def test_augrc_is_the_area_under_its_curve_and_follows_from_the_auroc(sample):
    scores, correct, _ = sample
    accepted = scores >= np.r_[np.inf, np.unique(scores)[::-1]][:, None]
    area, accuracy = auc(accepted.mean(1), (accepted & ~correct).mean(1)), correct.mean()
    closed = (1 - roc_auc_score(correct, scores)) * accuracy * (1 - accuracy) + (1 - accuracy) ** 2 / 2
    assert [figure("augrc", scores, correct)] * 2 == pytest.approx([100 * area, 100 * closed])


def test_aurc_is_that_of_pytorch_ood_averaged_over_all_orders_of_a_tie(peer):
    rng = np.random.default_rng(0)
    scores, correct = rng.normal(size=300), rng.random(300) < 0.7
    expected = 1 - peer.aurra(torch.tensor(scores), torch.tensor(correct))
    assert figure("aurc", scores, correct) == pytest.approx(100 * expected)
    scores, correct = np.array([3.0, 2, 2, 2, 1, 1]), np.array([1, 0, 1, 1, 1, 0])
    orders = [
        1 - peer.aurra(torch.tensor(scores + np.divide(each, 10)), torch.tensor(correct))
        for each in permutations(range(6))
    ]
    assert figure("aurc", scores, correct) == pytest.approx(100 * np.mean(orders))


@pytest.mark.parametrize("bins", [15, 4])
def test_ece_weighs_the_calibration_curve_of_scikit_learn(bins):
    rng = np.random.default_rng(0)
    confidence = np.r_[rng.uniform(0.1, 1, 900), [1.0] * 60, [0.5] * 40]
    correct = rng.random(1000) < 0.9 * confidence**0.5
    accuracy, mean = calibration_curve(correct, confidence, n_bins=bins)
    sizes = np.unique(np.digitize(confidence, np.linspace(0, 1, bins + 1), right=True), return_counts=True)[1]
    found = figure("ece", rng.normal(size=1000), correct, confidence=confidence, bins=bins)
    assert found == pytest.approx(100 * np.average(abs(accuracy - mean), weights=sizes))


def test_unlabelled_samples_are_left_out_and_unknown_classes_are_errors():
    scores, oods = np.arange(5.0), np.array([0.5])
    assert figure("oscr", scores, [1, -2, -1, 1, 1], oods) == 50
    assert figure("oscr", scores, [0] * 5, oods) == 0


@pytest.mark.parametrize(
    "name, targets, reason",
    [
        ("misclassification_auroc", [1, 1], "no error"),
        ("misclassification_fpr95_out", [0, 0], "no sample of id.test right"),
        ("aurc", [-2, -2], "no labels"),
        ("ece", [0, 1], "no logits"),
        ("autc", [0, 1], "constant"),
    ],
)
def test_a_metric_that_does_not_apply_says_why(name, targets, reason):
    with pytest.raises(Skip, match=reason):
        figure(name, np.zeros(2), targets, np.zeros(3))
