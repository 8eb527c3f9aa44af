"""The contract carries trained heads, bags, gradients, inner layers and large banks."""

import tracemalloc

import numpy as np
import pytest
import safetensors.torch
import torch

from oodbench import Dataset, Model, Outputs, Reference, Samples, Source, Stage, mix
from oodbench.contract import neighbours
from oodbench.engine.outputs import ModelOutputs
from tests import toys, world

HEAD = {"model": "toy-head", "backbone": {"model": "toy"}}


def test_heads_and_seeds_share_one_pass_through_their_backbone(tmp_path, work):
    spec = world.images(tmp_path) | {"seeds": [0, 1, 2], "postprocessors": ["msp", "react"]}
    spec["models"] |= {"head": HEAD, "augmented": HEAD | {"views": 2}}
    results = world.run(spec)
    assert work() == {"forward": 90 + 30 + 45 + 40 + 20 + 2 * 90, "epoch": 2 * 3 * 6}
    heads = [entry for entry in results.entries if entry.model == "head" and entry.postprocessor == "msp"]
    assert [entry.seed for entry in heads] == [0, 1, 2]
    assert min(entry.id_accuracy for entry in heads) > 95
    assert len({entry.scores["id.test"].tobytes() for entry in heads}) == 3


def test_an_entry_that_no_seed_affects_appears_once(tmp_path):
    results = world.run(world.features(tmp_path) | {"seeds": [3, 4], "postprocessors": ["msp", "toy-chance"]})
    found = [(entry.postprocessor, entry.seed, entry.seeded) for entry in results.entries]
    assert found == [("msp", 3, False), ("toy-chance", 3, True), ("toy-chance", 4, True)]
    assert not np.allclose(results.scores("toy-chance", seed=3), results.scores("toy-chance", seed=4))


def test_a_bag_model_runs_ordinary_methods_and_sees_each_instance_once(tmp_path, work):
    spec = world.in_bags(world.images(tmp_path)) | {"models": {"mil": HEAD}, "postprocessors": ["msp", "mds", "dice"]}
    results = world.run(spec)
    assert {len(scores) for scores in world.all_scores(results).values()} == {60}
    assert results.entries[0].id_accuracy > 95
    assert 100 < work()["forward"] <= 90 + 45 + 40 + 20  # the 240 bags hold about 600


def test_gradients_and_inner_layers_reach_through_a_bag_model(tmp_path):
    spec = world.in_bags(world.images(tmp_path))
    spec |= {"models": {"mil": HEAD}, "postprocessors": ["toy-gradient", "toy-inner"]}
    results = world.run(spec)
    world.assert_same_scores(results, world.run(spec, batch_size=1, cache_dir=tmp_path / "other"))
    assert (results.scores("toy-gradient") > 0).all()
    inner, offsets = results.entry("toy-inner"), results.sets["id.test"].arrays["offsets"]
    lone = np.diff(offsets) == 1
    np.testing.assert_allclose(inner.scores["id.test"][lone], inner.instance_scores["id.test"][offsets[:-1][lone]])


def test_grid_points_and_methods_share_an_equal_probe(tmp_path, work):
    methods = [{"toy-gradient": {"power": [1, 2, 3]}}, {"other": {"use": "toy-gradient", "power": 4}}]
    world.run(world.tuned(world.images(tmp_path)) | {"postprocessors": methods})
    assert work()["probe"] == 30 + 30 + 45 + 40 + 20


def test_a_method_that_writes_into_its_inputs_harms_no_other(tmp_path):
    spec, others = world.images(tmp_path), ["msp", "react", "dice", "mds", "odin"]
    clean = world.run(spec | {"postprocessors": others})
    after = world.run(spec | {"postprocessors": ["toy-vandal", *reversed(others)]}, cache_dir=tmp_path / "other")
    assert after.entries.pop(0).status == "ok"
    world.assert_same_scores(clean, after, tolerance=0)


def test_what_a_model_or_spec_lacks_is_a_skip_with_its_reason(tmp_path):
    spec = world.features(tmp_path) | {
        "postprocessors": ["msp", "knn", "odin", "toy-gradient", "toy-peek", "toy-chance"]
    }
    del spec["id"]["train"]
    reasons = {entry.postprocessor: entry.reason for entry in world.run(spec).entries if entry.status == "skipped"}
    assert reasons.keys() == {"knn", "odin", "toy-gradient", "toy-peek", "toy-chance"}
    assert reasons["knn"] == reasons["toy-chance"] == "needs id.train"
    assert "inputs" in reasons["odin"]


def test_a_head_that_does_not_give_the_logits_is_not_used(tmp_path):
    spec = world.features(tmp_path) | {"postprocessors": ["msp", "react"]}
    for name in world.SIZES:
        stored = dict(np.load(tmp_path / f"{name}.npz"))
        np.savez(tmp_path / f"{name}.npz", **stored, logits=stored["features"][:, :3])
    msp, react = world.run(spec).entries
    assert msp.status == "ok"
    assert "does not reproduce" in react.reason


@pytest.mark.parametrize("chunk", [17, 10_000])
@pytest.mark.parametrize("resident", [0, 1 << 30])
def test_neighbours_are_exact_whatever_the_chunks(monkeypatch, chunk, resident):
    monkeypatch.setattr(neighbours, "CHUNK_ROWS", chunk)
    monkeypatch.setattr(neighbours, "RESIDENT_BYTES", resident)
    generator = torch.Generator().manual_seed(0)
    bank, queries = torch.randn(3000, 64, generator=generator), torch.randn(50, 64, generator=generator)
    data = Reference.of(Outputs.of(features=bank))
    near, far = data.neighbours(5), data.neighbours(40)
    for search, rows in ((near, queries), (far, queries), (near, queries[:7])):
        torch.testing.assert_close(search(rows), (rows @ bank.T).topk(search.k).values)


def test_a_grid_of_neighbours_reads_the_bank_once(monkeypatch):
    passes, chunks = [], neighbours.Bank.chunks
    monkeypatch.setattr(neighbours.Bank, "chunks", lambda bank: passes.append(1) or chunks(bank))
    data, queries = Reference.of(Outputs.of(features=torch.eye(30))), torch.ones(4, 30)
    searches = [data.neighbours(k) for k in (1, 5, 20)]
    assert [search(queries).shape[1] for search in searches] == [1, 5, 20]
    assert len(passes) == 1


def test_moments_stay_exact_far_from_the_origin(monkeypatch):
    monkeypatch.setattr("oodbench.contract.reference.STRIP", 2)
    rng = np.random.default_rng(0)
    values, labels = (1e4 + rng.normal(size=(9000, 5))).astype(np.float32), rng.choice([0, 2, 5], 9000)
    found = Reference.of(Outputs.of(features=torch.tensor(values), labels=torch.tensor(labels))).moments()
    exact = values.astype(np.float64)
    means = {label: exact[labels == label].mean(0) for label in (0, 2, 5)}
    centred = exact - np.stack([means[label] for label in labels])
    np.testing.assert_allclose(found.class_means, np.stack(list(means.values())), rtol=1e-12)
    np.testing.assert_allclose(found.covariance, np.cov(exact.T, bias=True), atol=1e-10)
    np.testing.assert_allclose(found.within, centred.T @ centred / 9000, atol=1e-10)


def test_a_mapped_bank_is_never_loaded_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(neighbours, "RESIDENT_BYTES", 0)
    rng, sets = np.random.default_rng(0), {}
    for name, count in {"train": 100_000, "test": 50, "ood": 50}.items():
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "features.npy", rng.random((count, 256), np.float32))
        sets[name] = {"dataset": "features", "path": tmp_path / name}
    spec = {"id": {"train": sets["train"], "test": sets["test"]}, "ood": {"far": {"ood": sets["ood"]}}}
    spec |= {"models": {"none": {"model": "identity"}}, "postprocessors": ["knn", "mds"]}
    world.run(spec, limit=60)  # so that imports are not counted
    tracemalloc.start()
    results = world.run(spec)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(world.all_scores(results)) == 4
    assert peak < 100_000 * 256 * 4 / 2


def test_fit_and_tuning_never_open_a_test_set(tmp_path, monkeypatch):
    opened, on = set(), ModelOutputs.on
    monkeypatch.setattr(ModelOutputs, "on", lambda outputs, key, *args: opened.add(key) or on(outputs, key, *args))
    monkeypatch.setattr("oodbench.engine.plan.Plan.scored", [])
    monkeypatch.setattr("oodbench.engine.pipeline.id_accuracy", lambda *_: (None, []))
    [entry] = world.run(world.tuned(world.features(tmp_path)) | {"postprocessors": ["toy-column"]}).entries
    assert entry.params["index"] == 1
    assert opened == {"id.train", "id.val", "tuning"}


class Words(Source):
    def digests(self, rows):
        return mix(rows.astype(np.uint64), 0)

    def read(self, row):
        return list(range(1, 2 + row % 5))


class Sentences(Dataset):
    count: int

    def load(self, root):
        return Samples.from_source(Words(), range(self.count))


class Embedding(Stage):
    """Gives `tokens`, which it does not declare."""

    def prepare(self, sample, rng):
        return torch.tensor(sample)

    def collate(self, prepared):
        padded = torch.nn.utils.rnn.pad_sequence(prepared, batch_first=True)
        return {"inputs": padded, "mask": padded > 0}

    def forward(self, batch):
        return {"tokens": (batch.inputs + 1)[..., None].expand(-1, -1, 2) * batch.mask[..., None]}


class Summing(Stage):
    shapes = {"logits": (2,)}

    def forward(self, batch):
        return {"logits": batch.tokens.sum(1)}


class Reading(Model):
    def build(self, task):
        return [Embedding(), Summing()]


@pytest.mark.parametrize("batch_size", [1, 4])
def test_a_sample_may_have_several_inputs_and_a_stage_outputs_that_are_not_stored(tmp_path, batch_size):
    spec = {"id": {"test": Sentences(count=5)}, "ood": {"far": {"few": Sentences(count=2)}}, "postprocessors": "mls"}
    results = world.run(spec | {"models": {"reader": Reading()}}, batch_size=batch_size, cache_dir=tmp_path)
    assert results.scores("mls").tolist() == [2, 5, 9, 14, 20]
    [shard] = tmp_path.rglob("*.safetensors")
    assert set(safetensors.torch.load_file(shard)) == {"logits", ".digests"}


class Augmented(toys.Toy):
    """Notes what the training loader gives."""

    def train(self, stages, training):
        optimiser, seen = torch.optim.SGD(stages[0].parameters(), 0.1), []

        def loss(batch):
            logits = stages[0](batch)["logits"]
            seen.append((logits.dtype, batch.inputs, batch.digests))
            return torch.nn.functional.cross_entropy(logits, batch.labels)

        for epoch in training.epochs(2, optimiser):
            for batch in training.batches(32, view=epoch + 1):
                training.step(optimiser, loss, batch)
        torch.save(seen, "seen.pt")


@pytest.mark.parametrize("precision, dtype", [("fp32", torch.float32), ("bf16", torch.bfloat16)])
def test_the_training_loader_shuffles_augments_and_obeys_the_precision(tmp_path, monkeypatch, precision, dtype):
    monkeypatch.setattr("oodbench.inference.inputs.WORTH_LOADERS", 1)
    spec, runs = world.images(tmp_path) | {"models": {"net": Augmented()}}, []
    for loaders in (0, 2):
        world.run(spec, precision=precision, loaders=loaders, cache_dir=tmp_path / f"cache-{loaders}")
        runs.append([part[1:] for part in torch.load("seen.pt")])
    torch.testing.assert_close(*runs, rtol=0, atol=0)
    assert {part[0] for part in torch.load("seen.pt")} == {dtype}
    (first, first_ids), (second, second_ids) = (
        map(torch.cat, zip(*runs[0][at : at + 3], strict=True)) for at in (0, 3)
    )
    assert len(first_ids.unique()) == 90 and not torch.equal(first_ids, second_ids)
    assert not torch.equal(first[first_ids.argsort()], second[second_ids.argsort()])
