import json

import pytest
import torch
from PIL import Image
from torchvision import transforms

from oodbench import MissingError, Recipe
from oodbench.spec.spec import load_spec
from oodbench_plugins.datasets.openood import OpenOODList
from oodbench_plugins.models.openood import NETWORKS
from tests.plugins.datasets.pictures import draw, write

CLASSIC_FAR = {"mnist": "mnist", "svhn": "svhn", "texture": "texture", "places365": "places365"}
LARGE_OOD = {name: name for name in ("ssb_hard", "ninco", "inaturalist", "openimage_o")} | {"textures": "texture"}

# For each spec: its folder of lists, its checkpoints, and the folder of images for each `test_` list.
LAYOUTS = {
    "cifar10": (
        "cifar10",
        "cifar10_resnet18_32x32_base_e100_lr0.1_default/s{seed}/best.ckpt",
        {"cifar10": "cifar10", "cifar10c": "cifar10c", "cifar100": "cifar100", "tin": "tin"} | CLASSIC_FAR,
    ),
    "cifar100": (
        "cifar100",
        "cifar100_resnet18_32x32_base_e100_lr0.1_default/s{seed}/best.ckpt",
        {"cifar100": "cifar100", "cifar10": "cifar10", "tin": "tin"} | CLASSIC_FAR,
    ),
    "imagenet200": (
        "imagenet200",
        "imagenet200_resnet18_224x224_base_e90_lr0.1_default/s{seed}/best.ckpt",
        {"imagenet200": "imagenet_1k/val"}
        | {f"imagenet200_{k}": f"imagenet_{k}" for k in ("v2", "c", "r")}
        | LARGE_OOD,
    ),
    "imagenet1k": (
        "imagenet",
        "pretrained_weights/resnet50_imagenet1k_v1.pth",
        {"imagenet": "imagenet_1k/val"}
        | {f"imagenet_{k}": f"imagenet_{k}" for k in ("v2", "c", "r", "es")}
        | LARGE_OOD,
    ),
}


def write_tree(root, benchmark, test_lists):
    large = benchmark.startswith("imagenet")
    own, tuning = test_lists[benchmark], "openimage_o" if large else "tin"
    lists = {f"test_{name}": folder for name, folder in test_lists.items()}
    lists |= {f"train_{benchmark}": own.replace("/val", "/train"), f"val_{benchmark}": own, f"val_{tuning}": tuning}
    for name, folder in lists.items():
        in_distribution = folder.startswith("imagenet") or folder in (own, f"{own}c")
        files = [f"{folder}/{name}_{n}.png" for n in range(2)]
        draw(root / ("images_largescale" if large and folder != "texture" else "images_classic"), *files, side=32)
        lines = (f"{file} {label if in_distribution else -1}\n" for label, file in enumerate(files))
        write(root / f"benchmark_imglist/{benchmark}/{name}.txt", "".join(lines))
    return lists


def write_checkpoint(path, network, classes, seed):
    torch.manual_seed(seed)
    weights = NETWORKS[network](num_classes=classes).state_dict()
    if network == "resnet18_32x32":
        weights = {name.replace("downsample", "shortcut"): tensor for name, tensor in weights.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(weights, path)


@pytest.mark.parametrize(
    "name, network, classes, seeds",
    [
        ("cifar10", "resnet18_32x32", 10, 3),
        ("cifar100", "resnet18_32x32", 100, 3),
        ("imagenet200", "resnet18_224x224", 200, 3),
        ("imagenet1k", "resnet50", 1000, 1),
    ],
)
def test_a_spec_runs_on_openoods_own_folders(tmp_path, cli, name, network, classes, seeds):
    benchmark, checkpoint, test_lists = LAYOUTS[name]
    write_tree(tmp_path / "data", benchmark, test_lists)
    for seed in range(seeds):
        write_checkpoint(tmp_path / "results" / checkpoint.format(seed=seed), network, classes, seed)
    done = cli(
        "run", f"openood/{name}", "--data-root", tmp_path / "data", "--only", "msp,klm,react", "--format", "json"
    )
    assert done.exit_code == 0, done.stderr
    rows = json.loads(done.stdout)
    groups = ["near"] * 2 + ["far"] * (3 if "imagenet" in name else 4)
    assert sorted(row["group"] for row in rows) == sorted(groups * 3 * seeds)
    assert {row["status"] for row in rows} == {"ok"}
    assert {row["params"]["fit_on"] for row in rows if row["postprocessor"] != "msp"} == {"val"}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_spec_names_every_list_and_each_is_fetched_to_where_it_is_read(tmp_path, name):
    benchmark, _, test_lists = LAYOUTS[name]
    lists = write_tree(tmp_path, benchmark, test_lists)
    sources = [entry.dataset for entry in load_spec(f"openood/{name}").sets.values()]
    assert sorted(source.name for source in sources) == sorted(lists)
    for source in sources:
        provided = [tmp_path / download.provides for download in source.downloads()]
        assert provided[0].is_file()
        if not source.name.startswith("train_imagenet"):
            assert len(list(provided[1].glob(f"{source.name}_?.png"))) == len(source.open(tmp_path)) == 2


def test_imagenets_training_images_are_asked_for_by_hand(tmp_path):
    write(
        tmp_path / "benchmark_imglist/imagenet/train_imagenet.txt",
        "imagenet_1k/train/a/1.JPEG 0\nimagenet_1k/train/b/2.JPEG 1",
    )
    source = OpenOODList(benchmark="imagenet", name="train_imagenet")
    with pytest.raises(MissingError, match=r"images_largescale/imagenet_1k/train\. ImageNet needs an account"):
        source.open(tmp_path)
    assert [download.provides for download in source.downloads()] == [source.list_file]


def test_padding_lets_imagenet_c_through_the_usual_preprocessing_unchanged(tmp_path):
    folder = draw(tmp_path / "images_largescale", "imagenet_c/fog/a.png", side=224)
    write(tmp_path / "benchmark_imglist/imagenet/test_imagenet_c.txt", "imagenet_c/fog/a.png 3")
    source = load_spec("openood/imagenet1k").sets["id.shifted.imagenet-c"].dataset
    stored = transforms.PILToTensor()(Image.open(folder / "imagenet_c/fog/a.png"))
    assert torch.equal(Recipe().pixels(source.open(tmp_path).read(0)), stored)
    assert source.open(tmp_path).fingerprint != source.fresh(pad_to=None).open(tmp_path).fingerprint
