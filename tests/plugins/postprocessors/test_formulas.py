"""Methods on cached outputs, against their formulas written out plainly in float64."""

import numpy as np
import pytest
import torch
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_softmax, logsumexp, softmax
from scipy.stats import weibull_min
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import StandardScaler, normalize

from oodbench import Batch, Head, Outputs, Reference, Skip, UserError
from oodbench_plugins.postprocessors.percentiles import activation_percentile
from oodbench_plugins.postprocessors.whitening import whitening
from tests.plugins.postprocessors.support import (
    HEAD,
    LABELS,
    QUERIES,
    TRAIN,
    VAL,
    VAL_LABELS,
    assert_close,
    columns,
    fitted,
    method,
    reference,
    scores,
)

W, B = HEAD.weight.double().numpy(), HEAD.bias.double().numpy()
X, Y, H = TRAIN.double().numpy(), LABELS.numpy(), QUERIES.double().numpy()
TRAIN_LOGITS, Z = X @ W.T + B, H @ W.T + B


def test_temp_scaling_minimises_the_cross_entropy_of_the_validation_set():
    logits, labels = VAL.double().numpy() @ W.T + B, VAL_LABELS.numpy()

    def loss(temperature):
        return -log_softmax(logits / temperature, axis=1)[np.arange(len(labels)), labels].mean()

    best = minimize_scalar(loss, bounds=(0.1, 10), options={"xatol": 1e-8}).x
    data = reference(val=columns(VAL, labels=VAL_LABELS))
    assert_close(fitted("temp-scaling", data).temperature, best)
    assert_close(scores("temp-scaling", data).sigmoid(), softmax(Z / best, axis=1).max(1))


def test_temp_scaling_stays_finite_when_no_label_is_missed():
    assert scores("temp-scaling", reference(labels=TRAIN_LOGITS.argmax(1))).isfinite().all()


def test_ebo_at_a_temperature():
    assert_close(scores("ebo", temperature=50), 50 * logsumexp(Z / 50, axis=1))


def test_joint_energy_sums_the_energy_of_each_label():
    assert_close(scores("joint-energy"), np.logaddexp(0, Z).sum(1))
    far = method("joint-energy").score(Batch(logits=torch.tensor([[-200.0, -300], [-150, -300], [900, 800]])))
    assert 0 < far[0] < far[1] < far[2] == 1700


@pytest.mark.parametrize("top", [1, 3, 100])
def test_gen_over_the_largest_probabilities(top):
    p = np.sort(softmax(Z, axis=1))[:, -top:]
    assert_close(scores("gen", gamma=0.5, top=top), -np.log(((p * (1 - p)) ** 0.5).sum(1)))


def test_openmax():
    models = []
    for label in range(6):
        own = TRAIN_LOGITS[(label == Y) & (TRAIN_LOGITS.argmax(1) == label)]
        tail = np.sort(np.linalg.norm(own - own.mean(0), axis=1))[-20:]
        shape, _, scale = weibull_min.fit((tail - tail[0] + 10_000) / 10_000, 5000, floc=0, scale=1)
        models.append((own.mean(0), weibull_min(shape, tail[0] - 10_000, scale * 10_000)))
    expected = []
    for logits in Z:
        revised = logits.copy()
        for place, label in enumerate(np.argsort(-logits)[:3]):
            mean, weibull = models[label]
            revised[label] *= 1 - (3 - place) / 3 * weibull.cdf(np.linalg.norm(logits - mean))
        expected.append(softmax([*revised, (logits - revised).sum()])[-1])
    assert_close((-scores("openmax")).sigmoid(), expected, rtol=1e-2)


@pytest.mark.parametrize("times_logit", [True, False])
def test_neco(times_logit):
    scaler = StandardScaler().fit(X)
    standard, pca = scaler.transform(H), PCA(10, svd_solver="full").fit(scaler.transform(X))
    share = np.linalg.norm(pca.transform(standard), axis=1) / np.linalg.norm(standard, axis=1)
    assert_close(scores("neco", dim=10, times_logit=times_logit), share * (Z.max(1) if times_logit else 1))


def test_neco_without_a_head_is_the_share_alone():
    assert_close(scores("neco", reference(head=None)), scores("neco", times_logit=False))


def test_gmm():
    pca = PCA(8, svd_solver="full").fit(X)
    mixture = GaussianMixture(5, covariance_type="tied", random_state=0).fit(pca.transform(X))
    gap = scores("gmm", dim=8, components=5).numpy() - mixture.score_samples(pca.transform(H))
    assert np.ptp(gap) < 1e-2


@pytest.mark.parametrize("power", [1, 6])
def test_relation(power):
    edges = (normalize(H) @ normalize(X).T).clip(0) * (softmax(Z, axis=1) @ softmax(TRAIN_LOGITS, axis=1).T)
    assert_close(scores("relation", power=power), ((edges > 0.03) * edges**power).sum(1), rtol=1e-3)


def test_fdbd_about_zero():
    expected = [
        sum((z.max() - z[c]) / np.linalg.norm(W[z.argmax()] - W[c]) for c in range(6) if c != z.argmax()) for z in Z
    ]
    assert_close(scores("fdbd", origin="zero"), expected / np.linalg.norm(H, axis=1))


def test_nac():
    def states(features):
        leaf = features.double().requires_grad_()
        (-HEAD(leaf).log_softmax(1).mean(1)).sum().backward()
        return expit(100 * (leaf * leaf.grad).detach().numpy())

    lower = np.log(np.linspace(1, 1000**0.5, 25))[:-1] / np.log(1000)
    edges = np.array([*lower, 0.5, *(1 - lower[:0:-1]), 1.01])
    known, asked = np.digitize(states(TRAIN), edges), np.digitize(states(QUERIES), edges)
    expected = [np.minimum((known == row).sum(0) / 50, 1).mean() for row in asked]
    assert_close(scores("nac", samples=len(X)), expected, atol=1e-3)


def test_weiper():
    generator = torch.Generator().manual_seed(0)
    noise = [normalize(torch.randn(W.shape, generator=generator).double().numpy()) for _ in range(20)]
    heads = np.stack([W + 1.8 * np.linalg.norm(W, axis=1, keepdims=True) * each for each in noise])

    def perturbed(features):
        return np.einsum("nd,rcd->nrc", features, heads) + B

    def divergence(row, train, window, floor):
        extent = train.min(), train.max()
        own, usual = (np.histogram(values, 100, extent)[0] / values.size for values in (row, train))
        padded = np.pad(own, ((window - 1) // 2, window // 2), "edge")
        q, p = np.convolve(padded, np.ones(window) / window, "valid") + floor, usual + floor
        q, p = q / q.sum(), p / p.sum()
        return (p * np.log(p / q)).sum() + (q * np.log(q / p)).sum()

    train = perturbed(X[:300])
    expected = [
        -divergence(h, X[:300], 4, 0.01) - 2.5 * divergence(z, train, 15, 0.025) + 0.1 * softmax(z, 1).max(1).mean()
        for h, z in zip(H[::5], perturbed(H[::5]), strict=True)
    ]
    assert_close(scores("weiper", reference(TRAIN[:300], LABELS[:300]), QUERIES[::5], repeats=20), expected, atol=1e-3)


@pytest.mark.parametrize(("average", "expected"), [("logits", 0.75), ("probabilities", 0.7)])
def test_ensemble(average, expected):
    members = torch.tensor([[[0.9, 0.1], [0.5, 0.5]]]).log()
    assert_close(method("ensemble", average=average).score(Batch(member_logits=members)).sigmoid(), [expected])


def test_a_shaped_method_is_fitted_on_shaped_outputs():
    ceiling = float(np.percentile(X, 90))
    by_hand = reference(TRAIN.clamp(max=ceiling)), QUERIES.clamp(max=ceiling)
    for name in ("klm", "knn", "mds"):
        assert_close(scores("react", score_with=method(name)), scores(name, *by_hand), rtol=1e-3)


def test_shaping_refuses_a_score_that_runs_the_network():
    with pytest.raises(ValueError, match="runs the network"):
        method("react", score_with=method("odin"))


@pytest.mark.parametrize("name", ["klm", "residual", "vim", "react", "vra", "temp-scaling"])
def test_fit_on_chooses_the_split(name):
    both = reference(val=columns(VAL, labels=VAL_LABELS))
    assert torch.equal(scores(name, both, fit_on="val"), scores(name, reference(VAL, VAL_LABELS)))
    assert torch.equal(scores(name, both, fit_on="train"), scores(name))
    assert "train" not in method(name, fit_on="val").needs


def test_vim_penalises_the_residual_under_negative_logits():
    assert fitted("vim", reference(head=Head(HEAD.weight, HEAD.bias - 50))).alpha > 0


@pytest.mark.parametrize("percentile", [0, 0.01, 20, 49.999, 50, 92.5, 100])
def test_percentiles_are_exact(percentile):
    values = torch.randn(700, 9, generator=torch.Generator().manual_seed(0)) * torch.logspace(-30, 30, 9)
    values[:100], values[100:200] = 0.0, -0.0
    outputs = Outputs.of(features=values)
    found = activation_percentile(Reference.of(outputs), outputs, percentile)
    assert_close(found, np.percentile(values.double().numpy(), percentile), rtol=1e-9, atol=0)


@pytest.mark.parametrize("rank", [1, 12, 30])
def test_whitening_is_a_root_of_the_pseudo_inverse(rank):
    root = torch.randn(30, rank, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    covariance = root @ root.T
    whiten = whitening(covariance, covariance.diagonal().max())
    assert whiten.shape == (30, rank)
    assert_close(whiten @ whiten.T, np.linalg.pinv(covariance, 1e-12), rtol=1e-7, atol=1e-10)


class TestFaiss:
    def test_a_flat_index_is_exact(self):
        assert_close(scores("knn", index="Flat"), scores("knn"), atol=1e-5)

    def test_search_settings_reach_the_index(self):
        exact = scores("knn", k=5)
        assert_close(scores("knn", k=5, index="IVF16,Flat", search="nprobe=16"), exact, atol=1e-5)
        assert (scores("knn", k=5, index="IVF16,Flat") - exact).min() < -1e-3

    @pytest.mark.parametrize(
        ("params", "message"),
        [
            ({"index": "Nonsense"}, "could not build the index 'Nonsense'"),
            ({"index": "Flat", "search": "nonsense=1"}, "could not apply the search settings"),
            ({"index": "IVF64,Flat", "k": 1000}, "fewer than 1000 neighbours"),
        ],
    )
    def test_mistakes_are_named(self, params, message):
        with pytest.raises(UserError, match=message):
            scores("knn", **params)

    def test_k_above_the_bank(self):
        with pytest.raises(Skip, match="above the bank"):
            scores("knn", index="Flat", k=3001)
