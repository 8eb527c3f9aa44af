import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings, strategies as st

from oodbench.errors import SpecError
from oodbench.spec.spec import load_spec

SPEC = """\
name: birds
id:
  train: {dataset: folder, path: birds/train}
  val: {dataset: folder, path: birds/val}
  test: {dataset: folder, path: birds/test}
ood:
  near:
    other: {dataset: folder, path: other, cap: 10}
models:
  head: {model: linear-head, path: head.npz}
postprocessors:
  - msp
  - knn: {k: 50}
  - odin: {temperature: 1e-3}
seeds: [0]
"""


@pytest.fixture
def load(tmp_path):
    def loaded(text=SPEC, **options):
        (tmp_path / "spec.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_spec(tmp_path / "spec.yaml", **options)

    return loaded


def methods(spec):
    return {method.name: method.method for method in spec.models[0].methods}


def test_paths_start_at_the_spec_and_exponents_are_numbers(load, tmp_path):
    spec = load()
    assert spec.sets["ood.near.other"].dataset.path == tmp_path / "other"
    assert methods(spec)["odin"].temperature == 0.001


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds", "seed", r"spec.yaml:15: seed: unknown key. Did you mean 'seeds'"),
        ("- msp", "- mps", r":12: .*Unknown postprocessor 'mps'. Did you mean"),
        ("k: 50", "kk: 50", r":13: postprocessors.knn.kk: unknown key. Did you mean 'k'"),
        ("k: 50", "k: many", r":13: .*'many' will not do"),
        ("k: 50", "k: true", r":13: .*will not do"),
        ("k: 50", "k: 0", r":13: .*greater than 0"),
        ("k: 50", "k: 10:30", r":13: .*will not do"),
        ("k: 50", "k: [5, 50]", r":13: .*needs `tuning` and `id.val`"),
        ("- msp", "- knn", r":13: .*listed twice"),
        ("seeds: [0]", "name: again", r":15: duplicate key 'name', first given on line 1"),
        ("seeds: [0]", "seeds: [1, 1]", r":15: seeds: .*different"),
        ("dataset: folder, path: other", "dataset: foldr, path: other", r":8: .*Did you mean 'folder'"),
        ("dataset: folder, path: other", "dataset: folder", r":8: ood.near.other: needs the key `path`"),
        ("dataset: folder, path: other", "path: other", r":8: .*needs the key `dataset`"),
        ("  near:\n  ", "", r":7: ood.other: needs named data sets"),
        ("  test:", "  tset:", r":5: .*Did you mean 'test'"),
        ("name: birds", "name:\xa0birds", r"no-break spaces"),
        ("  - msp", "\t- msp", r":12: not valid YAML.*tabs"),
        ("name: birds", "name: !!python/object/apply:os.getcwd []", r":1: .*plain data"),
        ("path: other", 'path: "C:\\data\\other"', r":8: .*single quotes"),
    ],
)
def test_a_mistake_is_named_with_its_line(load, old, new, message):
    with pytest.raises(SpecError, match=message):
        load(SPEC.replace(old, new))


@pytest.mark.parametrize(
    "saved",
    [
        SPEC.encode("utf-8-sig"),
        SPEC.encode("utf-16"),
        SPEC.replace("\n", "\r\n"),
        SPEC.replace("\n", "   \n\n"),
        SPEC.replace("birds/", "birds\\"),
        "---\n# A title\n" + SPEC,
        SPEC.replace("train: {", "train: &base {").replace("val: {dataset: folder,", "val: {<<: *base,"),
    ],
)
def test_a_spec_as_people_save_it_reads_the_same(load, saved):
    clean, found = load(), load(saved)
    assert repr([entry.dataset for entry in found.sets.values()]) == repr([e.dataset for e in clean.sets.values()])
    assert repr(methods(found)) == repr(methods(clean))


def test_a_spec_in_another_encoding_is_refused_by_name(load):
    with pytest.raises(SpecError, match="Save it as UTF-8"):
        load(SPEC.replace("birds", "oiseaux-é").encode("cp1252"))


@pytest.mark.parametrize("name", ["2024", "1.10", "no", "007", "mes données/a b"])
def test_a_path_stays_as_typed(load, tmp_path, name):
    assert load(SPEC.replace("path: other", f"path: {name}")).sets["ood.near.other"].dataset.path == tmp_path / name


def test_home_data_root_and_seed_are_filled_in(load):
    text = SPEC.replace("path: other", "path: ~/other").replace("head.npz", "'{data_root}/s{seed}.npz'")
    spec = load(text.replace("[0]", "[0, 2]"), data_root="/sets")
    assert spec.sets["ood.near.other"].dataset.path == Path.home() / "other"
    assert [model.path for model in spec.models[0].by_seed.values()] == [Path("/sets/s0.npz"), Path("/sets/s2.npz")]


def test_set_reaches_any_part(load):
    changes = ["seeds=[1,2]", "id.*.path=x", "ood.near.other.cap=3", "id.test.cap=4", "postprocessors.knn.k=7"]
    spec = load(overrides=[*changes, "postprocessors.0=ebo", "postprocessors.ebo.temperature=2"])
    assert spec.seeds == [1, 2]
    assert [(entry.dataset.path.name, entry.dataset.cap) for entry in spec.sets.values()] == [
        ("x", None),
        ("x", None),
        ("x", 4),
        ("other", 3),
    ]
    assert (methods(spec)["knn"].k, methods(spec)["ebo"].temperature) == (7, 2)


@pytest.mark.parametrize("change", ["seeds", "models.haed.path=x", "id.test.cpa=1", "models.*.epochs=1", "name.x=1"])
def test_a_bad_set_is_named(load, change):
    with pytest.raises(SpecError, match=r"^--set "):
        load(overrides=[change])


def test_only_picks_listed_methods_and_adds_others(load):
    assert list(methods(load(only=["knn", "ebo"]))) == ["knn", "ebo"]
    with pytest.raises(SpecError, match="Did you mean 'knn'"):
        load(only=["knm"])


def test_all_gives_every_method_and_yields_to_an_entry(load):
    found = methods(load(SPEC.replace("- msp", "- all").replace("k: 50", "k: 3")))
    assert len(found) >= 40
    assert found["knn"].k == 3


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(12))
MERGES = "a0: &a0 {x: 1}\n" + "".join(f"a{i + 1}: &a{i + 1} {{<<: [{f'*a{i}, ' * 9}]}}\n" for i in range(12))


def test_input_past_a_limit_is_refused_quickly_in_little_memory(tmp_path):
    texts = {"aliases": BOMB, "merges": MERGES, "loop": "a: &a [*a]", "deep": "[" * 100_000, "large": "# x\n" * 10**6}
    for name, text in texts.items():
        (tmp_path / f"{name}.yaml").write_text(text)
        capped = f"ulimit -v 1500000 -t 10; exec '{sys.executable}' -m oodbench check {name}.yaml"
        outcome = subprocess.run(["bash", "-c", capped], cwd=tmp_path, capture_output=True, text=True)
        assert outcome.returncode == 2, outcome.stderr
        assert "limit" in outcome.stderr or "levels" in outcome.stderr


def test_a_grid_past_the_limit_is_refused(load):
    values = list(range(1, 200))
    text = SPEC.replace("{temperature: 1e-3}", f"{{temperature: {values}, epsilon: {values}}}")
    with pytest.raises(SpecError, match="39,601 points is over the limit"):
        load(text + "tuning: {dataset: folder, path: spare}\n")


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
WORDS = st.sampled_from(["dataset", "model", "path", "use", "all", "msp", "folder", "bags", "of", "k", "test", "cap"])
VALUES = st.recursive(
    SCALARS | WORDS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3)
)


@st.composite
def mangled(draw):
    node = root = yaml.safe_load(SPEC)
    while True:
        key = draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not isinstance(node[key], dict | list) or draw(st.booleans()):
            node[key] = draw(VALUES)
            return yaml.safe_dump(root)
        node = node[key]


SPLICED = st.builds(
    lambda at, cut, text: SPEC[:at] + text + SPEC[at + cut :], *[st.integers(0, len(SPEC))] * 2, st.text()
)


@settings(max_examples=300, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.binary() | st.text() | SPLICED | mangled())
def test_any_text_gives_a_spec_or_a_spec_error(load, text):
    try:
        assert load(text).models
    except SpecError as error:
        assert "spec.yaml" in str(error)
