import copy
import json
import string
import subprocess
import sys

import pytest
import safetensors.torch
import torch

import oodbench
from oodbench import Batch, DataError, Network, Task, UserError
from oodbench.cache.keys import key_of
from oodbench_plugins.models.transformers_model import Transformers

transformers = pytest.importorskip("transformers")

TASK = Task(("a", "b"), {}, "some text", False)
TEXTS = ["a fine film", "dull", "", "one of the longest and most tiring evenings of the year"]
TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.ascii_lowercase]
TOKENS += [f"##{letter}" for letter in string.ascii_lowercase]
WORDS = {"vocab_size": len(TOKENS), "initializer_range": 0.3, "pad_token_id": 0}
TINY = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16, **WORDS}
CONFIGS = {
    "Bert": TINY,
    "Roberta": TINY,
    "FNet": TINY,
    "DistilBert": {"dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 16, **WORDS},
    "GPT2": {"n_embd": 16, "n_layer": 2, "n_head": 2, **WORDS, "pad_token_id": None},
    "XLNet": {"d_model": 16, "n_layer": 2, "n_head": 2, "d_inner": 16, **WORDS},
    "T5": {"d_model": 16, "num_layers": 2, "num_heads": 2, "d_kv": 8, "d_ff": 16, "vocab_size": len(TOKENS)},
}


def save(folder, family="Bert", kind="ForSequenceClassification", tokens=TOKENS, **settings):
    config = getattr(transformers, f"{family}Config")(**CONFIGS[family] | settings)
    (model := getattr(transformers, family + kind)(config).eval()).save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(tokens))
    (tokenizer := transformers.BertTokenizerFast(str(folder / "vocab.txt"))).save_pretrained(folder)
    return model, tokenizer


def batch_of(stage, texts):
    return Batch(stage.collate([stage.prepare(text, None) for text in texts]))


@torch.no_grad()
def outputs_of(stage, texts=TEXTS):
    return stage(batch_of(stage, texts))


@torch.no_grad()
def one_by_one(model, tokenizer, texts=TEXTS, **options):
    return [model(tokenizer(text, return_tensors="pt", **options).input_ids) for text in texts]


@pytest.mark.parametrize("family", ["Bert", "DistilBert", "Roberta", "GPT2", "XLNet", "FNet"])
def test_a_padded_batch_gives_the_logits_of_each_text_alone(tmp_path, family):
    plain = one_by_one(*save(tmp_path, family, id2label={0: "bad", 1: "so-so", 2: "good"}))
    outputs = outputs_of(stage := Transformers(path=tmp_path).build(TASK))
    torch.testing.assert_close(outputs["logits"], torch.cat([each.logits for each in plain]))
    torch.testing.assert_close(stage.head()(outputs["features"]), outputs["logits"])
    assert stage.classes == ("bad", "so-so", "good") and stage.one_by_one == (family in ("XLNet", "FNet"))


def test_probes_see_no_padding(tmp_path):
    model, tokenizer = save(tmp_path)
    stage = Transformers(path=tmp_path).build(TASK)
    network = Network(copy.deepcopy([stage]))
    with network.recording() as seen:
        network(batch_of(stage, TEXTS))
    states = model(tokenizer(TEXTS[1], return_tensors="pt").input_ids, output_hidden_states=True).hidden_states
    torch.testing.assert_close([maps[1] for maps in seen.values()], [each.mean(1) for each in states[1:]])


@pytest.mark.parametrize(("family", "given", "length"), [("Bert", None, 12), ("Roberta", None, 11), ("Bert", 5, 5)])
def test_a_long_text_is_cut_to_what_the_model_reads(tmp_path, family, given, length):
    plain = one_by_one(*save(tmp_path, family, max_position_embeddings=12), truncation=True, max_length=length)
    outputs = outputs_of(Transformers(path=tmp_path, max_length=given).build(TASK))
    torch.testing.assert_close(outputs["logits"], torch.cat([each.logits for each in plain]))
    with pytest.raises(UserError, match="max_length"):
        Transformers(path=tmp_path, max_length=13).build(TASK)


@pytest.mark.parametrize(("family", "kind"), [("Bert", "Model"), ("Bert", "ForMaskedLM"), ("T5", "EncoderModel")])
def test_an_encoder_gives_the_mean_of_its_tokens(tmp_path, family, kind):
    model, tokenizer = save(tmp_path, family, kind)
    means = [each.last_hidden_state.mean(1) for each in one_by_one(model.base_model, tokenizer)]
    torch.testing.assert_close(outputs_of(Transformers(path=tmp_path).build(TASK)), {"features": torch.cat(means)})


@pytest.mark.parametrize(
    ("pooling", "plain"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda tokens: tokens[0]),
        ({"pooling_mode_max_tokens": True}, lambda tokens: tokens.amax(0)),
        ({"pooling_mode": "lasttoken"}, lambda tokens: tokens[-1]),
    ],
)
def test_the_steps_of_sentence_transformers_are_followed(tmp_path, pooling, plain):
    model, tokenizer = save(tmp_path, kind="Model")
    steps = {"": "Transformer", "1": "Pooling", "2": "Dense", "3": "Normalize"}
    files = {
        "modules.json": [
            {"path": path, "type": f"sentence_transformers.models.{kind}"} for path, kind in steps.items()
        ],
        "sentence_bert_config.json": {"max_seq_length": 9},
        "1/config.json": pooling,
        "2/config.json": {"in_features": 16, "out_features": 4, "bias": True, "activation_function": "torch.nn.Tanh"},
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps(content))
    dense = torch.nn.ModuleDict({"linear": torch.nn.Linear(16, 4)})
    safetensors.torch.save_file(dense.state_dict(), tmp_path / "2" / "model.safetensors")
    outputs = one_by_one(model, tokenizer, truncation=True, max_length=9)
    pooled = torch.stack([plain(each.last_hidden_state[0]) for each in outputs])
    expected = torch.nn.functional.normalize(dense["linear"](pooled).tanh())
    torch.testing.assert_close(outputs_of(Transformers(path=tmp_path).build(TASK))["features"], expected)


def test_the_key_is_the_same_after_use_and_in_another_process(tmp_path):
    save(tmp_path)
    before = key_of(stage := Transformers(path=tmp_path).build(TASK))
    outputs_of(stage)
    stage.tokenizer.own(TEXTS, padding=True)
    assert type(before) is str and key_of(stage) == before
    program = f"from {__name__} import *; from pathlib import Path; "
    program += "print(key_of(Transformers(path=Path(sys.argv[1])).build(TASK)))"
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True).strip() == before


def test_the_key_covers_the_vocabulary_and_the_length(tmp_path):
    keys = set()
    for tokens, length in (TOKENS, 8), (TOKENS, 9), ([*TOKENS[:5], *TOKENS[:4:-1]], 8):
        save(tmp_path, tokens=tokens)
        keys.add(key_of(Transformers(path=tmp_path, max_length=length).build(TASK).tokenizer))
    assert len(keys) == 3


def test_a_model_without_its_tokenizer_is_refused(tmp_path):
    transformers.BertModel(transformers.BertConfig(**TINY)).save_pretrained(tmp_path)
    with pytest.raises(DataError, match="must hold a model and its tokenizer"):
        Transformers(path=tmp_path).build(TASK)


@pytest.mark.usefixtures("real_data")  # only where large downloads are wanted
def test_a_published_encoder_gives_unit_means():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    texts = [*TEXTS, "long " * 300]
    own = transformers.AutoModel.from_pretrained(name), transformers.AutoTokenizer.from_pretrained(name)
    means = torch.cat(
        [each.last_hidden_state.mean(1) for each in one_by_one(*own, texts, truncation=True, max_length=256)]
    )
    features = outputs_of(Transformers(name=name).build(TASK), texts)["features"]
    torch.testing.assert_close(features, torch.nn.functional.normalize(means))


@pytest.mark.usefixtures("real_data")
@pytest.mark.parametrize("batch_size", [1, 3, None])
def test_a_published_classifier_scores_a_table_as_a_plain_forward_pass_does(tmp_path, batch_size):
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    texts = ["a fine film", "dull", "warm and funny from first to last", "bad " * 600]
    labels = ["POSITIVE", "NEGATIVE"] * 2
    (tmp_path / "id.csv").write_text("\n".join(["text,label", *map(",".join, zip(texts, labels, strict=True))]))
    (tmp_path / "ood.csv").write_text("text\nThe train leaves at nine\nOil\n")
    spec = {
        "id": {"test": {"dataset": "table", "path": tmp_path / "id.csv", "text": "text", "label": "label"}},
        "ood": {"far": {"news": {"dataset": "table", "path": tmp_path / "ood.csv", "text": "text"}}},
        "models": {"sst2": {"model": "transformers", "name": name}},
        "postprocessors": ["mls", "odin"],
    }
    results = oodbench.run(spec, batch_size=batch_size, cache_dir=tmp_path / "cache")
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    plain = one_by_one(model, transformers.AutoTokenizer.from_pretrained(name), texts, truncation=True)
    assert results.scores("mls") == pytest.approx([each.logits.max().item() for each in plain], abs=1e-5)
    assert {row["postprocessor"]: row["status"] for row in results.rows} == {"mls": "ok", "odin": "skipped"}
