import shlex

import pytest

from oodbench.leaderboard.listings import listings_of
from tests.made_up import HOSTILE, hostile, pets


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("", "pets --only strong"),
        ("oodbench run 'my pets.yaml' --only a,b", "'my pets.yaml' --only strong"),
        ("oodbench run -odd.yaml", "./-odd.yaml --only strong"),
        ("oodbench run pets --plugin a.py --plugin b.py", "pets --only strong --plugin a.py --plugin b.py"),
    ],
)
def test_the_command_keeps_only_what_decides_the_figures(typed, shown):
    assert listings_of(pets(provenance={"command": typed}))[0].command == f"oodbench run {shown}"


def test_a_name_is_one_word_of_the_command():
    words = [shlex.split(listing.command) for listing in listings_of(hostile())]
    assert words == [["oodbench", "run", "pets", "--only", name] for name in HOSTILE]


def test_no_path_of_the_machine_and_no_sample_is_listed():
    model = {"checkpoint": "/home/me/best.ckpt", "heads": [{"path": r"C:\Users\me\head.npz"}], "name": "google/vit"}
    results = pets(provenance={"spec_folder": "/home/me", "data_root": "/home/me"})
    results.entries[0].provenance = {"model": {"spec": model}, "postprocessor": {"package": "/home/me/mine.py"}}
    results.entries[0].params = {"text": "~/me/text.npy", "p": float("inf")}
    listing = listings_of(results)[0]
    assert listing.recipe.model == {"checkpoint": "best.ckpt", "heads": [{"path": "head.npz"}], "name": "google/vit"}
    assert listing.recipe.params == [{"text": "text.npy", "p": "inf"}]
    assert not any(private in listing.model_dump_json() for private in ("/home", "cats/0"))
