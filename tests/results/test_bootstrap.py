import re

import numpy as np
import pytest

from oodbench.metrics import evaluate
from oodbench.results import bootstrap
from oodbench.results.bootstrap import METRICS, PACKED, Halves, Side, deviations, pack, replicate, unpack


@pytest.mark.parametrize("decimals", [0, 12])
def test_each_replicate_is_the_exact_metric_of_its_half(decimals, monkeypatch):
    monkeypatch.setattr(bootstrap, "_BLOCK", 2000)
    rng = np.random.default_rng(0)
    ids, oods = rng.normal(1, 2, 90).round(decimals), rng.normal(0, 2, 70).round(decimals)
    halves = Halves.of_samples("id", 90), Halves.of_samples("ood", 70)
    kept = [np.unpackbits(half.bits, axis=0, bitorder="little").astype(bool) for half in halves]
    expected = [evaluate(ids[id_half], oods[ood_half]) for id_half, ood_half in zip(*kept, strict=True)]
    found = replicate(Side(ids, halves[0]), [Side(oods, halves[1])])[0]
    np.testing.assert_allclose(found, [[half[name] for half in expected] for name in METRICS], atol=1e-9)


def test_a_patient_is_kept_or_dropped_whole_and_in_every_set():
    here, there = Halves.of_units("s", np.array(["ann", "bo", "ann"])), Halves.of_units("s", np.array(["cy", "bo"]))
    assert here.units == 2
    assert (here.bits[:, 0] == here.bits[:, 2]).all()
    assert (here.bits[:, 1] == there.bits[:, 1]).all()
    assert (here.bits[:, 0] != there.bits[:, 0]).any()


def test_a_set_of_one_sample_has_replicates():
    sides = Side(np.array([1.0]), Halves.of_samples("a", 1)), Side(np.array([0.0, 2]), Halves.of_samples("b", 2))
    assert np.isfinite(deviations(sides[0], sides[1:])).all()


@pytest.mark.parametrize("scale", [0, 1e-9, 1, 900])
def test_packing_loses_under_half_a_percent_of_the_range(scale):
    values = np.random.default_rng(0).uniform(-scale, scale, bootstrap.REPLICATES)
    assert re.match(PACKED, pack(values))
    np.testing.assert_allclose(unpack(pack(values)), values, atol=scale / 200)
