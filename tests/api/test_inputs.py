"""Modules and torch data in the forms that people have them, against a plain forward pass."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, TensorDataset

import oodbench
from oodbench import UserError


def sentences(count, seed):
    rng = np.random.default_rng(seed)
    return [{"input_ids": rng.integers(1, 30, rng.integers(2, 9)).tolist(), "label": row % 3} for row in range(count)]


def padded(rows):
    ids = pad_sequence([torch.tensor(row["input_ids"]) for row in rows], batch_first=True)
    return {"input_ids": ids, "attention_mask": (ids > 0).long(), "labels": torch.tensor([r["label"] for r in rows])}


class Reader(nn.Module):
    """Padding moves its logits unless it gets the mask."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.words, self.head = nn.Embedding(30, 8), nn.Linear(8, 3)

    def forward(self, input_ids, attention_mask=None):
        weights = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        return self.head((self.words(input_ids) * weights[..., None]).sum(1) / weights.sum(1, keepdim=True))


def energy_alone(model, rows):
    return [model(torch.tensor([row["input_ids"]])).logsumexp(1).item() for row in rows]


def status(results):
    return {row["postprocessor"]: row["status"] for row in results.rows}


TEST, OOD = sentences(20, 0), sentences(15, 1)


@pytest.mark.parametrize("batch_size", [1, 7, 64])
def test_a_collator_that_pads_gives_the_scores_of_each_sample_alone(batch_size):
    test, ood = (DataLoader(rows, batch_size, collate_fn=padded) for rows in (TEST, OOD))
    results = oodbench.evaluate(Reader(), test=test, ood=ood, postprocessors=["ebo"])
    assert results.scores("ebo") == pytest.approx(energy_alone(Reader(), TEST), abs=1e-5)
    assert not [warning for warning in results.warnings if "does not take" in warning]


@pytest.mark.parametrize(
    "form",
    [
        lambda batch: batch,
        lambda batch: TensorDataset(*batch.values()),
        lambda batch: ({key: batch[key] for key in ("attention_mask", "input_ids")}, batch["labels"]),
        lambda batch: [{key: values[row] for key, values in batch.items()} for row in range(len(batch["labels"]))],
    ],
    ids=["columns", "tuples", "inputs and labels", "dicts"],
)
def test_the_mask_reaches_the_module(form):
    model, batch = Reader(), padded(TEST)
    results = oodbench.evaluate(model, test=form(batch), ood={"other": form(padded(OOD))}, postprocessors=["ebo"])
    assert results.scores("ebo") == pytest.approx(energy_alone(model, TEST), abs=1e-5)
    right = model(batch["input_ids"], batch["attention_mask"]).argmax(1) == batch["labels"]
    assert results.rows[0]["id_accuracy"] == pytest.approx(100 * right.float().mean().item())


def test_a_part_that_nothing_takes_is_named():
    test = padded(TEST)
    test["topic"] = test.pop("labels")
    results = oodbench.evaluate(Reader(), test=test, ood={"other": padded(OOD)}, postprocessors=["ebo"])
    assert any("id.test" in warning and "'topic'" in warning for warning in results.warnings)


def points(count, seed):
    return torch.randn(count, 8, generator=torch.Generator().manual_seed(seed))


def linear(width):
    torch.manual_seed(1)
    return nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, width))


POINTS, FAR = 6 * points(60, 0), points(30, 1)


@pytest.mark.parametrize("last", [nn.Softmax(1), nn.LogSoftmax(1), nn.Sigmoid()], ids=repr)
def test_logits_are_recovered_from_behind_the_last_activation(last):
    model = linear(3)
    results = oodbench.evaluate(nn.Sequential(model, last), test=POINTS, ood=FAR, postprocessors=["ebo"])
    assert results.scores("ebo") == pytest.approx(model(POINTS).logsumexp(1).tolist(), abs=1e-4)


@pytest.mark.parametrize("given", [lambda z: z.softmax(1), lambda z: z.log_softmax(1)])
def test_saved_probabilities_serve_only_the_methods_that_they_do_not_spoil(given):
    model = linear(3)
    test, ood = ({"features": model[:2](each), "logits": given(model(each))} for each in (POINTS, FAR))
    results = oodbench.evaluate(test=test, ood=ood, postprocessors=["msp", "ebo", "mls"])
    assert status(results) == {"msp": "ok", "ebo": "skipped", "mls": "skipped"}
    assert results.scores("msp").argsort().tolist() == model(POINTS).softmax(1).amax(1).argsort().tolist()

    results = oodbench.evaluate(test=test, ood=ood, head=model[2], postprocessors=["ebo"])
    assert results.scores("ebo") == pytest.approx(model(POINTS).logsumexp(1).tolist(), abs=1e-4)


@pytest.mark.parametrize("with_head", [False, True])
def test_saved_probabilities_of_several_labels_give_the_joint_energy_of_their_logits(with_head):
    model = linear(4)
    model[2].weight.data *= 2
    test, ood = ({"features": model[:2](each), "logits": model(each).sigmoid()} for each in (POINTS, FAR))
    results = oodbench.evaluate(test=test, ood=ood, head=model[2] if with_head else None, postprocessors="joint-energy")
    expected = nn.functional.softplus(model(POINTS)).sum(1)
    assert results.scores("joint-energy") == pytest.approx(expected.tolist(), rel=5e-3)


@pytest.mark.parametrize("last", [nn.Identity(), nn.Sigmoid(), nn.Flatten(0)], ids=repr)
def test_one_logit_is_a_classifier_of_two_classes(last):
    model = linear(1)
    logit = model(POINTS)[:, 0].detach()
    test = POINTS, (logit > 0).long()
    results = oodbench.evaluate(nn.Sequential(model, last), test=test, ood=FAR, postprocessors=["msp"])
    assert results.rows[0]["id_accuracy"] == 100
    assert results.scores("msp").argsort().tolist() == logit.abs().argsort().tolist()


class Cosine(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.classes = linear(5), nn.Parameter(points(3, 2)[:, :5])

    def forward(self, inputs):
        return 16 * nn.functional.normalize(self.body(inputs)) @ nn.functional.normalize(self.classes).T


def test_a_cosine_head_loses_only_the_methods_that_need_a_linear_one():
    model, train = Cosine(), (points(90, 3), torch.arange(90) % 3)
    methods = ["mls", {"knn": {"k": 1}}, "react"]
    results = oodbench.evaluate(model, train=train, test=POINTS, ood=FAR, postprocessors=methods)
    assert status(results) == {"mls": "ok", "knn": "ok", "react": "skipped"}
    assert results.scores("mls") == pytest.approx(model(POINTS).amax(1).tolist(), abs=1e-4)


class TwoHeads(nn.Module):
    def __init__(self, other):
        super().__init__()
        self.body, self.fc, self.rotation = linear(5), nn.Linear(5, 3), nn.Linear(5, other)

    def forward(self, inputs):
        features = self.body(inputs)
        return self.rotation(features), self.fc(features)


def test_of_two_heads_the_one_that_fits_the_classes_is_taken_and_a_tie_is_refused():
    data = {"test": (POINTS, torch.arange(60) % 3), "ood": FAR, "postprocessors": ["mls"]}
    results = oodbench.evaluate(model := TwoHeads(4), **data)
    assert results.scores("mls") == pytest.approx(model(POINTS)[1].amax(1).tolist(), abs=1e-5)

    with pytest.raises(UserError, match=r"several heads.*'rotation'.*'fc'"):
        oodbench.evaluate(model := TwoHeads(3), **data)
    for choice in ({"head": "fc"}, {"output": 1}):
        results = oodbench.evaluate(model, **data, **choice)
        assert results.scores("mls") == pytest.approx(model(POINTS)[1].amax(1).tolist(), abs=1e-5)


def test_modules_in_a_mapping_are_ranked_together():
    models = {"narrow": linear(3), "cosine": Cosine()}
    spec = {"id": {"test": POINTS}, "ood": {"far": {"noise": FAR}}, "models": models, "postprocessors": ["mls"]}
    results = oodbench.run(spec)
    for name, model in models.items():
        assert results.scores(f"{name}/mls") == pytest.approx(model(POINTS).amax(1).tolist(), abs=1e-4)


class Photographs(torch.utils.data.Dataset):
    def __init__(self, seed, std):
        self.pixels = torch.randint(256, (12, 3, 8, 8), generator=torch.Generator().manual_seed(seed))
        self.std = torch.tensor(std).view(3, 1, 1)

    def __len__(self):
        return len(self.pixels)

    def __getitem__(self, row):
        return (self.pixels[row] / 255 - 0.45) / self.std


def test_odin_takes_its_step_in_pixels_when_the_normalisation_can_be_read_from_the_images():
    std, model = [0.229, 0.224, 0.225], nn.Sequential(nn.Flatten(), nn.Linear(192, 3))
    data = {"test": Photographs(0, std), "ood": Photographs(1, std), "postprocessors": ["odin"]}
    found, told, wrong = (oodbench.evaluate(model, **data, input_std=each).scores("odin") for each in (None, std, 1))
    assert np.abs(found - told).max() < np.abs(wrong - told).max() / 100
