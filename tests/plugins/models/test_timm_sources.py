import json

import numpy as np
import pytest
import timm
import torch
import yaml
from timm.models._hub import save_for_hf

import oodbench
from oodbench import DataError, MissingError, UserError
from oodbench.cache.keys import key_of
from oodbench_plugins.models.timm_model import Timm
from oodbench_plugins.models.timm_sources import find_source
from tests.plugins.models.common import IMAGES, inputs_of, outputs_of, saved


def published(folder, name="test_resnet", config=None, **options):
    """Saved without its arguments, as the encoders of pathology are."""
    network = timm.create_model(name, **options).eval()
    save_for_hf(network, folder, config, model_args={"mlp_layer": None, "act_layer": None}, safe_serialization=True)
    settings = json.loads((folder / "config.json").read_text())
    left_out = {"mlp_layer", "act_layer", *options}
    settings["model_args"] = {key: value for key, value in settings["model_args"].items() if key not in left_out}
    (folder / "config.json").write_text(json.dumps(settings))
    return network


def test_a_folder_starts_at_the_spec_and_is_watched(tmp_path):
    for name in "ab":
        np.savez(
            tmp_path / name, images=np.random.default_rng(ord(name)).integers(256, size=(6, 32, 32, 3), dtype="u1")
        )
    spec = {
        "id": {"test": {"dataset": "arrays", "path": "a.npz"}},
        "ood": {"far": {"other": {"dataset": "arrays", "path": "b.npz"}}},
        "models": {"m": {"model": "timm", "name": "local-dir:network"}},
        "postprocessors": ["mls"],
    }
    (tmp_path / "spec.yaml").write_text(yaml.safe_dump(spec))
    scores = []
    for _ in range(2):
        published(tmp_path / "network", num_classes=3)
        scores.append(oodbench.run(tmp_path / "spec.yaml").scores("mls"))
    assert not np.allclose(*scores)


def test_the_key_does_not_depend_on_where_the_folder_is(tmp_path):
    published(tmp_path / "a", num_classes=0)
    before = key_of(Timm(name=f"local-dir:{tmp_path / 'a'}").build(IMAGES))
    moved = (tmp_path / "a").rename(tmp_path / "b")
    assert type(before) is str and before == key_of(Timm(name=f"local-dir:{moved}").build(IMAGES))


def test_published_class_names_are_kept(tmp_path):
    published(tmp_path, config={"label_names": ["dog", "cat"]}, num_classes=2)
    assert Timm(name=f"local-dir:{tmp_path}").build(IMAGES).classes == ("dog", "cat")


def test_args_reach_the_network_with_layers_by_name(tmp_path):
    layers = {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": torch.nn.SiLU}
    network = published(tmp_path, "test_vit", num_classes=0, init_values=0.5, **layers)
    name, args = (
        f"local-dir:{tmp_path}",
        {"init_values": 1e-5, "mlp_layer": "SwiGLUPacked", "act_layer": "torch.nn.SiLU"},
    )
    stage = Timm(name=name, args=args).build(IMAGES)
    torch.testing.assert_close(outputs_of(stage), {"features": network(inputs_of(stage))})
    with pytest.raises(DataError, match="under `args`"):
        Timm(name=name).build(IMAGES)
    with pytest.raises(UserError, match="init_value"):
        Timm(name=name, args={"init_value": 1}).build(IMAGES)
    with pytest.raises(UserError, match="untrained"):
        Timm(name=name, args=args | {"num_classes": 5}).build(IMAGES)


def test_tokens_are_pooled_where_the_network_does_not(tmp_path):
    network = published(tmp_path, "test_vit", num_classes=0, reg_tokens=2)
    with pytest.warns(UserWarning, match="returns every token"):
        stage = Timm(name=f"local-dir:{tmp_path}", args={"global_pool": "", "reg_tokens": 2}).build(IMAGES)
    tokens = network.forward_features(inputs_of(stage))
    torch.testing.assert_close(outputs_of(stage)["features"], torch.cat([tokens[:, 0], tokens[:, 3:].mean(1)], 1))


def test_a_projection_is_no_classifier(tmp_path):
    name = "vit_pe_core_tiny_patch16_384"
    stage = Timm(name=name, checkpoint=saved(timm.create_model(name), tmp_path / "a")).build(IMAGES)
    assert stage.shapes == {"features": (512,)}


def test_only_contrastive_encoders_of_timms_list_project():
    sources = [find_source(name) for name in timm.list_pretrained()]
    heads = [source for source in sources if source.config.num_classes]
    projecting = {source.name for source in heads if source.projects(source.config.num_classes)}
    assert sum("pe_core" in name for name in projecting) >= 5
    assert all("clip" in name or "pe_core" in name for name in projecting)
    assert not find_source("vit_base_patch32_clip_224.laion2b_ft_in1k").projects(1000)


def test_a_name_on_the_hub_gives_the_listed_network(real_data):
    stages = [Timm(name=name).build(IMAGES) for name in ("hf-hub:timm/resnet18.a1_in1k", "resnet18.a1_in1k")]
    torch.testing.assert_close(*map(outputs_of, stages))
    assert stages[0].recipe == stages[1].recipe and stages[0].classes[0] == "n01440764"


def test_a_wrong_folder_is_named(tmp_path):
    with pytest.raises(MissingError, match=r"config\.json"):
        Timm(name=f"local-dir:{tmp_path}").build(IMAGES)
    (tmp_path / "config.json").write_text('{"model_type": "vit"}')
    with pytest.raises(DataError, match="model: transformers"):
        Timm(name=f"local-dir:{tmp_path}").build(IMAGES)
