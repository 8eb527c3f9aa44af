import json

import pytest
import torch

from oodbench import DataError, ImageStage, MissingError, Preprocess, UserError
from oodbench_plugins.models.image_processors import recipe_of
from oodbench_plugins.models.transformers_model import Transformers
from tests.plugins.models.common import IMAGES, PICTURES, inputs_of, outputs_of

transformers = pytest.importorskip("transformers")

TINY = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
VISION = {**TINY, "image_size": 32, "patch_size": 8}


def build(folder, network, processor=None, **parameters):
    network.eval().save_pretrained(folder)
    (processor or transformers.ViTImageProcessor(size={"height": 32, "width": 32})).save_pretrained(folder)
    return Transformers(path=folder, **parameters).build(IMAGES)


def test_a_classifier_has_its_head_and_class_names(tmp_path):
    network = transformers.ViTForImageClassification(transformers.ViTConfig(**VISION, id2label={0: "dog", 1: "cat"}))
    outputs = outputs_of(stage := build(tmp_path, network))
    torch.testing.assert_close(outputs["logits"], network(inputs_of(stage)).logits)
    torch.testing.assert_close(stage.head()(outputs["features"]), outputs["logits"])
    assert stage.classes == ("dog", "cat") and len(stage.layers()) == 2


def test_another_size_stretches_the_position_embeddings(tmp_path):
    network = transformers.ViTForImageClassification(transformers.ViTConfig(**VISION))
    stage = build(tmp_path, network, preprocess=Preprocess(size=48))
    expected = network(inputs_of(stage), interpolate_pos_encoding=True).logits
    torch.testing.assert_close(outputs_of(stage)["logits"], expected)


def test_an_encoder_saved_without_a_pooler_gives_its_class_token(tmp_path):
    network = transformers.ViTModel(transformers.ViTConfig(**VISION), add_pooling_layer=False)
    stage = build(tmp_path, network)
    torch.testing.assert_close(outputs_of(stage), {"features": network(inputs_of(stage)).last_hidden_state[:, 0]})


def test_clip_gives_its_projected_embedding(tmp_path):
    network = transformers.CLIPModel(transformers.CLIPConfig(text_config=TINY, vision_config=VISION, projection_dim=6))
    stage = build(tmp_path, network, transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32))
    expected = network.visual_projection(network.vision_model(inputs_of(stage)).pooler_output)
    torch.testing.assert_close(outputs_of(stage), {"features": expected})


def test_weights_that_leave_the_head_random_are_refused(tmp_path):
    build(tmp_path, transformers.ViTModel(transformers.ViTConfig(**VISION), add_pooling_layer=False))
    config = tmp_path / "config.json"
    config.write_text(config.read_text().replace("ViTModel", "ViTForImageClassification"))
    with pytest.raises(DataError, match="2 missing"):
        Transformers(path=tmp_path).build(IMAGES)


@pytest.mark.parametrize("preprocess", [None, Preprocess(size=16)])
def test_a_processor_that_does_more_than_its_settings_show_is_refused(tmp_path, preprocess):
    network = transformers.ViTModel(transformers.ViTConfig(**VISION))
    keeps_oblong = transformers.CLIPImageProcessor(size={"shortest_edge": 32}, do_center_crop=False)
    with pytest.raises(UserError, match="cannot read from its settings"):
        build(tmp_path, network, keeps_oblong, preprocess=preprocess)


STATISTICS = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.479, 0.473, 0.474]}


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("EfficientNet", {"size": {"height": 224, "width": 224}, "resample": 0, **STATISTICS}),
        ("EfficientNet", {"rescale_offset": True, "rescale_factor": 1 / 127.5, "do_center_crop": True}),
        ("EfficientNet", {"include_top": False}),
        ("Levit", {}),
        ("PoolFormer", {}),
        ("PoolFormer", {"size": {"height": 224, "width": 224}, "crop_pct": 0.95}),
        ("MobileViT", {"size": {"shortest_edge": 288}, "resample": 2}),
        ("MobileViT", {}),
    ],
)
def test_processors_with_steps_of_their_own_give_the_librarys_pixels(family, settings):
    name = f"{family}ImageProcessor"
    processor = (getattr(transformers, f"{name}Pil", None) or getattr(transformers, name))(**settings)
    ours = inputs_of(ImageStage(recipe_of(getattr(transformers, name)(**settings), None)))
    torch.testing.assert_close(ours, processor(PICTURES, return_tensors="pt").pixel_values)


def test_a_whole_preprocess_stands_as_it_is_given():
    processor, whole = transformers.MobileViTImageProcessor(), {"size": 32, "resize": 32, "mean": 0, "std": 1}
    with pytest.warns(UserWarning, match="also set bgr: true"):
        assert not recipe_of(processor, Preprocess(**whole)).bgr
    assert recipe_of(processor, Preprocess(**whole, bgr=True)).bgr


@pytest.mark.parametrize(
    ("width", "classes"), [(3, ("crane", "dog", "crane")), (4, ("crane", "LABEL_1", "dog", "crane"))]
)
def test_gaps_and_repeats_in_the_labels(tmp_path, width, classes):
    build(tmp_path, transformers.ViTForImageClassification(transformers.ViTConfig(**VISION, num_labels=width)))
    labels = {"id2label": {0: "crane", 2: "dog", 3: "crane"}, "label2id": {"crane": 3, "dog": 2}}
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | labels))
    stage = Transformers(path=tmp_path).build(IMAGES)
    assert stage.classes == classes and stage.shapes["logits"] == (width,)


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(MissingError):
        Transformers(path=tmp_path / "absent").build(IMAGES)
    with pytest.raises(DataError, match="must hold a model"):
        Transformers(path=tmp_path).build(IMAGES)


@pytest.mark.usefixtures("real_data")  # only where large downloads are wanted
@pytest.mark.parametrize(
    ("name", "kind", "ours", "theirs"),
    [
        ("google/vit-base-patch16-224", "AutoModelForImageClassification", "logits", "logits"),
        ("microsoft/resnet-50", "AutoModelForImageClassification", "logits", "logits"),
        ("facebook/dinov2-small", "AutoModel", "features", "pooler_output"),
    ],
)
def test_published_models_match_a_plain_forward_pass(name, kind, ours, theirs):
    stage = Transformers(name=name).build(IMAGES)
    pixels = transformers.AutoImageProcessor.from_pretrained(name, use_fast=False)(PICTURES, return_tensors="pt")
    with torch.no_grad():
        expected = getattr(transformers, kind).from_pretrained(name)(**pixels)[theirs]
    torch.testing.assert_close(outputs_of(stage)[ours], expected, rtol=1e-4, atol=1e-4)
    assert stage.classes[0] == "n01440764" if ours == "logits" else "logits" not in stage.shapes
