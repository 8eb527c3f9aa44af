"""The two ImageNet specs, on a miniature data root in the official layouts."""

import json
import re
import shutil
from collections import Counter
from itertools import count

import pytest
import timm
import yaml

from oodbench.cache.shards import Shards
from tests.plugins.models.common import picture, saved, write_bit

pytestmark = pytest.mark.filterwarnings("ignore:.*where the published set has")

CLASSES = ["n01440764", "n02102040", "n03000684", "n03888257"]  # two animals and two artifacts
SPECIES = "amphibians arachnids fish fungi insects mammals microorganisms mollusks plants protozoa".split()  # noqa: SIM905
SETS = {"inaturalist", "sun", "places", "textures", *SPECIES}
TEN_ROWS = {
    *(("flat", name) for name in ("msp", "mls", "klm")),
    *(("grouped", name) for name in ("mos", "mos-10")),
    *(("pepr", name) for name in ("pepr", "pepr-10", "epow", "c-pepr", "c-pepr-10")),
}
TRAIN, VAL, OOD = 14 * len(CLASSES), 2 * len(CLASSES), 2 * len(SETS)
BRIEFLY = ["--set", "models.*.steps=1", "--format", "json"]


@pytest.fixture
def root(tmp_path):
    folders = {f"imagenet/train/{name}": TRAIN // len(CLASSES) for name in CLASSES}
    two_each = [
        *(f"imagenet/val/{name}" for name in CLASSES),
        *(f"{name}/images" for name in ("iNaturalist", "SUN", "Places")),
        *(f"species/{group}/genus_species" for group in SPECIES),
        "dtd/images/banded",
        "NINCO/NINCO_OOD_classes/caracal",
        "NINCO/NINCO_popular_datasets_subsamples/Species",
    ]
    numbers = count()
    for folder, size in (folders | dict.fromkeys(two_each, 2)).items():
        (tmp_path / folder).mkdir(parents=True)
        for _, number in zip(range(size), numbers, strict=False):
            picture(50, 40, number).save(tmp_path / folder / f"{number}.jpg")
    return tmp_path


@pytest.fixture
def passes(monkeypatch):
    """The size of each shard of a backbone's outputs."""
    sizes, add = [], Shards.add

    def counting(shards, digests, outputs, *more):
        sizes.append(len(digests) * ("features" in outputs and "logits" in outputs))
        add(shards, digests, outputs, *more)

    monkeypatch.setattr(Shards, "add", counting)
    return sizes


def rows_of(result):
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def with_a_small_backbone(repository, root, cleaned=False):
    text = (repository / "benchmarks/imagenet.yaml").read_text(encoding="utf-8")
    checkpoint = saved(timm.create_model("test_resnet"), root / "net.pt")
    text = text.replace("resnet50.tv_in1k", f"test_resnet, checkpoint: {checkpoint.name}, preprocess: {{size: 32}}")
    if cleaned:
        text = re.sub(r"# (cleaned:|  \S+: \{dataset)", r"\1", text)
    (root / "imagenet.yaml").write_text(text, encoding="utf-8")
    return root / "imagenet.yaml"


def test_imagenet_pepr_gives_its_ten_rows_from_one_pass_per_view(cli, root, passes):
    write_bit(root / "BiT-S-R101x1.npz")
    smaller = [
        "models.*.views=2",
        "models.*.backbone={model: bit, path: '{data_root}/BiT-S-R101x1.npz', preprocess: {size: 32}}",
    ]
    settings = [
        word
        for setting in (*smaller, "seeds=[0, 1]", *(f"models.{n}.epochs=1" for n in ("flat", "grouped", "pepr")))
        for word in ("--set", setting)
    ]
    rows = rows_of(cli("run", "imagenet-pepr", "--data-root", root, *BRIEFLY, *settings))
    assert {row["status"] for row in rows} == {"ok"} and {row["ood"] for row in rows} == SETS
    assert Counter((row["model"], row["postprocessor"]) for row in rows) == dict.fromkeys(TEN_ROWS, 2 * len(SETS))
    assert sum(passes) == 3 * TRAIN + VAL + OOD  # two views, and the plain images for KLM's templates


def test_imagenet_ranks_its_own_head_and_the_trained_ones_and_offers_the_cleaned_sets(cli, repository, root, passes):
    rows = rows_of(cli("run", with_a_small_backbone(repository, root, cleaned=True), "--data-root", root, *BRIEFLY))
    assert {row["status"] for row in rows} == {"ok"}
    assert {(row["model"], row["postprocessor"]) for row in rows} > TEN_ROWS | {
        ("resnet50", "msp"),
        ("resnet50", "knn"),
    }
    assert {row["ood"] for row in rows} == SETS | {"ninco", "species-cleaned"}
    assert sum(passes) == TRAIN + VAL + OOD + 4


def test_the_validation_folder_and_one_ood_set_give_a_table(cli, repository, root):
    for folder in ("imagenet/train", "iNaturalist", "SUN", "Places", "species"):
        shutil.rmtree(root / folder)
    rows = rows_of(cli("run", with_a_small_backbone(repository, root), "--data-root", root, "--skip-missing", *BRIEFLY))
    done = {(row["model"], row["postprocessor"], row["ood"]) for row in rows if row["status"] == "ok"}
    assert done == {("resnet50", name, "textures") for name in ("msp", "mls", "ebo", "gen", "ash", "scale")}


def test_both_specs_have_the_same_data_and_the_papers_has_ten_seeds(repository):
    ours, papers = (
        yaml.safe_load((repository / f"benchmarks/{name}.yaml").read_bytes()) for name in ("imagenet", "imagenet-pepr")
    )
    assert (ours["id"], ours["ood"]) == (papers["id"], papers["ood"])
    assert papers["seeds"] == list(range(10)) and {model["views"] for model in papers["models"].values()} == {10}
