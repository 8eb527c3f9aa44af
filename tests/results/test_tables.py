import csv
import io
import json

import numpy as np
import pytest

from oodbench.results.results import Entry
from oodbench.results.tables import FORMATS, render
from tests.made_up import HOSTILE, contaminated_bags, entry_of, hostile, pets, results_of, scores_of


def line_of(table, name):
    return next(line for line in table.splitlines() if f" {name} " in line)


def test_the_table_ranks_with_group_means_and_accuracy():
    results = pets(skills={"weak": 0.4, "strong": 1.5})
    table, aurocs = render(results), [row["auroc"] for row in results.rows[3:]]
    assert line_of(table, "strong").split()[:3] == ["1", "strong", f"{np.mean(aurocs):.2f}"]
    assert "91.50" in line_of(table, "weak")
    assert f"{np.mean(aurocs[:2]):.2f}" in line_of(table, "strong").split()
    assert f"{np.mean(aurocs[:2]):.2f} (" in render(results, "markdown")
    assert not {"±", "≈"} & set(table)


def test_many_groups_seeds_and_models_fit_the_terminal():
    sets = {f"ood.group-{i}.set": 1 for i in range(7)}
    models = ("resnet50-grouped-head", "vit")
    entries = [entry_of(scores_of(1, seed, sets), "instance-knn", m, seed, True) for m in models for seed in (0, 1)]
    table = render(results_of(*entries))
    assert max(map(len, table.splitlines())) <= 100
    assert all(f"  group-{i}" in table for i in range(7))
    assert "≈1" in table


def test_an_entry_that_no_seed_affects_is_shown_once_without_a_spread():
    seeded = [entry_of(scores_of(1, seed), "random", seed=seed, seeded=True) for seed in (0, 1)]
    fixed = [entry_of(scores_of(2), "fixed", seed=seed) for seed in (0, 1)]
    table = render(results_of(*seeded, *fixed), "markdown")
    assert "±" in line_of(table, "random")
    assert "±" not in line_of(table, "fixed")
    assert table.count("fixed") == 1


@pytest.mark.parametrize("format", ["table", "markdown", "latex"])
def test_partial_runs_and_unranked_entries_are_spelled_out(format):
    broken = entry_of(scores_of(1), "broken", status="failed", failures={"ood.far.noise": "NaN"})
    skipped = [Entry("net", name, 0, False, status="skipped", reason="needs id.train") for name in ("a", "b")]
    table = render(results_of(broken, *skipped, partial=["--limit 5"]), format)
    assert "(PARTIAL)" in table
    assert "Partial: --limit 5" in table
    assert "Skipped net/a, net/b: needs id.train" in table
    assert "Failed net/broken: on ood.far.noise: NaN" in table
    assert "AUROC" not in table


def test_variants_get_columns_of_their_own():
    assert "76.09 (" in render(contaminated_bags())
    assert "FS AUROC" in render(results_of(entry_of(scores_of(1, sets={"id.shifted.blur": 1, "ood.far.a": 2}))))


def test_json_and_csv_hold_the_rows_unrounded():
    results = pets()
    assert json.loads(render(results, "json")) == results.rows
    read = [
        (float(row["auroc"]), float(row["auroc_low"])) for row in csv.DictReader(io.StringIO(render(results, "csv")))
    ]
    assert read == [(row["auroc"], row["auroc_interval"][0]) for row in results.rows]


@pytest.mark.parametrize("format", FORMATS)
def test_no_format_lets_a_control_character_through(format):
    assert render(hostile(), format).replace("\n", "").isprintable()


def test_names_stay_text():
    results = hostile()
    models = {row["model"] for row in csv.DictReader(io.StringIO(render(results, "csv")))}
    assert models >= {HOSTILE[0], "'=1+1", "a_b & 5%"}
    for markup in (render(results, "markdown"), results._repr_html_()):
        assert "<script" not in markup
        assert "&lt;script&gt;alert(1)&lt;/script&gt;" in markup
    assert r"a\_b &amp; 5%" in render(results, "markdown")
    assert r"\$x^2\$ \| " in render(results, "markdown")
    assert r"a\_b \& 5\%" in render(results, "latex")
    assert r"\input" not in render(results, "latex")
