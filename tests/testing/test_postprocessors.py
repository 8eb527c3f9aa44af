import json
from unittest import SkipTest

import numpy as np
import pytest

from oodbench import Postprocessor, Probe, testing
from oodbench_plugins.postprocessors import CLASSES


class Sound(Postprocessor):
    def score(self, batch):
        return batch.logits.amax(1)


class NotFinite(Sound):
    def score(self, batch):
        return (super().score(batch) - 3).log()


class Backwards(Sound):
    def score(self, batch):
        return -super().score(batch)


class BatchScaled(Sound):
    def score(self, batch):
        return super().score(batch) + 0.1 * batch.features.std()


class Unseeded(Sound):
    def fit(self, data):
        self.shift = np.random.default_rng().random(4)

    def score(self, batch):
        return (batch.logits + batch.logits.new_tensor(self.shift)).amax(1)


class Scribbling(Sound):
    def score(self, batch):
        return batch.logits.mul_(2).amax(1)


class Constant(Sound):
    def score(self, batch):
        return 0 * super().score(batch)


class Ordered(Sound):
    def score(self, batch):
        return super().score(batch) + 0.05 * super().score(batch).roll(1)


class Centred(Probe):
    def outputs(self, network):
        return ["centred"]

    def run(self, network, batch):
        return {"centred": network(batch, inputs=batch.inputs - 0.1 * batch.inputs.mean(0)).logits}


class BatchProbed(Sound):
    def probes(self):
        return [Centred()]

    def score(self, batch):
        return batch.centred.amax(1)


class Exotic(Sound):
    needs = ("depth",)


@pytest.mark.parametrize("name", CLASSES)
def test_every_built_in_passes_every_check(name):
    assert len(testing.assert_contract(name, kind="postprocessor").named("passed")) == 5


@pytest.mark.parametrize(
    "plugin, check",
    [
        (NotFinite, "finite scores"),
        (Backwards, "direction"),
        (Constant, "direction"),
        (BatchScaled, "independent of batch and order"),
        (Ordered, "independent of batch and order"),
        (BatchProbed, "independent of batch and order"),
        (Unseeded, "repeatable fit"),
        (Scribbling, "inputs left alone"),
    ],
)
def test_each_fault_fails_its_own_check_and_no_other(plugin, check, cli, tmp_path):
    hook = f"@hookimpl\ndef oodbench_postprocessors():\n    return {{'faulty': '{__name__}:{plugin.__name__}'}}"
    (tmp_path / "faulty.py").write_text(f"from oodbench import hookimpl\n{hook}")
    result = cli("plugin", "check", "faulty", "--plugin", tmp_path / "faulty.py", "--format", "json")
    assert result.exit_code == 1
    assert [each["check"] for each in json.loads(result.stdout)["outcomes"] if each["status"] == "failed"] == [check]


def test_the_helper_fails_a_test_with_the_reason():
    with pytest.raises(AssertionError, match="A higher score must mean ID"):
        testing.assert_contract(Backwards)


def test_what_could_not_be_checked_has_not_passed(cli):
    with pytest.raises(SkipTest, match="needs depth"):
        testing.assert_contract(Exotic())
    result = cli("plugin", "check", "knn", "--set", "k=5000")
    assert result.exit_code == 2
    assert "k = 5000 is above" in result.stdout and "passed" not in result.stdout


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["kn"], "Did you mean 'knn'"),
        (["ensemble"], "Choose one with --kind"),
        (["folder"], "needs the key `path`"),
        (["knn", "--set", "k=many"], "'many' will not do"),
    ],
)
def test_a_mistake_is_explained(cli, arguments, message):
    result = cli("plugin", "check", *arguments)
    assert result.exit_code == 2 and message in result.stderr
