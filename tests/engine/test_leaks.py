import json
import warnings
from pathlib import Path

import numpy as np
import pytest

import oodbench
from oodbench import Results, compare, render
from oodbench.results.overlap import is_leak
from oodbench.results.tables import FORMATS
from tests import world


def run_sharing(folder, count):
    spec = world.features(folder) | {"postprocessors": ["msp", "mls"]}
    test = dict(np.load(folder / "test.npz"))
    test["features"][:count] = np.load(folder / "train.npz")["features"][:count]
    np.savez(folder / "test.npz", **test)
    return Results.load(oodbench.run(spec, out="results").folder)


@pytest.mark.parametrize("count, mark", [(45, "LEAK"), (2, "OVERLAP")])
def test_an_overlap_shows_in_every_table(tmp_path, count, mark):
    results = run_sharing(tmp_path, count)
    texts = [render(results, form) for form in FORMATS]
    texts += [results._repr_html_(), str(compare(results, "msp", "mls"))]
    assert all(f"id.train and id.test share {count} identical samples" in text for text in texts)
    assert rf"{{l}}{{{mark}}} \\" in render(results, "latex")
    assert results.rows[0]["leak"] == (mark == "LEAK")


def test_the_leaderboard_refuses_a_leak_also_in_results_of_version_1(tmp_path, cli):
    file = run_sharing(tmp_path, 45).folder / "results.json"
    content = json.loads(file.read_bytes()) | {"version": 1}
    for _ in range(2):
        outcome = cli("leaderboard", "add", "results")
        assert outcome.exit_code == 2
        assert "leaked (id.train and id.test share 45 identical samples)" in outcome.stderr
        content.pop("overlaps", None)
        file.write_text(json.dumps(content))
    assert not Path("leaderboard").exists()


def test_a_few_duplicates_are_shown_on_the_leaderboard(tmp_path, cli):
    run_sharing(tmp_path, 2)
    assert cli("leaderboard", "add", "results").exit_code == cli("leaderboard", "build").exit_code == 0
    files = [*Path("leaderboard").rglob("*.json"), Path("site/index.html")]
    assert ["share 2 identical samples" in file.read_text("utf-8") for file in files] == [True] * 3


@pytest.mark.parametrize(
    "roles, shared, smaller, leak",
    [
        ({"train", "test"}, 100, 10_000, False),
        ({"train", "test"}, 101, 10_000, True),
        ({"val", "shifted"}, 6, 200, True),
        ({"train", "ood"}, 3, 3, True),
        ({"train", "val"}, 100, 100, False),
        ({"calibration", "test"}, 100, 100, False),
        ({"ood"}, 100, 100, False),
    ],
)
def test_what_counts_as_a_leak(roles, shared, smaller, leak):
    assert is_leak(roles, shared, smaller) == leak


def test_what_a_method_warns_of_is_printed_and_kept(tmp_path, capsys):
    class Wary(oodbench.Postprocessor):
        def score(self, batch):
            warnings.warn("the bank is small", stacklevel=1)
            return batch.features[:, 1]

    results = oodbench.run(world.features(tmp_path) | {"postprocessors": [Wary()]})
    assert "net/wary: the bank is small" in results.warnings
    assert capsys.readouterr().err.count("the bank is small") == 1
