import shlex

import pytest

from oodbench import Results
from oodbench.site.entries import entry_files
from tests.made_up import HOSTILE, hostile, pets


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ({}, "pets --only strong"),
        ({"spec_name": "my pets.yaml"}, "'my pets.yaml' --only strong"),
        ({"spec_name": "-odd.yaml"}, "./-odd.yaml --only strong"),
        ({"plugins": ["a.py", "b.py"]}, "pets --only strong --plugin a.py --plugin b.py"),
    ],
)
def test_the_command_keeps_only_what_decides_the_figures(typed, shown):
    assert entry_files(pets(provenance=typed))[0].command == f"oodbench run {shown}"


def test_the_first_results_keep_their_spec_and_plugins(tmp_path):
    pets(provenance={"command": "oodbench run 'my pets.yaml' --only a,b --plugin a.py"}).save(tmp_path)
    assert entry_files(Results.load(tmp_path))[0].command == "oodbench run 'my pets.yaml' --only strong --plugin a.py"


def test_a_name_is_one_word_of_the_command():
    words = [shlex.split(entry.command) for entry in entry_files(hostile())]
    assert words == [["oodbench", "run", "pets", "--only", name] for name in HOSTILE]


def test_no_path_of_the_machine_and_no_sample_is_listed():
    model = {"checkpoint": "/home/me/best.ckpt", "heads": [{"path": r"C:\Users\me\head.npz"}], "name": "google/vit"}
    results = pets(provenance={"spec_folder": "/home/me", "data_root": "/home/me"})
    results.entries[0].provenance = {"model": {"spec": model}, "postprocessor": {"package": "/home/me/mine.py"}}
    results.entries[0].params = {"text": "~/me/text.npy", "p": float("inf")}
    entry = entry_files(results)[0]
    assert entry.recipe.model == {"checkpoint": "best.ckpt", "heads": [{"path": "head.npz"}], "name": "google/vit"}
    assert entry.recipe.params == [{"text": "text.npy", "p": "inf"}]
    assert not any(private in entry.model_dump_json() for private in ("/home", "cats/0"))
