"""Against pytorch-ood, wherever it has the same formula. Its scores are higher for OOD samples."""

import math

import pytest
import torch
from pytorch_ood import detector as peer
from torch.nn.functional import normalize

from oodbench import Batch, Network
from tests.plugins.postprocessors.support import (
    HEAD,
    LABELS,
    QUERIES,
    TRAIN,
    ConvNet,
    assert_close,
    images,
    method,
    reference,
    scores,
    through,
)

MAPS = QUERIES[..., None, None]


def head_of_maps(maps):
    return HEAD(maps.flatten(1))


def test_entropy():
    assert_close(scores("entropy"), -peer.Entropy(None).predict_logits(HEAD(QUERIES)))


@pytest.mark.parametrize("variant", "bps")
def test_ash(variant):
    theirs = peer.ASH(None, head_of_maps, f"ash-{variant}", 0.8).predict_feature_maps(MAPS)
    assert_close(scores("ash", variant=variant, percentile=80), -theirs)


def test_lts():
    assert_close(scores("lts"), -peer.LTS(None, HEAD).predict_features(QUERIES))


def test_shaping_composes_with_a_logit_score():
    theirs = peer.ReAct(None, head_of_maps, detector=peer.MaxLogit.score).fit_feature_maps(TRAIN, LABELS)
    assert_close(scores("react", score_with=method("mls")), -theirs.predict_feature_maps(MAPS))


def test_mcm():
    cosines = normalize(QUERIES) @ normalize(HEAD.weight).T
    ours = method("mcm", temperature=0.1).score(Batch(cosines=cosines))
    assert_close(ours.sigmoid(), -peer.MCM(None, HEAD.weight, 0.1).predict_features(QUERIES))


@pytest.fixture
def full_rank():
    """The peer works in float32 with a ridge, so it is compared where the covariance is well conditioned."""
    noise = torch.randn(len(TRAIN), TRAIN.shape[1], generator=torch.Generator().manual_seed(0))
    return TRAIN + noise


def test_pnml(full_rank):
    theirs = peer.PNML(None, HEAD).fit_features(full_rank, LABELS).predict_features(QUERIES)
    assert_close(scores("pnml", reference(full_rank)), -theirs * math.log(6), rtol=1e-3)


@pytest.mark.parametrize(("name", "kind", "factor"), [("mds++", peer.Mahalanobis, 2), ("rmds++", peer.RMD, 1)])
def test_mahalanobis_on_unit_features(name, kind, factor, full_rank):
    theirs = kind(None).fit_features(normalize(full_rank), LABELS).predict_features(normalize(QUERIES))
    # The peer does not divide its covariance by the number of samples.
    assert_close(scores(name, reference(full_rank)), -factor * len(TRAIN) * theirs, rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("temperature", [1, 1000])
def test_odin(temperature):
    stage, (inputs, _) = ConvNet(), images(12)
    ours = through(method("odin", temperature=temperature, epsilon=0.05), Network([stage]), Batch(inputs=inputs))
    model = torch.nn.Sequential(stage.blocks, stage.pool, stage.linear)
    theirs = peer.ODIN(model, eps=0.05, temperature=temperature, norm_std=[0.5, 0.25, 0.2]).predict(inputs)
    assert_close(ours.sigmoid(), -theirs, rtol=1e-6, atol=0)


def test_odin_on_features():
    theirs = peer.ODIN(HEAD, eps=0.05, temperature=10).predict(QUERIES)
    assert_close(scores("odin", perturb="features", temperature=10, epsilon=0.05).sigmoid(), -theirs, rtol=1e-5)


def test_rankfeat_on_the_last_block():
    stage, (inputs, _) = ConvNet(), images(12)
    theirs = peer.RankFeat(stage.blocks, torch.nn.Sequential(stage.pool, stage.linear)).predict(inputs)
    assert_close(through(method("rankfeat", blocks=1), Network([stage]), Batch(inputs=inputs)), -theirs)


def test_mds_ensemble():
    stage, (train, labels), (queries, _) = ConvNet(), images(400), images(12, seed=1)
    for block in stage.blocks:
        block[1] = torch.nn.Tanh()  # no dead channels, on which a ridge and a pseudo-inverse differ

    def means(inputs):
        return [stage.blocks[: depth + 1](inputs).mean((2, 3)) for depth in range(3)]

    theirs = peer.MultiMahalanobis(list(stage.blocks)).fit_structured(means(train), labels)
    ours = through(method("mds-ensemble"), Network([stage]), Batch(inputs=queries), Batch(inputs=train), labels)
    assert_close(ours, -2 * len(train) * theirs.predict_structured(means(queries)), rtol=1e-3)
